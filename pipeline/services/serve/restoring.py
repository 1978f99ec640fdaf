"""Restores the history of each shard from the archive, without changing the archive.

The `Backlog` holds edges back while any of their sources is behind.
"""

import re
from collections.abc import Collection, Hashable
from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.compute as pc

from ....streams.ingest import part_of
from ....streams.kafka import TopicPartition
from ....streams.records import Batch, Offsets, columns, earliest_of
from ....streams.windowing import FOREVER, NEVER, in_window_order
from ...archive import Archive, last_with_open_rows, open_rows, require_same_stream
from ...checkpoints import ArchiveReplay
from ...config import Config
from ...engine import History, LiveHistory
from .records import DecisionCodec
from .suspicion import SuspicionFollower

_UPDATE = re.compile(rb'"status":"(?!pending)')
_MOST_ROWS = 200_000  # that wait for one partition, before those that are ahead of it are paused


class Backlog:
    """Edges that wait until every source that is behind has passed their times."""

    def __init__(self) -> None:
        self._rows: dict[int, list[pa.Table]] = {}
        self._latest: dict[Hashable, int] = {}

    def add(self, shard: int, edges: pa.Table, source: Hashable = None) -> None:
        if len(edges):
            self._rows.setdefault(shard, []).append(edges.select(columns.SCHEMAS["edges"].names))
            self._latest[source] = edges["time"][-1].as_py()

    def release(self, behind: Collection[Hashable]) -> dict[int, pa.Table]:
        """Take each shard's edges that no source which is `behind` can still precede, in order."""
        reached, released = self._reached(behind), {}
        for shard in list(self._rows) if reached > NEVER else ():
            rows, due = pa.concat_tables(self._rows.pop(shard)), pc.field("time") < reached
            if behind:
                rows, later = rows.filter(due), rows.filter(~due)
                self._rows |= {shard: [later]} if len(later) else {}
            if len(rows):
                released[shard] = in_window_order("edges", rows)
        return released

    def too_far_ahead(self, behind: Collection[Hashable], sources: Collection[Hashable]) -> list:
        """The `sources` that must wait for the others, to bound the memory."""
        if sum(len(rows) for each in self._rows.values() for rows in each) < _MOST_ROWS:
            return []
        reached = self._reached(behind)
        return [each for each in sources if self._latest.get(each, NEVER) > reached]

    def _reached(self, behind: Collection[Hashable]) -> int:
        return min((self._latest.get(each, NEVER) for each in behind), default=FOREVER)


@dataclass(slots=True)
class Restored:
    """The stream as its last commits have it.

    Attributes:
        components: The state components that the `histories` keep.
        followers: Keep the suspicion of each of those histories current.
        backlog: The edges of the open windows, which the histories have yet to be given.
        closed_until: For each shard, the time from which history knows an edge by its id. A
            later decision is added unless history has it, since the worker may be yet to read it.
            It is emptied once all earlier decisions have been read.
        offsets: Where to go on reading the input topics.
        topic_ids: Kafka's ids of the topics to which the offsets belong.
        has_caught_up: Whether those topics have been read to their ends.
    """

    components: frozenset[str]
    histories: dict[int, LiveHistory] = field(default_factory=dict)
    followers: dict[int, SuspicionFollower] = field(default_factory=dict)
    backlog: Backlog = field(default_factory=Backlog)
    closed_until: dict[int, int] = field(default_factory=dict)
    offsets: Offsets = field(default_factory=dict)
    topic_ids: dict[str, str] = field(default_factory=dict)
    has_caught_up: bool = False

    def queue_decided(
        self, batch: Batch, codec: DecisionCodec, erased: Collection[tuple[int, str]]
    ) -> None:
        """Queue the edges of a batch of the topic `decided`. Skip the `erased` (shard, id)s.

        The worker is yet to commit them, and the journal may have let them go. Once history has
        caught up, the topic `decisions` brings the same edges, and only updates are of use here.
        """
        for shard in self.histories:
            values = part_of(shard, batch).values
            if self.has_caught_up and not (values := list(filter(_may_be_update, values))):
                continue
            edges = codec.edges(values)
            ids = pa.array([id for at, id in erased if at == shard], pa.string())
            source = TopicPartition(batch.topic, batch.partition)
            self.backlog.add(shard, edges.filter(~pc.field("id").isin(ids)), source)

    def add_empty_shard(self, shard: int, config: Config) -> None:
        history = History(config.history_config, "edge", self.components)
        self.histories[shard] = LiveHistory(history, config.history_config)

    def follow_suspicion(self, archive: Archive, config: Config) -> None:
        """Give each history the suspicion of its shard's last commit. Any thread may call it."""
        for shard, history in list(self.histories.items()):
            if shard not in self.followers:
                self.followers[shard] = SuspicionFollower(archive.for_shard(shard), config, history)
            self.followers[shard].catch_up()


def _may_be_update(edge: bytes | None) -> bool:
    return _UPDATE.search(edge or b"") is not None


def restore(archive: Archive, config: Config, components: Collection[str]) -> Restored:
    """Replay every shard from its latest snapshot that has the `components`."""
    restored, offsets = Restored(frozenset(components)), []
    restored.add_empty_shard(0, config)
    for shard in archive.shards():
        last, edges = last_with_open_rows(shard, "edges")
        if last is None:
            continue
        require_same_stream(last, config)
        labels, first_open = open_rows(shard, last, "labels"), last.progress.first_open
        replay = ArchiveReplay(shard, config, last, components=components, only=True)
        replay.catch_up()
        live = LiveHistory(replay.history, config.history_config, first_open)
        live.add_labels(labels.drop_columns(["window", "late"]))
        restored.histories[shard.shard] = live
        restored.backlog.add(shard.shard, edges)
        if first_open != NEVER:
            remembered = first_open - config.history_config.label_horizon + 1
            restored.closed_until[shard.shard] = config.spec.start(remembered)
        restored.topic_ids |= last.topic_ids
        offsets.append(last.progress.offsets)
    restored.offsets = earliest_of(*offsets)
    restored.follow_suspicion(archive, config)
    return restored
