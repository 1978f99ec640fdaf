"""The topic `decided`, by which the edges that servers have decided reach the worker.

Their times are the callers' own, and any of them may come on the edge topic too. So the topic has
a clock of its own, which makes no edge late, and its copy of an edge gives way to the other.
"""

from dataclasses import dataclass, replace
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..records import Batch, Poll, columns
from ..windowing import FOREVER, NEVER, PartitionTime, Watermarks, Window, WindowSpec
from .serde import Decoded, Decoder

# Added to the topic's partitions, so that no two edges have the same origin.
DECIDED_PARTITIONS = 100_000


def shard_key(shard: int) -> bytes:
    """The key of a shard's records. Every shard reads the whole topic, and takes its own."""
    return b"%d" % shard


def part_of(shard: int, batch: Batch) -> Batch:
    """One shard's records among those of a batch."""
    key = shard_key(shard)
    own = [n for n, each in enumerate(batch.envelopes) if each.key == key]
    offsets, values = [batch.offsets[n] for n in own], [batch.values[n] for n in own]
    return Batch(batch.topic, batch.partition, offsets, values)


@dataclass(frozen=True, slots=True)
class DecidedTopic:
    """Where one shard finds its decided edges.

    Attributes:
        decoder: That of edges in deftstream's own form.
        shard: None if the stream is not sharded.
    """

    name: str
    decoder: Decoder
    shard: int | None = None


class DecidedTime(msgspec.Struct, frozen=True):
    """The checkpointed state of the topic's `Watermarks`."""

    times: dict[int, PartitionTime] = {}
    advanced_at: int = NEVER


class DecidedEdges:
    """One shard's reader of the topic.

    Attributes:
        watermark: The time that the topic had reached at the last `limit`. It never passes the
            wall clock, whatever the requests say.
    """

    def __init__(
        self,
        topic: DecidedTopic,
        partitions: list[int],
        saved: DecidedTime,
        spec: WindowSpec,
        *,
        idle_timeout_s: float,
        now_s: float,
    ) -> None:
        self.topic, self.watermark = topic, NEVER
        self.watermarks = Watermarks(
            {p: saved.times.get(p, PartitionTime()) for p in partitions},
            spec,
            advanced_at=saved.advanced_at,
            idle_timeout_s=idle_timeout_s,
            stepped=topic.decoder.axis.stepped,
            now_s=now_s,
        )
        # A watermark of the edge topic, and the ends to which this topic must be read before it.
        self._awaited: tuple[int, dict[int, int]] | None = None
        self._cleared = NEVER  # the last such watermark whose ends have been read

    @property
    def time(self) -> DecidedTime:
        return DecidedTime(dict(self.watermarks.partitions), self.watermarks.advanced_at)

    def decode(self, batch: Batch, poll: Poll) -> Decoded:
        """Decode the shard's part of a batch, and move the topic's clock by it."""
        if self.topic.shard is not None:
            batch = part_of(self.topic.shard, batch)
        decoded = self.topic.decoder.decode("edges", batch)
        times, offsets = (columns.array(decoded.rows, name) for name in ("time", "offset"))
        self.watermarks.advance(batch.partition, times, offsets, (), poll)
        at = decoded.rows.column_names.index("partition")
        origin = pa.repeat(pa.scalar(DECIDED_PARTITIONS + batch.partition, pa.int32()), len(times))
        return replace(decoded, rows=decoded.rows.set_column(at, "partition", origin))

    def limit(self, watermark: int, poll: Poll, *, leads: bool) -> int:
        """The time up to which windows may close, given the edge topic's `watermark`.

        A window waits until this topic has been read to the ends that it had then, or has passed
        the window itself. So a backlog of it is neither late, nor all in memory at once.

        Args:
            leads: Whether the edge topic is out of use, so that this one must move time on.
        """
        name = self.topic.name
        drained = poll.drained(name)
        # With the ends fixed, they are reached under a steady flow too.
        if self._awaited is None or len(drained) == len(poll.ends[name]):
            self._awaited = watermark, poll.ends[name]
        awaited, ends = self._awaited
        if not poll.short_of({name: ends}):
            self._awaited, self._cleared, drained = None, awaited, set(ends)
        now = FOREVER if self.topic.decoder.axis.stepped else poll.wall_time
        self.watermark = min(self.watermarks.joint(poll, drained), now)
        reached = min(watermark, max(self._cleared, self.watermark))
        return max(reached, self.watermark) if leads else reached


def without_second_copies(window: Window) -> Window:
    """A window without the decided edges that the edge topic has brought to it too.

    One that states another status than its copy is an update, and stays.
    """
    edges = window.edges
    if not (is_decided := columns.array(edges, "partition") >= DECIDED_PARTITIONS).any():
        return window
    brought, ids = edges.filter(~is_decided), edges["id"]
    is_copy = pc.is_in(ids, brought["id"].combine_chunks())
    if edges["status"].null_count < len(edges):
        is_alike = pc.is_in(_with_status(edges), _with_status(brought).combine_chunks())
        is_copy = pc.if_else(edges["status"].is_null(), is_copy, is_alike)
    return replace(window, edges=edges.filter(~(is_decided & np.asarray(is_copy))))


def _with_status(edges: pa.Table) -> Any:
    return pc.call_function("binary_join_element_wise", [edges["status"], edges["id"], " "])
