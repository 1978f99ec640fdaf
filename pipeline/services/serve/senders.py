"""Empties the journal's outbox, into Kafka and into the archive. Either may be away for long."""

import logging
import math
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cached_property
from itertools import product

import pyarrow as pa

from ....streams.errors import BrokerError, SchemaRegistryError, StorageError
from ....streams.ingest import shard_key
from ....streams.kafka import NativeProducer, Record
from ....streams.waiting import Interval, Outage
from ...archive import HELD, Archive, DecisionFiles, file_name, with_column
from ...config import Config, Home
from ...erasure import ErasureStore, Forgotten
from ...sources import avro_outputs_for
from .journal import ARCHIVE, KAFKA, PLACES, WORKER, Journal, OutboxEntry, idle_journals
from .records import DecisionCodec, answer_in, context_in
from .resources import ServeContext, ServeMetrics

log = logging.getLogger(__name__)

_ROWS_AT_ONCE = 1_000
_ROWS_A_ROUND, _SHORTEST_PAUSE_S = 80, 0.01
_RETRY_S = _SYNC_EVERY_S = 1
_FILE_ROWS, _MOST_FILE_ROWS, _FILE_S = 2_000, 100_000, 60
_MOST_GROWING_ROWS = 2 * _FILE_ROWS
_HURRY_EVERY_S, _REWRITE_EVERY_S, _EXPIRE_EVERY_S = 0.5, 1, 3_600
_ABANDONED_S = 30  # until then, a server that restarts is sure to get its own journal back
_AWAY = (BrokerError, SchemaRegistryError, StorageError)


class Pace:
    """The pauses between the rounds of a chore that follows the journal.

    They shorten as decisions come faster, so that a round has few to deal with. A long round
    would contend for the GIL with every request that comes meanwhile.
    """

    def __init__(self, journal: Journal, longest_s: float) -> None:
        self._journal, self._longest_s = journal, longest_s
        self._last, self._at_s = journal.last, time.monotonic()

    def next_pause_s(self) -> float:
        last, now_s = self._journal.last, time.monotonic()
        each_s = (now_s - self._at_s) / (last - self._last) if last > self._last else math.inf
        self._last, self._at_s = last, now_s
        return min(max(_ROWS_A_ROUND * each_s, _SHORTEST_PAUSE_S), self._longest_s)


class Sender(ABC):
    """Takes the outbox's rows to one place, at least once, and marks in the journal how far it is.

    Attributes:
        place: The name of the place, and of the mark.
        every_s: The longest pause between two rounds.
    """

    place: str
    every_s: float

    def __init__(self, context: ServeContext) -> None:
        self._context, self._journal = context, context.journal
        self._codec, self._topics = DecisionCodec(context.config), context.config.topic_names

    @property
    def _sent(self) -> int:
        """The number of the last entry that the place has."""
        return self._journal.marks[self.place]

    def run(self, stop: threading.Event) -> None:
        """Send until `stop` is set, and then once more."""
        outage = Outage(log, _AWAY, f"Decisions wait on disk, to be sent to {self.place}.")
        pace, last = Pace(self._journal, self.every_s), False
        while not last:
            last = stop.wait(_RETRY_S if outage.error else pace.next_pause_s())
            with outage:
                self._round(last=last)

    def send_rest(self) -> None:
        """Send what a server that has stopped has left."""
        self._round(last=True)

    @abstractmethod
    def _round(self, *, last: bool) -> None:
        """Send what there is."""

    def _mark(self, sent: int) -> None:
        self._journal.marks[self.place] = sent


class _TopicSender(Sender):
    """Sends to Kafka. Each topic has a sender, so that one that is refused holds up no other."""

    every_s = 0.1

    def __init__(self, context: ServeContext, topic: str, header: tuple[str, bytes]) -> None:
        super().__init__(context)
        self._topic, self._header = topic, header
        self._producer: NativeProducer | None = None

    def _round(self, *, last: bool) -> None:
        end = self._journal.last
        while self._sent < end:
            number, rows = self._journal.unsent(self._sent, _ROWS_AT_ONCE)
            if rows:
                producer, self._producer = self._producer, None  # one that fails is dropped
                producer = producer or self._connect()
                producer.send(self._records(rows))
                self._producer = producer
            self._mark(number)

    def _connect(self) -> NativeProducer:
        context = self._context
        packing = context.config.kafka.output_packing
        return NativeProducer(context.connect(self._topic), self._header, packing)

    @abstractmethod
    def _records(self, rows: Sequence[OutboxEntry]) -> Iterator[Record]: ...


class KafkaSender(_TopicSender):
    """Sends each decision to the topic `decisions`."""

    place = KAFKA

    def __init__(self, context: ServeContext) -> None:
        super().__init__(context, context.config.topic_names.decisions, context.header)
        self._avro = avro_outputs_for(context.config)

    def _records(self, rows: Sequence[OutboxEntry]) -> Iterator[Record]:
        rows = _decisions_among(rows)
        messages = self._avro.encode("decisions", self._codec.messages(rows)) if rows else []
        for row, message in zip(rows, messages, strict=True):
            yield Record(self._topic, message, answer_in(row.answer).id.encode())


class EdgeSender(_TopicSender):
    """Sends each decided edge, and each update, to the topic `decided`, for the worker."""

    place = WORKER

    def __init__(self, context: ServeContext) -> None:
        super().__init__(context, context.config.topic_names.decided, context.decided_header)

    def _records(self, rows: Sequence[OutboxEntry]) -> Iterator[Record]:
        for row in rows:
            edge = self._codec.for_history(row.edge, row.answer)
            yield Record(self._topic, edge, shard_key(context_in(row.context).shard))


class _Draft:
    """A file of decisions in the making. Encoding it all at its end would hold up requests."""

    def __init__(self, files: DecisionFiles) -> None:
        self.rows = 0
        self._buffer, self._parts = files.buffer(), list[pa.Table]()

    def add(self, rows: pa.Table) -> None:
        self._parts.append(rows)
        self.rows += len(rows)
        if sum(map(len, self._parts)) >= _FILE_ROWS:
            self._encode()

    @cached_property
    def content(self) -> bytes:
        """The whole file. Nothing can be added afterwards."""
        self._encode()
        return self._buffer.finished()

    @property
    def is_finished(self) -> bool:
        return "content" in vars(self)

    def _encode(self) -> None:
        if self._parts:
            self._buffer.add(pa.concat_tables(self._parts).combine_chunks())
            self._parts = []


class ArchiveSender(Sender):
    """Writes the table `decisions`, exactly once: a file is named after its first decision.

    A small file grows in each round, so that a quiet stream's decisions can be queried at once
    and still make few files. A larger one is written once more, finished, when it is a minute old.
    Until then it grows only by the payments that are held, for which an analyst is waiting. It
    then goes without the model's inputs, which are most of its bytes.
    """

    place, every_s = ARCHIVE, 0.2

    def __init__(self, context: ServeContext) -> None:
        super().__init__(context)
        archive = Archive(context.archive_uri, context.config.axis)
        self._files, self._erasures = DecisionFiles(archive), ErasureStore(archive.store)
        self._name, self._draft = "", _Draft(self._files)
        self._growing = list[pa.Table]()  # those of its rows that can be read until it is finished
        self._read, self._unwritten, self._is_urgent = self._sent, False, False
        self._began_s, self._expiry = time.monotonic(), Interval(_EXPIRE_EVERY_S)
        self._rewriting, self._hurrying = Interval(_REWRITE_EVERY_S), Interval(_HURRY_EVERY_S)

    def _round(self, *, last: bool) -> None:
        while self._draft.is_finished or self._gather() >= _MOST_FILE_ROWS:
            self._seal()
        if not (last or (self._is_urgent and self._hurrying.is_due()) or self._rewriting.is_due()):
            return
        is_small = self._draft.rows < _FILE_ROWS
        seal = last or (not is_small and time.monotonic() - self._began_s >= _FILE_S)
        seal = seal or sum(map(len, self._growing)) >= _MOST_GROWING_ROWS
        # `forget` is about to rewrite the file, which must then not be written again from memory.
        if self._draft.rows and (seal or self._erasures.pending()):
            self._seal()
        elif self._unwritten:
            rows = pa.concat_tables(self._growing)
            rows = rows if is_small else with_column(rows, "inputs", pa.nulls(len(rows)))
            self._growing = [rows.combine_chunks()]
            self._files.write(self._name, self._growing[0], finished=False)
            self._unwritten = self._is_urgent = False
        if self._expiry.is_due():
            self._files.expire()

    def _gather(self) -> int:
        """Add the rows so far to the file in the making, and return its length."""
        end = self._journal.last  # or a steady stream would keep it here, a row at a time
        while (count := self._draft.rows) < _MOST_FILE_ROWS and self._read < end:
            read, rows = self._journal.unsent(
                self._read, min(_ROWS_AT_ONCE, _MOST_FILE_ROWS - count)
            )
            if not rows:
                break
            if (rows := _decisions_among(rows)) and not count:
                self._name = file_name(context_in(rows[0].context).decided_at, self._journal.name)
                self._began_s = time.monotonic()
                if written := self._files.resume(self._name):  # a crash has undone its mark
                    self._skip(written)
                    continue
            self._read = read
            if rows:
                self._add(self._codec.table(rows), is_small=count + len(rows) < _FILE_ROWS)
            elif not count:
                self._mark(read)
        return count

    def _add(self, rows: pa.Table, *, is_small: bool) -> None:
        held = rows.filter(HELD)
        self._draft.add(rows)
        if is_small or len(held):
            self._growing.append(rows if is_small else held)
            self._unwritten, self._is_urgent = True, self._is_urgent or bool(len(held))

    def _skip(self, decisions: int) -> None:
        while decisions:
            self._read, rows = self._journal.unsent(self._read, min(decisions, _ROWS_AT_ONCE))
            decisions = decisions - len(_decisions_among(rows)) if rows else 0
        self._mark(self._read)

    def _seal(self) -> None:
        self._files.write(self._name, self._draft.content)
        self._mark(self._read)
        self._draft, self._growing = _Draft(self._files), []
        self._unwritten = self._is_urgent = False


def _decisions_among(rows: Sequence[OutboxEntry]) -> list[OutboxEntry]:
    return [each for each in rows if each.answer]


SENDERS = ArchiveSender, EdgeSender, KafkaSender


def send_abandoned(context: ServeContext, stop: threading.Event) -> None:
    """Until `stop` is set, send what is left in the home's journals that no server has reopened."""
    while not stop.wait(_ABANDONED_S / 3):
        # This server's own senders report a place that is away, and the next round tries again.
        with suppress(*_AWAY), idle_journals(context.home.serve_folder, _ABANDONED_S) as journals:
            for journal, sender in product(journals, SENDERS):
                with suppress(*_AWAY):
                    sender(replace(context, journal=journal)).send_rest()


def tidy_journal(context: ServeContext, stop: threading.Event) -> None:
    """Until `stop` is set, sync the journal each second, and delete what it need not keep."""
    journal, outage = context.journal, Outage(log, StorageError, "The journal cannot be tidied.")
    pace, syncing = Pace(journal, _SYNC_EVERY_S / 4), Interval(_SYNC_EVERY_S)
    while not stop.wait(_RETRY_S if outage.error else pace.next_pause_s()):
        with outage:
            journal.prune(context.config.serve.remember)
            if not syncing.is_due():
                continue
            for place in PLACES:
                unsent = journal.last - journal.marks[place]
                context.metrics.unsent.labels(place.split()[-1].lower()).set(unsent)
            journal.sync()


@contextmanager
def tending_idle_journals(home: Home, config: Config) -> Iterator[None]:
    """Around an erasure, do the part of the home's servers that are not running."""
    with idle_journals(home.serve_folder) as journals:
        for journal in journals:
            ArchiveSender(ServeContext(home, config, journal, ServeMetrics())).send_rest()
        yield
        for journal in journals:
            Forgotten(Archive(home.archive_uri(config), config.axis), journal.erase).apply()
