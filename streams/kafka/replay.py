"""Publishes a source to a stream's input topics."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Collection, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from aiokafka.errors import KafkaError

from ..errors import BrokerError, ConfigError
from ..ingest.serde import Encoder
from ..records import INPUTS, TIME_COLUMN, Input, Topics, columns
from ..windowing import FOREVER, Cursor, Source, WindowSpec
from .cluster import Cluster
from .control import is_sharded
from .publishing import BatchProducer
from .wire.packing import Messages

_BATCH_ROWS = 10_000
_TICK_S = 0.05


@dataclass(frozen=True, slots=True)
class Replay:
    """A plan to send part of a source to Kafka, in time order and with watermarks.

    Attributes:
        source: The records.
        spec: The stream's windows.
        encoder: The encoder of its input topics.
        windows: The windows to send.
        speed: The event seconds, or steps, for each second of the clock. None is full speed.
        known_by: Labels that become known after this tick are kept back.
        shard: The partition for all edges and watermarks. None spreads the edges by id.
    """

    source: Source
    spec: WindowSpec
    encoder: Encoder
    windows: range
    speed: float | None = None
    known_by: int = FOREVER
    shard: int | None = None

    def rows(self, kind: Input) -> Iterator[pa.Table]:
        """The records of one input that the replay sends."""
        for rows in self._in_windows(kind):
            yield rows.slice(0, self._known(rows)) if kind == "labels" else rows

    def count_kept_back(self) -> int:
        """The number of labels that `known_by` keeps back."""
        return sum(len(rows) - self._known(rows) for rows in self._in_windows("labels"))

    def _known(self, labels: pa.Table) -> int:
        return int(np.searchsorted(columns.array(labels, "known_at"), self.known_by, "right"))

    def _in_windows(self, kind: Input) -> Iterator[pa.Table]:
        """The records of `windows`. Labels outside the source's span go with its first or last."""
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
        """Send the records, and return how many of each input were sent.

        `on_sent` is called with the number sent so far, and the total.
        """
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

        def watermarks(ticks: int, *, hold: bool) -> list[Messages]:
            record = [self.encoder.watermark(ticks, hold=hold)]
            return [Messages(topics.edges, record, partition=n) for n in partitions]

        async def send(producer: BatchProducer, kind: Input, before: int) -> None:
            topic, partition = topics.inputs[kind], self.shard if kind == "edges" else None
            for rows in cursors[kind].before(before):
                for first in range(0, len(rows), _BATCH_ROWS):
                    part = rows.slice(first, _BATCH_ROWS)
                    values, keys = self.encoder.inputs(kind, part), columns.id_bytes(part)
                    await producer.publish([Messages(topic, values, keys, partition)])
                    sent[kind] += len(part)
                    on_sent(sum(sent.values()), total)

        try:
            async with BatchProducer(cluster) as producer:
                # Held, so that a pause in the replay is not taken for the passing of event time.
                await producer.publish(watermarks(start, hold=True))
                async for until in self._send_times(cursors.values(), start, end):
                    # Labels and nodes land first: these edges may close their windows.
                    for kind in ("labels", "nodes", "edges"):
                        await send(producer, kind, until)
                    await producer.publish(watermarks(until, hold=True))
                await send(producer, "labels", FOREVER)
                await producer.publish(watermarks(end + self.spec.grace, hold=False))
        except KafkaError as error:
            raise BrokerError(
                f"The replay was cut short: {error!r}. Run it again: an edge that was sent counts "
                "only once, within history.label_horizon."
            ) from error
        return sent

    async def _send_times(
        self, cursors: Collection[Cursor], start: int, end: int
    ) -> AsyncIterator[int]:
        """Yield, at the replay's speed, rising times up to which to send. The last is `end`."""

        def next_time(after: int = 0) -> int:
            times = (cursor.next_time(after) for cursor in cursors)
            return min((time for time in times if time is not None), default=end)

        if self.speed is None:
            while (until := max(next_time(_BATCH_ROWS), start) + 1) < end:
                yield until
        else:
            ticks_per_s = self.speed * self.encoder.axis.second
            began_s, last = time.monotonic(), start
            while (until := start + (time.monotonic() - began_s) * ticks_per_s) < end:
                # Between records there is nothing to say, unless a window can be closed.
                due = next_time() < int(until)
                if due or self.spec.first_open(int(until)) > self.spec.first_open(last):
                    yield (last := int(until))
                await asyncio.sleep(_TICK_S)
        yield end
