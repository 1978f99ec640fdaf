"""Publishes a source as a stream."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Collection, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from aiokafka import AIOKafkaProducer
from aiokafka.errors import KafkaError

from ..datasets.source import Cursor, Source
from ..errors import BrokerError, ConfigError
from ..records import columns
from ..records.columns import INPUTS, TIME_COLUMN, Input
from ..records.topics import Topics
from ..serde.encoding import Encoder
from ..windowing.spec import NEVER, WindowSpec
from .cluster import Cluster
from .publishing import Messages, new_producer, publish
from .sharding import is_sharded

_ROWS_AT_ONCE = 10_000
_TICK_S = 0.05


@dataclass(frozen=True, slots=True)
class Replay:
    """The records of some `windows` of a source, to be sent in the order of their times.

    `speed` is event seconds, or steps, to one second of the clock. None is as fast as possible.
    Labels that become known after `known_by` are kept back. Edges are spread over the
    partitions, unless they all belong to one `shard`.
    """

    source: Source
    spec: WindowSpec
    encoder: Encoder
    windows: range
    speed: float | None = None
    known_by: int = -NEVER
    shard: int | None = None

    def rows(self, kind: Input) -> Iterator[pa.Table]:
        for rows in self._in_windows(kind):
            yield rows.slice(0, self._known(rows)) if kind == "labels" else rows

    def count_kept_back(self) -> int:
        return sum(len(rows) - self._known(rows) for rows in self._in_windows("labels"))

    def _known(self, labels: pa.Table) -> int:
        return int(np.searchsorted(columns.array(labels, "known_at"), self.known_by, "right"))

    def _in_windows(self, kind: Input) -> Iterator[pa.Table]:
        """Labels from before the first window go with it, and those after the last go with that."""
        span = self.source.span(self.spec)
        for rows in self.source.rows(kind):
            window = self.spec.index(columns.array(rows, TIME_COLUMN[kind])).clip(span[0], span[-1])
            first, stop = np.searchsorted(window, [self.windows.start, self.windows.stop]).tolist()
            yield rows.slice(first, stop - first)

    async def run(
        self,
        cluster: Cluster,
        topics: Topics,
        on_sent: Callable[[int, int], None] = lambda *_: None,
    ) -> dict[Input, int]:
        """Return how many records of each kind were sent. `on_sent` gets (so far, in all)."""
        total = sum(len(rows) for kind in INPUTS for rows in self.rows(kind))
        cursors = {kind: Cursor(kind, self.rows(kind)) for kind in INPUTS}
        sent: dict[Input, int] = dict.fromkeys(INPUTS, 0)
        partitions = [n for _, n in cluster.partitions(topics.edges) if self.shard in (None, n)]
        if not partitions:
            raise BrokerError(f"{topics.edges} has no partition {self.shard}. Check --shard.")
        if len(partitions) > 1 and await asyncio.to_thread(is_sharded, cluster, topics.checkpoints):
            raise ConfigError(
                f"{topics.edges} is sharded, and a source is one graph. Set window.sharding to "
                '"partition", as the workers have it, and give --shard.'
            )
        start, end = self.spec.start(self.windows.start), self.spec.start(self.windows.stop)

        def marks(ticks: int, *, hold: bool) -> list[Messages]:
            mark = [self.encoder.watermark(ticks, hold=hold)]
            return [Messages(topics.edges, mark, partition=n) for n in partitions]

        async def send(producer: AIOKafkaProducer, kind: Input, before: int) -> None:
            topic, partition = topics.inputs[kind], self.shard if kind == "edges" else None
            for rows in cursors[kind].before(before):
                for first in range(0, len(rows), _ROWS_AT_ONCE):
                    part = rows.slice(first, _ROWS_AT_ONCE)
                    values, keys = self.encoder.inputs(kind, part), columns.id_bytes(part)
                    await publish(producer, [Messages(topic, values, keys, partition)])
                    sent[kind] += len(part)
                    on_sent(sum(sent.values()), total)

        try:
            async with new_producer(cluster) as producer:
                # Held, so that a pause in the replay is not taken for the passing of event time.
                await publish(producer, marks(start, hold=True))
                async for cut in self._cuts(cursors.values(), start, end):
                    # Labels and nodes land first: these edges may close their windows.
                    for kind in ("labels", "nodes", "edges"):
                        await send(producer, kind, cut)
                    await publish(producer, marks(cut, hold=True))
                await send(producer, "labels", -NEVER)
                await publish(producer, marks(end + self.spec.grace, hold=False))
        except KafkaError as error:
            raise BrokerError(
                f"The replay was cut short: {error!r}. Run it again: an edge that was sent counts "
                "only once, within history.label_horizon."
            ) from error
        return sent

    async def _cuts(self, cursors: Collection[Cursor], start: int, end: int) -> AsyncIterator[int]:
        """Rising times, ending with `end`, up to each of which the records are to be sent."""

        def next_time(after: int = 0) -> int:
            times = (cursor.next_time(after) for cursor in cursors)
            return min((time for time in times if time is not None), default=end)

        if self.speed is None:
            while (cut := max(next_time(_ROWS_AT_ONCE), start) + 1) < end:
                yield cut
        else:
            ticks_per_s = self.speed * self.encoder.axis.second
            began_s, last = time.monotonic(), start
            while (cut := start + (time.monotonic() - began_s) * ticks_per_s) < end:
                # Between records there is nothing to say, unless a window can be closed.
                due = next_time() < int(cut)
                if due or self.spec.first_open(int(cut)) > self.spec.first_open(last):
                    yield (last := int(cut))
                await asyncio.sleep(_TICK_S)
        yield end
