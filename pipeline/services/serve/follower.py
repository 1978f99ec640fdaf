"""Keeps a server's history current: from the archive, then from Kafka, and from other servers."""

import logging
import threading
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import closing, contextmanager

import msgspec

from ....streams.errors import BrokerError, SchemaRegistryError, StorageError
from ....streams.kafka import TopicFollower, TopicPartition
from ....streams.records import SECOND, Batch, InvalidRecord
from ....streams.windowing import FOREVER, NEVER
from ...archive import Archive
from ...engine import AT_ONCE, compile_kernels
from ...erasure import Forgotten
from ...sources import decoder_for
from .decider import Decider
from .journal import Answered
from .records import DecisionCodec
from .resources import ServeContext
from .restoring import Restored, restore

log = logging.getLogger(__name__)

_RETRY_S = 1
_SUSPICION_EVERY_S = 1
_OFFSETS = "offsets of decisions"  # the journal's mark
_PAUSE_S = 0.0002  # Python's locks are not fair: with no pause, the follower would win every time


class Follower:
    """Restores history, gives it to the decider once it has caught up, and then keeps it current.

    If Kafka cannot be reached, the decider gets history as the archive and the journal have it.

    Args:
        needed: Gives the state components that are needed. When history lacks one, or after an
            erasure, it is restored anew, while the decider goes on with the old.

    Attributes:
        components: Those of the history that is in service.
        has_caught_up: Whether it ever has.
    """

    def __init__(
        self, context: ServeContext, decider: Decider, needed: Callable[[], Collection[str]]
    ) -> None:
        self.components: frozenset[str] = frozenset()
        self.has_caught_up = False
        self._context, self._decider, self._needed = context, decider, needed
        self._config, self._journal = context.config, context.journal
        self._topics, self._decoder = self._config.topic_names, decoder_for(self._config)
        self._codec = DecisionCodec(self._config)
        self._archive = Archive(context.archive_uri, self._config.axis)
        self._forgotten = Forgotten(self._archive, self._journal.erase)
        self._journal_read = 0
        self._trouble = ""
        self._state: Restored | None = None

    def follow_suspicion(self, stop: threading.Event) -> None:
        """Keep the suspicion current until `stop` is set. It is a thread of its own, so that a slow
        archive holds up no label."""
        is_behind = self._context.metrics.suspicion_behind
        has_failed = False
        while not stop.wait(_SUSPICION_EVERY_S):
            try:
                if state := self._state:
                    state.follow_suspicion(self._archive, self._config)
                has_failed = False
            except StorageError as error:
                if not has_failed:
                    log.warning("Deciding with the suspicion of an earlier close. %s", error)
                has_failed = True
            is_behind.set(has_failed)

    def run(self, stop: threading.Event) -> None:
        """Follow until `stop` is set. Outages of Kafka and of the archive are waited out."""
        while not stop.is_set():
            try:
                self._state = state = self._restore()
                while not stop.is_set() and self._is_current(state):
                    try:
                        self._follow(state, stop)
                    except BrokerError as error:
                        self._report(f"Deciding without Kafka. {error}")
                        self._release(state, behind=())
                        self._hand_over(state)
                        stop.wait(_RETRY_S)
            except StorageError as error:
                self._report(f"History cannot be restored just now. {error}")
                stop.wait(_RETRY_S)

    def _is_current(self, state: Restored) -> bool:
        return state.components >= set(self._needed()) and not self._forgotten.is_outdated

    def _restore(self) -> Restored:
        self._forgotten.apply()
        state = restore(self._archive, self._config, self._needed())
        compile_kernels(self._config.history_config, state.components)
        self._journal_read = 0
        self._read_journal(state)
        saved = self._journal.marks.get(_OFFSETS, "{}")
        state.offsets[self._topics.decisions] = msgspec.json.decode(saved, type=dict[int, int])
        return state

    def _read_journal(self, state: Restored) -> None:
        """Queue the edges that have been decided, and may never have reached the edge topic."""
        while rows := self._journal.edges(self._journal_read, 10_000):
            self._journal_read = rows[-1][0]
            self._queue_decided(state, [answered for _, answered in rows])

    def _queue_decided(self, state: Restored, decided: list[Answered]) -> None:
        """Queue decided edges, but none from the windows that the archive had closed."""
        for shard in {each.shard for each in decided}:
            since = state.closed_until.get(shard, NEVER)
            edges = [
                self._codec.for_history(each.edge, each.answer)
                for each in decided
                if each.shard == shard and each.time >= since
            ]
            state.backlog.add(shard, self._codec.edges(edges))

    def _follow(self, state: Restored, stop: threading.Event) -> None:
        config, topics, cluster = self._config, self._topics, self._context.connect()
        read = self._context.followed_topics(cluster)
        for topic, id in cluster.topic_ids(*read).items():
            if state.topic_ids.get(topic, id) != id:  # it has been made anew
                state.offsets.pop(topic, None)
            state.topic_ids[topic] = id
        backlog = {topics.decisions: config.serve.remember}
        with closing(
            TopicFollower(cluster, read, state.offsets, backlog, self._context.header)
        ) as kafka:
            partitions = [TopicPartition(topics.edges, n) for n in state.offsets[topics.edges]]
            for shard in {self._shard_of(n) for _, n in partitions} - state.histories.keys():
                with self._decider.lock:
                    state.add_empty_shard(shard, config)
            decided = state.offsets.get(topics.decided, ())
            partitions += [TopicPartition(topics.decided, n) for n in decided]
            self._report("")
            paused = []
            while not stop.is_set() and self._is_current(state):
                for batch in kafka.poll(paused):
                    if not self._take_patiently(state, batch, stop):
                        return
                offsets = state.offsets[topics.decisions]
                self._journal.marks[_OFFSETS] = msgspec.json.encode(offsets).decode()
                # A label or a decision that is yet to be read may be of any time.
                behind = kafka.behind
                self._release(state, behind)
                paused = state.backlog.too_far_ahead(behind, partitions)
                if not behind:
                    self._decider.caught_up_s = kafka.asked_s
                    self._hand_over(state)
                    self.has_caught_up = state.has_caught_up = True
                    state.closed_until = {}
                    kafka.skip.add(self._context.decided_header)
                if kafka.has_new_partitions:
                    return

    def _take_patiently(self, state: Restored, batch: Batch, stop: threading.Event) -> bool:
        """Take a batch once its schemas can be had, or return False at a stop.

        Meanwhile answers say `stale`.
        """
        while not stop.is_set():
            try:
                self._take(state, batch)
                self._report("")
                return True
            except SchemaRegistryError as error:
                self._report(f"Deciding without the latest records. {error}")
                self._hand_over(state)
                stop.wait(_RETRY_S)
        return False

    def _take(self, state: Restored, batch: Batch) -> None:
        """Records that cannot be used are passed over. The worker is the one to report them."""
        if batch.topic == self._topics.decisions:
            self._take_decisions(state, batch)
            return
        if batch.topic == self._topics.decided:
            state.queue_decided(batch, self._codec, self._forgotten.decisions)
            return
        config = self._config
        now = (
            FOREVER if config.axis.stepped else int(time.time() * SECOND) + config.future_tolerance
        )
        if batch.topic == self._topics.edges:
            edges = self._decoder.decode("edges", batch, now).rows
            source = TopicPartition(batch.topic, batch.partition)
            state.backlog.add(self._shard_of(batch.partition), edges, source)
            return
        labels = self._decoder.decode("labels", batch, now).rows
        for history in state.histories.values():
            for first in range(0, len(labels), AT_ONCE):
                with self._turn(state):
                    history.add_labels(labels.slice(first, AT_ONCE))

    def _take_decisions(self, state: Restored, batch: Batch) -> None:
        answers: list[Answered] = []
        for offset, value in zip(batch.offsets, batch.values, strict=True):
            try:
                answers.append(
                    self._codec.answered(self._decoder.deserializer.as_json(value or b""))
                )
            except (
                InvalidRecord,
                msgspec.DecodeError,
                UnicodeDecodeError,
                RecursionError,
            ) as error:
                log.warning("Ignored offset %d of %s: %s", offset, batch.topic, error)
        answers = [
            each
            for each in answers
            if each.shard in state.histories
            and (each.shard, each.id) not in self._forgotten.decisions
        ]
        self._journal.add(answers)
        if self._in_service(state):
            self._queue_decided(state, answers)
        else:
            self._read_journal(state)

    def _release(self, state: Restored, behind: Collection[TopicPartition]) -> None:
        """Add the edges that no source which is `behind` can precede, and any due labels."""
        most = AT_ONCE if self._in_service(state) else self._config.window.max_edges
        released = state.backlog.release(behind)
        for shard, history in state.histories.items():
            edges = released.get(shard)
            while edges:
                with self._turn(state):
                    edges = history.catch_up(edges, most)
            while history.has_due_labels:
                with self._turn(state):
                    history.apply_some_labels()

    @contextmanager
    def _turn(self, state: Restored) -> Iterator[None]:
        """One short change to a history, after which any request that has waited goes first."""
        if not self._in_service(state):  # nobody else has it yet
            yield
            return
        with self._decider.lock:
            yield
        time.sleep(_PAUSE_S)

    def _hand_over(self, state: Restored) -> None:
        """Put a history into service, with what has been decided from the old one meanwhile."""
        if self._in_service(state):
            return
        self._add_the_rest(state)
        self._add_the_rest(state)  # what was decided during that, so that little is left
        with self._decider.lock:
            self._add_the_rest(state)
            old = self._decider.histories
            self._decider.histories, self.components = state.histories, state.components
        del old  # freeing its memory need not hold the lock
        records = sum(each.size for each in state.histories.values())
        log.info("Deciding from a history of %s records", f"{records:,}")

    def _add_the_rest(self, state: Restored) -> None:
        self._read_journal(state)
        self._release(state, behind=())

    def _in_service(self, state: Restored) -> bool:
        return self._decider.histories is state.histories

    def _shard_of(self, partition: int) -> int:
        return partition if self._config.sharded else 0

    def _report(self, trouble: str) -> None:
        if trouble and not self._trouble:
            log.warning("%s", trouble)
        elif self._trouble and not trouble:
            log.info("Following Kafka again")
        self._trouble = trouble
