"""Polls of Kafka in; closed windows and rejected records out."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.compute as pc

from .. import columns
from ..columns import Input
from ..decoding import Batch, Decoded, Decoder
from ..records import Rejected
from .spec import NEVER, WindowSpec
from .watermarks import PartitionTime, Watermarks
from .windower import Window, Windower

# Topic, then partition, to the offset of the next message.
Offsets = dict[str, dict[int, int]]


@dataclass(frozen=True, slots=True)
class Poll:
    """One fetch, where it left the reader, and where the partitions ended *after* it."""

    batches: list[Batch]
    positions: Offsets
    ends: Offsets
    now_s: float  # a monotonic clock
    wall_time: int  # ticks


@dataclass(frozen=True, slots=True)
class Progress:
    """How far the input has been taken in. With the open rows, it is all that `Intake` holds."""

    offsets: Offsets
    first_open: int = NEVER
    times: dict[int, PartitionTime] = field(default_factory=dict)
    heard_at: int = (
        NEVER  # the wall time of the last edge or watermark, so silence outlasts restarts
    )


@dataclass(frozen=True, slots=True)
class IntakeRules:
    topics: Mapping[Input, str]
    decoder: Decoder
    spec: WindowSpec
    idle_timeout_s: float
    future_tolerance: int
    reject_late: bool = False


class Intake:
    """Decodes and windows the input topics of one graph."""

    def __init__(self, rules: IntakeRules, progress: Progress, now_s: float) -> None:
        self.windower = Windower(rules.spec, progress.first_open)
        self._rules = rules
        self._edges = rules.topics["edges"]
        self._kinds: dict[str, Input] = {topic: kind for kind, topic in rules.topics.items()}
        self._offsets, self._heard_at = progress.offsets, progress.heard_at
        self._watermarks = Watermarks(
            {p: progress.times.get(p, PartitionTime()) for p in progress.offsets[self._edges]},
            idle_timeout_s=rules.idle_timeout_s,
            stepped=rules.decoder.axis.stepped,
            now_s=now_s,
        )
        # A close that is due, and the ends to which labels and nodes must be read before it.
        self._closing: tuple[int, Offsets] | None = None

    @property
    def progress(self) -> Progress:
        return Progress(
            self._offsets,
            self.windower.first_open,
            dict(self._watermarks.partitions),
            self._heard_at,
        )

    def take(self, poll: Poll) -> tuple[list[Window], list[Rejected]]:
        rules, rejected = self._rules, []
        stepped = rules.decoder.axis.stepped
        latest = float("inf") if stepped else poll.wall_time + rules.future_tolerance
        for batch in poll.batches:
            kind = self._kinds[batch.topic]
            decoded = rules.decoder.decode(kind, batch, latest)
            rejected += decoded.rejected
            if kind == "edges":
                rejected += self._add_edges(batch, decoded, poll.now_s)
                if len(decoded.rows) or decoded.marks:
                    self._heard_at = poll.wall_time
            else:
                self.windower.add(kind, self.windower.place(kind, decoded.rows))
        self._offsets = poll.positions
        return self._close(poll), rejected

    def settled(self, poll: Poll) -> bool:
        """Whether, after `poll`, all input is read and no window is about to close."""
        expects_more = self.windower.holds("edges") or self._watermarks.held
        return self._has_read(poll.ends) and (
            not expects_more or self._watermarks.silent(poll.now_s)
        )

    def stalled(self, poll: Poll) -> bool:
        """Whether edges wait only because a silent sender has not lifted its hold."""
        return self._watermarks.held and self.windower.holds("edges") and self.settled(poll)

    def _add_edges(self, batch: Batch, decoded: Decoded, now_s: float) -> list[Rejected]:
        times, offsets = (columns.array(decoded.rows, name) for name in ("time", "offset"))
        watermarks = self._watermarks.advance(batch.partition, times, offsets, decoded.marks, now_s)
        placed = self.windower.place("edges", decoded.rows, watermarks)
        if not self._rules.reject_late:
            self.windower.add("edges", placed)
            return []
        self.windower.add("edges", placed.filter(~pc.field("late")))
        return _refuse_late(batch, placed.filter(pc.field("late")))

    def _close(self, poll: Poll) -> list[Window]:
        drained = [
            p for p, end in poll.ends[self._edges].items() if self._offsets[self._edges][p] >= end
        ]
        watermark = self._watermarks.joint(poll.now_s, drained, poll.wall_time - self._heard_at)
        due = self._rules.spec.first_open(watermark) if watermark != NEVER else NEVER
        side_ends = {topic: ends for topic, ends in poll.ends.items() if topic != self._edges}

        # Fixing the ends when a close falls due lets it happen under a steady flow of labels.
        if self._closing is None or self._has_read(side_ends):
            self._closing = due, side_ends
        before, ends = self._closing
        if not self._has_read(ends):
            return []
        self._closing = None
        return self.windower.close(before)

    def _has_read(self, ends: Offsets) -> bool:
        return all(
            self._offsets[topic][partition] >= end
            for topic, partitions in ends.items()
            for partition, end in partitions.items()
        )


def _refuse_late(batch: Batch, late: pa.Table) -> list[Rejected]:
    values = dict(zip(batch.offsets, batch.values, strict=True)) if len(late) else {}
    detail = 'its window had closed, and window.late is "reject"'
    return [
        Rejected.of("late", detail, batch.topic, batch.partition, offset, values[offset])
        for offset in columns.array(late, "offset").tolist()
    ]
