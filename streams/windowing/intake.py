"""Polls of Kafka in; closed windows and rejected records out."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from ..records import columns
from ..records.columns import Input
from ..records.types import Rejected
from ..serde.decoding import Batch, Decoded, Decoder
from .backfill_boundary import BackfillBoundary
from .polls import Offsets, Poll
from .spec import NEVER, WindowSpec
from .watermarks import PartitionTime, Watermarks
from .windower import Window, Windower

_REFUSALS = {
    "late": 'its window had closed, and window.late is "reject"',
    "backfilled": "it is dated within the backfill, and no id can tell whether that held it",
}


class Progress(msgspec.Struct, frozen=True):
    """How far the input has been taken in. With the open rows, it is all that `Intake` holds."""

    offsets: Offsets
    first_open: int = NEVER
    times: dict[int, PartitionTime] = {}
    # The wall time of the last edge or watermark, so that silence outlasts restarts.
    heard_at: int = NEVER
    boundary: BackfillBoundary | None = msgspec.field(default=None, name="seam")
    advanced_at: int | None = None


@dataclass(frozen=True, slots=True)
class IntakeConfig:
    """`future_tolerance` is ticks ahead of the clock or, with steps, of a partition's watermark."""

    topics: Mapping[Input, str]
    decoder: Decoder
    spec: WindowSpec
    idle_timeout_s: float
    future_tolerance: int
    reject_late: bool = False
    max_open: int = 32


class Intake:
    """Decodes and windows the input topics of one graph. Its polls' clock starts at `now_s`."""

    def __init__(self, rules: IntakeConfig, progress: Progress, now_s: float = 0) -> None:
        self.windower = Windower(rules.spec, progress.first_open)
        self.boundary = progress.boundary
        self._rules = rules
        self._edges = rules.topics["edges"]
        self._kinds: dict[str, Input] = {topic: kind for kind, topic in rules.topics.items()}
        self._offsets, self._heard_at = progress.offsets, progress.heard_at
        self._watermarks = Watermarks(
            {p: progress.times.get(p, PartitionTime()) for p in progress.offsets[self._edges]},
            rules.spec,
            advanced_at=progress.heard_at if progress.advanced_at is None else progress.advanced_at,
            idle_timeout_s=rules.idle_timeout_s,
            stepped=rules.decoder.axis.stepped,
            now_s=now_s,
        )
        self.watermark = NEVER  # of all partitions together, as of the last poll
        self._sent_edges: set[int] = set()
        # A close that is due, and the ends to which labels and nodes must be read before it.
        self._closing: tuple[int, Offsets] | None = None
        self._due = NEVER  # the first window that the last close meant to leave open

    @property
    def needs_spilled_rows(self) -> bool:
        """Whether a window that is due cannot close until the owner calls `Windower.unspill`."""
        return self.windower.first_spilled < self._due

    @property
    def progress(self) -> Progress:
        return Progress(
            offsets=self._offsets,
            first_open=self.windower.first_open,
            times=dict(self._watermarks.partitions),
            heard_at=self._heard_at,
            boundary=self.boundary,
            advanced_at=self._watermarks.advanced_at,
        )

    def take(self, poll: Poll) -> tuple[list[Window], list[Rejected]]:
        rejected = []
        for batch in poll.batches:
            kind = self._kinds[batch.topic]
            decoded = self._decode(kind, batch, poll.wall_time)
            rejected += decoded.rejected
            if kind == "edges":
                rejected += self._add_edges(batch, decoded, poll)
            else:
                self.windower.add(kind, self.windower.place(kind, decoded.rows))
        self._offsets = poll.positions
        ends = poll.ends[self._edges]
        drained = {p for p, end in ends.items() if self._offsets[self._edges][p] >= end}
        if self.boundary and self._sent_edges and self._sent_edges | drained == ends.keys():
            self.boundary = replace(self.boundary, judged=True)
        return self._close(poll, drained), rejected

    def leading(self) -> set[int]:
        """The edge partitions that must wait, since they have opened too many windows.

        The slowest never waits for the others, only for labels and nodes, so all go on in the end.
        """
        spec, most = self._rules.spec, self._rules.max_open
        if len(windows := self.windower.holding("edges")) < most:
            return set()
        return {
            partition
            for partition, watermark in self._watermarks.effective.items()
            if spec.index(watermark) >= windows[most - 1]
            and (watermark > self.watermark or self._closing or self.needs_spilled_rows)
        }

    def settled(self, poll: Poll) -> bool:
        """Whether, after `poll`, all that can be read is read, and no window is about to close."""
        if self.needs_spilled_rows:
            return False
        expects_more = self.windower.holding("edges") or self._watermarks.held
        waiting = self.leading() if self._watermarks.held else ()
        edges = {p: end for p, end in poll.ends[self._edges].items() if p not in waiting}
        return self._has_read(poll.ends | {self._edges: edges}) and (
            not expects_more or self._watermarks.silent(poll.now_s)
        )

    def stalled(self, poll: Poll) -> bool:
        """Whether edges wait only because a silent sender has not lifted its hold."""
        return self._watermarks.held and bool(self.windower.holding("edges")) and self.settled(poll)

    def _decode(self, kind: Input, batch: Batch, wall_time: int) -> Decoded:
        decoder, tolerance = self._rules.decoder, self._rules.future_tolerance
        if not decoder.axis.stepped:
            return decoder.decode(kind, batch, wall_time + tolerance)
        if kind != "edges":  # they move no watermark, so can hold nothing up
            return decoder.decode(kind, batch)
        time = self._watermarks.partitions[batch.partition]
        backfill_end = self.boundary.end if self.boundary else NEVER
        reached = max(time.watermark, time.greatest, self._rules.spec.origin, backfill_end)
        return decoder.decode(kind, batch, reached + tolerance, lead=tolerance)

    def _add_edges(self, batch: Batch, decoded: Decoded, poll: Poll) -> list[Rejected]:
        times, offsets = (columns.array(decoded.rows, name) for name in ("time", "offset"))
        if len(times) or decoded.marks:
            self._heard_at = poll.wall_time
        watermarks = self._watermarks.advance(batch.partition, times, offsets, decoded.marks, poll)
        placed, refused = self.windower.place("edges", decoded.rows, watermarks), {}
        if (boundary := self.boundary) and len(times):
            if not boundary.judged:
                self._sent_edges.add(batch.partition)
                earliest = -NEVER if boundary.first_live is None else boundary.first_live
                self.boundary = replace(boundary, first_live=min(earliest, int(times.min())))
            time = pc.field("time")
            refused["backfilled"] = (time >= boundary.start) & (time < boundary.checkable_from)
        if self._rules.reject_late:
            refused["late"] = pc.field("late")

        rejected = []
        for reason, condition in refused.items():
            rejected += _refuse(batch, placed.filter(condition), reason)
            placed = placed.filter(~condition)
        self.windower.add("edges", placed)
        return rejected

    def _close(self, poll: Poll, drained: set[int]) -> list[Window]:
        self.watermark = self._watermarks.joint(poll, drained)
        due = self._rules.spec.first_open(self.watermark) if self.watermark != NEVER else NEVER
        self.windower.keep_through = self._rules.spec.index(self.watermark)
        side_ends = {topic: ends for topic, ends in poll.ends.items() if topic != self._edges}

        # Fixing the ends when a close falls due lets it happen under a steady flow of labels.
        if self._closing is None or self._has_read(side_ends):
            self._closing = due, side_ends
        before, ends = self._closing
        if not self._has_read(ends):
            return []
        self._closing, self._due = None, before
        return self.windower.close(before)

    def _has_read(self, ends: Offsets) -> bool:
        return all(
            self._offsets[topic][partition] >= end
            for topic, partitions in ends.items()
            for partition, end in partitions.items()
        )


def _refuse(batch: Batch, edges: pa.Table, reason: str) -> list[Rejected]:
    values = dict(zip(batch.offsets, batch.values, strict=True)) if len(edges) else {}
    return [
        Rejected.of(reason, _REFUSALS[reason], batch.topic, batch.partition, offset, values[offset])
        for offset in columns.array(edges, "offset").tolist()
    ]
