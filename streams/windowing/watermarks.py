"""How far event time has come, on each edge partition and over all of them."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ..serde.decoding import DecodedWatermark
from .spec import NEVER


@dataclass(frozen=True, slots=True)
class PartitionTime:
    """The greatest time that a partition has sent, and whether it asked not to be idled."""

    watermark: int = NEVER
    hold: bool = False


class Watermarks:
    """The watermarks of a graph's partitions. `now_s` is always the caller's monotonic clock."""

    def __init__(
        self,
        partitions: dict[int, PartitionTime],
        *,
        idle_timeout_s: float = float("inf"),
        stepped: bool = False,
        now_s: float = 0.0,
    ) -> None:
        self.partitions = dict(partitions)
        self._idle_timeout_s = idle_timeout_s
        self._stepped = stepped
        self._heard_s = dict.fromkeys(partitions, now_s)

    def advance(
        self,
        partition: int,
        times: NDArray[np.int64],
        offsets: NDArray[np.int64],
        marks: Sequence[DecodedWatermark],
        now_s: float,
    ) -> NDArray[np.int64]:
        """Take in one batch, and return the partition's watermark as each edge found it."""
        old = self.partitions[partition]
        by_edges = np.maximum.accumulate(np.concatenate([[old.watermark], times]))
        by_marks = np.maximum.accumulate([old.watermark, *(mark.time for mark in marks)])
        marks_before = np.searchsorted([mark.offset for mark in marks], offsets)

        watermark = int(max(by_edges[-1], by_marks[-1]))
        self.partitions[partition] = PartitionTime(watermark, marks[-1].hold if marks else old.hold)
        # Rejected records do not count as heard, or a stream of junk would stall every window.
        if len(times) or marks:
            # A burst after a silence reaches one partition first, and the others a moment later.
            if self.silent(now_s):
                self._heard_s = dict.fromkeys(self._heard_s, now_s)
            self._heard_s[partition] = now_s
        return np.maximum(by_edges[:-1], by_marks[marks_before])

    def joint(self, now_s: float, drained: Collection[int], silence: int) -> int:
        """The time that all partitions have reached, leaving out the idle ones.

        `drained` are the partitions that the broker confirms as fully read. If all are idle,
        `silence`, the ticks since any was heard, counts as event time.
        """
        active = [
            time.watermark
            for partition, time in self.partitions.items()
            if time.hold
            or partition not in drained
            or now_s - self._heard_s[partition] < self._idle_timeout_s
        ]
        if active:
            return min(active)
        last = max(time.watermark for time in self.partitions.values())
        if self._stepped or last == NEVER:
            return last
        return last + max(silence, 0)

    @property
    def held(self) -> bool:
        return any(time.hold for time in self.partitions.values())

    def silent(self, now_s: float) -> bool:
        """Whether no partition has been heard for the idle timeout."""
        return now_s - max(self._heard_s.values()) >= self._idle_timeout_s
