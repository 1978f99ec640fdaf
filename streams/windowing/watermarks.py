"""Watermarks: how far event time has advanced, on each edge partition and over all of them."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..records import SECOND, Poll
from .windower import FOREVER, NEVER, WindowSpec


class DecodedWatermark(NamedTuple):
    """A watermark record, with its time in ticks and its offset in the partition."""

    time: int
    hold: bool
    offset: int = -1


# A `Pace` tells an edge that is dated far ahead of its partition from a real jump in time. It
# depends only on one partition's last few edge times, so neither the size of a fetch nor a restart
# can change an answer.

SAMPLE_SIZE = 32  # edges
# So many edges of the sample confirm a jump. Fewer may all be outliers.
QUORUM = 8
# The fence is so many typical gaps past the confirmed time, which is QUORUM - 1 gaps behind.
_FENCE_GAPS = 16


class Pace(NamedTuple):
    """Where a partition's edges are in event time, estimated so that outliers have no effect.

    Attributes:
        confirmed: The time that `QUORUM` edges of the sample have reached, or a majority of a
            smaller sample.
        fence: The latest time that fits the partition's usual gaps. Later edges are outliers.
    """

    confirmed: int
    fence: int


def pace_of(times: Sequence[int]) -> Pace:
    """Estimate the pace from a partition's last `SAMPLE_SIZE` edge times, or as many as it has."""
    ordered = sorted(times)
    gaps = sorted(later - earlier for earlier, later in pairwise(ordered))
    ignored = min(QUORUM - 1, len(ordered) // 2)
    confirmed = ordered[-1 - ignored]
    typical_gap = gaps[-1 - ignored] if ignored < len(gaps) else 0
    return Pace(confirmed, fence=confirmed + _FENCE_GAPS * typical_gap)


def latest_plausible(times: Sequence[int]) -> int:
    """The latest of a partition's last edge times that is not an outlier."""
    fence = pace_of(times).fence
    return max(time for time in times if time <= fence)


# After so long a silence, the last edges are taken for a real jump, however few they are.
_OUTLIER_TIMEOUT_S = 3_600


@dataclass(frozen=True, slots=True)
class PartitionTime:
    """One edge partition's place in event time. It is stored in the checkpoint.

    Attributes:
        watermark: The greatest time of its watermark records and of its edges, outliers apart.
            It is `NEVER` until the first few edges show where the partition is.
        hold: Whether its last watermark record forbids taking it for idle.
        promised: The greatest time of its watermark records.
        greatest: The greatest time of its edges, outliers included.
        lags: How far each of its last edges is behind `greatest`, oldest first. They are shorter
            in JSON than the times would be.
    """

    watermark: int = NEVER
    hold: bool = False
    promised: int = NEVER
    greatest: int = NEVER
    lags: tuple[int, ...] = ()

    @property
    def recent(self) -> list[int]:
        """The times of the last `SAMPLE_SIZE` edges, oldest first."""
        return [self.greatest - lag for lag in self.lags]

    def watermark_at(self, wall_time: int) -> int:
        """The watermark, but past `wall_time` only as far as a record or many edges confirm.

        On a sparse partition, an edge that is dated well into the future still fits the pace.
        """
        if self.watermark <= wall_time or not self.lags:
            return self.watermark
        return min(self.watermark, max(wall_time, self.promised, pace_of(self.recent).confirmed))


class Watermarks:
    """The watermarks of one graph's edge partitions.

    Args:
        partitions: Each partition's state, as of the last commit.
        spec: The windows that the watermarks close.
        idle_timeout_s: How long a silent partition holds the others back.
        stepped: Whether times are step numbers, which silence does not advance.
        advanced_at: The wall time at which the stream was last seen at its greatest watermark.
        now_s: The start of the clock `Poll.now_s`.
    """

    def __init__(
        self,
        partitions: dict[int, PartitionTime],
        spec: WindowSpec,
        *,
        idle_timeout_s: float,
        stepped: bool,
        advanced_at: int,
        now_s: float,
    ) -> None:
        self.partitions = dict(partitions)
        self.advanced_at = advanced_at
        # Each partition's part in the last joint watermark.
        self.effective = {partition: time.watermark for partition, time in partitions.items()}
        self._spec = spec
        self._idle_timeout_s = idle_timeout_s
        self._stepped = stepped
        self._heard_s = dict.fromkeys(partitions, now_s)

    def advance(
        self,
        partition: int,
        times: NDArray[np.int64],
        offsets: NDArray[np.int64],
        records: Sequence[DecodedWatermark],
        poll: Poll,
    ) -> NDArray[np.int64]:
        """Take in one batch's edges and watermark records.

        Returns:
            For each edge, a time that closes the same windows as the watermark did before it.
        """
        # Rejected records do not count as heard, or a stream of junk would stall every window.
        if not len(times) and not records:
            return times
        old = self.partitions[partition]
        leader = max(each.watermark for each in self.partitions.values())
        by_records = np.maximum.accumulate([old.watermark, *(each.time for each in records)])
        promised = by_records[np.searchsorted([each.offset for each in records], offsets)]
        sample = np.concatenate([np.array(old.recent, np.int64), times])
        by_edges = np.maximum.accumulate(np.append(NEVER, self._closing_times(sample, promised)))

        watermark, recent = int(max(by_edges[-1], by_records[-1])), sample[-SAMPLE_SIZE:].tolist()
        if recent and watermark != NEVER:  # follow the edges between two closes too
            latest = min(latest_plausible(recent), self._spec.next_close(watermark) - 1)
            watermark = max(watermark, latest)
        greatest = int(times.max(initial=old.greatest))
        self.partitions[partition] = PartitionTime(
            watermark,
            hold=records[-1].hold if records else old.hold,
            promised=max([old.promised, *(each.time for each in records)]),
            greatest=greatest,
            lags=tuple(greatest - time for time in recent),
        )

        if records or leader == NEVER or times.min() <= max(watermark, leader):
            self.advanced_at = poll.wall_time
        else:  # outliers alone do not restart the count of silence
            self.advanced_at = min(self.advanced_at + max(watermark - leader, 0), poll.wall_time)
        # A burst after a silence reaches one partition first, and the others a moment later.
        if self.silent(poll.now_s):
            self._heard_s = dict.fromkeys(self._heard_s, poll.now_s)
        self._heard_s[partition] = poll.now_s
        return np.maximum(by_edges[:-1], promised)

    def joint(self, poll: Poll, drained: Collection[int]) -> int:
        """The time that all partitions have reached, leaving out the idle ones.

        Args:
            poll: The last poll, for its clocks.
            drained: The partitions that the broker confirms as fully read.
        """
        now = FOREVER if self._stepped else poll.wall_time
        self.effective = {n: time.watermark_at(now) for n, time in self.partitions.items()}
        active = [
            watermark
            for partition, watermark in self.effective.items()
            if self.partitions[partition].hold
            or partition not in drained
            or poll.now_s - self._heard_s[partition] < self._idle_timeout_s
        ]
        return min(active) if active else self._idle_watermark(poll)

    @property
    def held(self) -> bool:
        """Whether any partition's last watermark record has `hold`."""
        return any(time.hold for time in self.partitions.values())

    def silent(self, now_s: float) -> bool:
        """Whether no partition has been heard for the idle timeout."""
        return now_s - max(self._heard_s.values()) >= self._idle_timeout_s

    def _closing_times(
        self, sample: NDArray[np.int64], promised: NDArray[np.int64]
    ) -> NDArray[np.int64]:
        """For each new edge, the watermark to which it leads if that closes a window, else `NEVER`.

        Only such edges are tested for being outliers, which is a few in each window.

        Args:
            sample: The times of the partition's recent edges, and then of the new ones.
            promised: For each new edge, the watermark that it would find without the others.
        """
        spec, first = self._spec, len(sample) - len(promised)
        closing, watermark, next_close = np.full(len(promised), NEVER), NEVER, NEVER
        greatest, n = np.maximum.accumulate(sample[first:]), -1
        # Skip at once all the edges before the first that reaches the next close.
        while (n := max(n + 1, int(greatest.searchsorted(next_close)))) < len(promised):
            if sample[first + n] < next_close:  # behind an outlier
                continue
            watermark = max(watermark, int(promised[n]))
            recent = sample[max(first + n + 1 - SAMPLE_SIZE, 0) : first + n + 1].tolist()
            reached = self._reached(recent, watermark)
            if spec.first_open(reached) > spec.first_open(watermark):
                closing[n] = watermark = reached
            next_close = spec.next_close(watermark)
        return closing

    def _reached(self, recent: list[int], watermark: int) -> int:
        """The time that a partition has reached with the last of its `recent` edges."""
        spec, time, pace = self._spec, recent[-1], pace_of(recent)
        if len(recent) >= 2 * QUORUM - 1:
            return time if time <= pace.fence else pace.confirmed
        # So few edges say little about the pace, so a move to the next window is believed too.
        base = pace.confirmed if watermark == NEVER else spec.next_close(watermark) - spec.length
        windows_ahead = spec.index(time) - spec.index(base)
        plausible = windows_ahead <= 1 or time - base <= pace.fence - pace.confirmed
        # Until they move on to another window, a partition's first edges may all be outliers.
        if plausible and (watermark != NEVER or windows_ahead >= 1):
            return time
        return sorted(recent)[-QUORUM] if len(recent) >= QUORUM else NEVER

    def _idle_watermark(self, poll: Poll) -> int:
        """The watermark while every partition is idle: elapsed time counts as event time."""
        spec, samples = self._spec, [time.recent for time in self.partitions.values() if time.lags]
        silence = 0 if self._stepped else max(poll.wall_time - self.advanced_at, 0)
        now = FOREVER if self._stepped else poll.wall_time
        last = max(time.watermark_at(now - silence) for time in self.partitions.values())
        if last == NEVER and not samples:
            return NEVER
        if unconfirmed := last == NEVER:
            last = min(*map(latest_plausible, samples), now - silence)
        watermark = last + silence

        # No edges are coming that could confirm those that are ahead of the watermark.
        ahead = sorted(time for sample in samples for time in sample if last < time <= now)
        overdue_s = poll.now_s - max(self._heard_s.values()) - _OUTLIER_TIMEOUT_S
        if ahead and overdue_s >= 0:
            overdue = 0 if self._stepped else int(overdue_s * SECOND)
            return max(watermark, min(ahead[-1] + overdue, now))
        for time in ahead:
            if spec.index(time) == spec.index(last) + 1:
                watermark, last = max(watermark, time), time
        if unconfirmed and spec.first_open(watermark) <= spec.index(min(map(min, samples))):
            return NEVER  # it would close no edge's window, only rule out earlier edges
        return watermark
