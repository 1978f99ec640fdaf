"""Turns Kafka polls into closed windows and rejected records."""

from collections.abc import Mapping
from dataclasses import dataclass

import msgspec
import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace

from ..records import SECOND, Batch, Input, Offsets, Poll, Rejected, columns
from ..windowing import (
    FOREVER,
    NEVER,
    BackfillBoundary,
    EarlierCloses,
    PartitionTime,
    Watermarks,
    Window,
    Windower,
    WindowSpec,
)
from .decided import (
    DECIDED_PARTITIONS,
    DecidedEdges,
    DecidedTime,
    DecidedTopic,
    without_second_copies,
)
from .serde import Decoded, Decoder, decode_jointly

_REJECTION_DETAILS = {
    "late": 'its window had closed, and window.late is "reject"',
    "backfilled": "it is dated within the backfill, and no id can tell whether that held it",
}
_OUT_OF_USE_S = 3_600  # after so long a silence of the edge topic, decided edges close windows


class Progress(msgspec.Struct, frozen=True):
    """The checkpointed state of an `Intake`: everything but the rows of open windows.

    Attributes:
        offsets: The next offset to read on each input partition.
        first_open: The oldest open window.
        times: Each edge partition's watermark and recent edge times.
        heard_at: The wall time, in ticks, of the last edge or watermark record.
        boundary: The range of the backfill with which the stream began, if any.
        advanced_at: The wall time from which an idle stream's silence is counted. Outliers do not
            move it.
        decided: The clock of the topic `decided`, if that is read.
    """

    offsets: Offsets
    first_open: int = NEVER
    times: dict[int, PartitionTime] = {}
    heard_at: int = NEVER
    boundary: BackfillBoundary | None = None
    advanced_at: int = NEVER
    decided: DecidedTime | None = None


@dataclass(frozen=True, slots=True)
class IntakeConfig:
    """The settings of an `Intake`.

    Attributes:
        topics: The topic of each input.
        decoder: The decoder of those topics.
        spec: The windows.
        idle_timeout_s: How long a silent partition holds the others back.
        future_tolerance: How many ticks a record may be ahead of the wall clock or, with steps, of
            the greatest step on its partition.
        reject_late: Whether a late edge is rejected, or scored in the oldest open window.
        max_open: The number of open windows with edges at which partitions that run ahead pause.
    """

    topics: Mapping[Input, str]
    decoder: Decoder
    spec: WindowSpec
    idle_timeout_s: float
    future_tolerance: int
    reject_late: bool = False
    max_open: int = 32


class Intake:
    """Decodes the input topics of one graph, and assigns their records to windows.

    Args:
        config: The settings.
        progress: The state to start from. The caller adds the saved open rows to `windower`.
        now_s: The start of the clock `Poll.now_s`.
        decided: The topic of decided edges. It is read if `progress` has offsets for it.

    Attributes:
        earlier_closes: Set by a caller that reads records a second time.
    """

    def __init__(
        self,
        config: IntakeConfig,
        progress: Progress,
        now_s: float = 0,
        decided: DecidedTopic | None = None,
    ) -> None:
        self.windower = Windower(config.spec, progress.first_open)
        self.boundary, self.earlier_closes = progress.boundary, EarlierCloses()
        self._config = config
        self._edges = config.topics["edges"]
        self._kinds: dict[str, Input] = {topic: kind for kind, topic in config.topics.items()}
        if verdicts := config.decoder.verdicts_topic:
            self._kinds[verdicts] = "labels"
        self._offsets, self._heard_at = progress.offsets, progress.heard_at
        self._watermarks = Watermarks(
            {p: progress.times.get(p, PartitionTime()) for p in progress.offsets[self._edges]},
            config.spec,
            advanced_at=progress.advanced_at,
            idle_timeout_s=config.idle_timeout_s,
            stepped=config.decoder.axis.stepped,
            now_s=now_s,
        )
        self._decided = None
        if decided and decided.name in progress.offsets:
            self._decided = DecidedEdges(
                decided,
                list(progress.offsets[decided.name]),
                progress.decided or DecidedTime(),
                config.spec,
                idle_timeout_s=config.idle_timeout_s,
                now_s=now_s,
            )
        self.watermark = NEVER  # of all partitions together, as of the last poll
        self._sent_edges: set[int] = set()
        # A close that is due, and the ends to which labels and nodes must be read before it.
        self._pending_close: tuple[int, Offsets] | None = None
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
            decided=self._decided.time if self._decided else None,
        )

    @property
    def edge_offsets(self) -> dict[int, int]:
        """The next offset of each `partition` that edges may have as their origin."""
        decided = self._offsets[self._decided.topic.name] if self._decided else {}
        return self._offsets[self._edges] | {DECIDED_PARTITIONS + p: n for p, n in decided.items()}

    def take(self, poll: Poll) -> tuple[list[Window], list[Rejected]]:
        """Take in one poll. Return the windows that it closes, and the records that it rejects.

        Raises:
            SchemaRegistryError: Before anything has changed, so the poll can be given again.
        """
        batches = self._decode(poll)
        rejected = []
        for batch, decoded in batches:
            kind = self._kinds[batch.topic]
            rejected += decoded.rejected
            if kind == "edges":
                rejected += self._add_edges(batch, decoded, poll)
            else:
                self.windower.add(kind, self.windower.place(kind, decoded.rows))
        if decided := self._decided:
            for batch in (each for each in poll.batches if each.topic == decided.topic.name):
                rejected += self._add_decided(batch, decided.decode(batch, poll))
        self._offsets = poll.positions
        ends, drained = poll.ends[self._edges], poll.drained(self._edges)
        if self.boundary and self._sent_edges and self._sent_edges | drained == ends.keys():
            self.boundary = replace(self.boundary, checked=True)
        return self._close(poll, drained), rejected

    def partitions_to_pause(self) -> set[int]:
        """The edge partitions that have run ahead by `max_open` windows, and must not be fetched.

        The slowest partition waits only for labels and nodes, so there is no deadlock.
        """
        return self._too_far_ahead(self._watermarks.effective)

    def paused(self) -> set[tuple[str, int]]:
        """The (topic, partition) of each edge or `decided` partition that must not be fetched."""
        paused = {(self._edges, partition) for partition in self.partitions_to_pause()}
        if decided := self._decided:
            reached = dict.fromkeys(decided.watermarks.partitions, decided.watermark)
            paused |= {(decided.topic.name, each) for each in self._too_far_ahead(reached)}
        return paused

    def settled(self, poll: Poll) -> bool:
        """Whether `poll` has read all that can be read, and no window is about to close."""
        if self.needs_spilled_rows:
            return False
        held = self._watermarks.held
        waiting = {each for each in self.paused() if held or each[0] != self._edges}
        clocks = [self._watermarks, *([self._decided.watermarks] if self._decided else [])]
        expects_more = self.windower.windows_with("edges") or held
        return poll.short_of(poll.ends) <= waiting and (
            not expects_more or all(each.silent(poll.now_s) for each in clocks)
        )

    def stalled(self, poll: Poll) -> bool:
        """Whether edges wait only because a silent sender has not lifted its hold."""
        return (
            self._watermarks.held
            and bool(self.windower.windows_with("edges"))
            and self.settled(poll)
        )

    def _too_far_ahead(self, watermarks: Mapping[int, int]) -> set[int]:
        spec, limit = self._config.spec, self._config.max_open
        if len(windows := self.windower.windows_with("edges")) < limit:
            return set()
        return {
            partition
            for partition, watermark in watermarks.items()
            if spec.index(watermark) >= windows[limit - 1]
            and (watermark > self.watermark or self._pending_close or self.needs_spilled_rows)
        }

    def _decode(self, poll: Poll) -> list[tuple[Batch, Decoded]]:
        decoder, latest = self._config.decoder, poll.wall_time + self._config.future_tolerance
        fetched = [batch for batch in poll.batches if batch.topic in self._kinds]
        if decoder.axis.stepped:
            return [(batch, self._decode_steps(batch)) for batch in fetched]
        decoded = {}
        for topic, kind in self._kinds.items():
            batches = [batch for batch in fetched if batch.topic == topic]
            decoded[topic] = iter(decode_jointly(decoder, kind, batches, latest))
        return [(batch, next(decoded[batch.topic])) for batch in fetched]

    def _decode_steps(self, batch: Batch) -> Decoded:
        kind = self._kinds[batch.topic]
        decoder, tolerance = self._config.decoder, self._config.future_tolerance
        if kind != "edges":  # they move no watermark, so can hold nothing up
            return decoder.decode(kind, batch)
        time = self._watermarks.partitions[batch.partition]
        backfill_end = self.boundary.end if self.boundary else NEVER
        reached = max(time.watermark, time.greatest, self._config.spec.origin, backfill_end)
        return decoder.decode(kind, batch, reached + tolerance, max_step=tolerance)

    def _add_edges(self, batch: Batch, decoded: Decoded, poll: Poll) -> list[Rejected]:
        times, offsets = (columns.array(decoded.rows, name) for name in ("time", "offset"))
        if len(times) or decoded.watermarks:
            self._heard_at = poll.wall_time
        watermarks = self._watermarks.advance(
            batch.partition, times, offsets, decoded.watermarks, poll
        )
        earliest = self.earlier_closes.first_open(batch.partition, offsets)
        placed = self.windower.place("edges", decoded.rows, watermarks, earliest)
        if (boundary := self.boundary) and len(times) and not boundary.checked:
            self._sent_edges.add(batch.partition)
            earliest = FOREVER if boundary.first_live is None else boundary.first_live
            self.boundary = replace(boundary, first_live=min(earliest, int(times.min())))
        return self._keep(batch, placed, reject_late=self._config.reject_late)

    def _add_decided(self, batch: Batch, decoded: Decoded) -> list[Rejected]:
        """Add decided edges to their windows. They have been answered, so none is too late."""
        offsets = columns.array(decoded.rows, "offset")
        earliest = self.earlier_closes.first_open(DECIDED_PARTITIONS + batch.partition, offsets)
        placed = self.windower.place("edges", decoded.rows, earliest=earliest)
        return decoded.rejected + self._keep(batch, placed, reject_late=False)

    def _keep(self, batch: Batch, placed: pa.Table, *, reject_late: bool) -> list[Rejected]:
        """Add edges to their windows, and return those that are rejected instead."""
        conditions = {}  # by the reason for which they reject an edge
        if (boundary := self.boundary) and len(placed):
            time = pc.field("time")
            conditions["backfilled"] = (time >= boundary.start) & (time < boundary.checkable_from)
        if reject_late:
            # A record that takes money back may well have its payment's time.
            conditions["late"] = pc.field("late") & ~pc.field("status").isin(
                ["declined", "reversed"]
            )

        rejected = []
        for reason, condition in conditions.items():
            rejected += _reject(batch, placed.filter(condition), reason)
            placed = placed.filter(~condition)
        self.windower.add("edges", placed)
        return rejected

    def _close(self, poll: Poll, drained: set[int]) -> list[Window]:
        self.watermark = self._watermarks.joint(poll, drained)
        if self._decided:
            is_out_of_use = (
                poll.wall_time - self._heard_at >= _OUT_OF_USE_S * SECOND
                and len(drained) == len(poll.ends[self._edges])
                and not self._watermarks.held
            )
            self.watermark = self._decided.limit(self.watermark, poll, leads=is_out_of_use)
        due = self._config.spec.first_open(self.watermark) if self.watermark != NEVER else NEVER
        self.windower.keep_through = self._config.spec.index(self.watermark)
        side_ends = {t: poll.ends[t] for t in poll.ends.keys() & self._kinds if t != self._edges}

        # Fixing the ends when a close falls due lets it happen under a steady flow of labels.
        if self._pending_close is None or not poll.short_of(side_ends):
            self._pending_close = due, side_ends
        before, ends = self._pending_close
        if poll.short_of(ends):
            return []
        self._pending_close, self._due = None, before
        return list(map(without_second_copies, self.windower.close(before)))


def _reject(batch: Batch, edges: pa.Table, reason: str) -> list[Rejected]:
    values = dict(zip(batch.offsets, batch.values, strict=True)) if len(edges) else {}
    return [
        Rejected.of(
            reason, _REJECTION_DETAILS[reason], batch.topic, batch.partition, offset, values[offset]
        )
        for offset in columns.array(edges, "offset").tolist()
    ]
