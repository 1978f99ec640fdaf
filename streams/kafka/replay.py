"""Publishes a recording as a stream."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from aiokafka.errors import KafkaError

from .. import columns
from ..columns import INPUTS, TIME_COLUMN, Input
from ..encoding import Encoder
from ..errors import BrokerError
from ..sources.recording import Recording
from ..times import SECOND
from ..topics import Topics
from ..windows.spec import NEVER, WindowSpec
from .cluster import Cluster
from .publishing import Messages, new_producer, publish

_ROWS_AT_ONCE = 10_000
_TICK_S = 0.05


@dataclass(frozen=True, slots=True)
class Replay:
    """The records of some `windows` of a recording, to be sent in the order of their times.

    `speed` is event seconds, or steps, to one second of the clock. None is as fast as possible.
    """

    recording: Recording
    spec: WindowSpec
    encoder: Encoder
    windows: range
    speed: float | None = None

    def rows(self, kind: Input) -> pa.Table:
        """Labels from before the first window go with it, and those after the last go with that."""
        span, rows = self.recording.span(self.spec), getattr(self.recording, kind)
        window = self.spec.index(columns.array(rows, TIME_COLUMN[kind])).clip(span[0], span[-1])
        chosen = (window >= self.windows.start) & (window < self.windows.stop)
        return rows.filter(chosen).sort_by(TIME_COLUMN[kind])

    async def run(
        self,
        cluster: Cluster,
        topics: Topics,
        on_sent: Callable[[int, int], None] = lambda *_: None,
    ) -> dict[Input, int]:
        """Return how many records of each kind were sent. `on_sent` gets (so far, in all)."""
        rows: dict[Input, pa.Table] = {kind: self.rows(kind) for kind in INPUTS}
        times = {kind: columns.array(rows[kind], TIME_COLUMN[kind]) for kind in INPUTS}
        sent: dict[Input, int] = dict.fromkeys(INPUTS, 0)
        partitions = cluster.partitions(topics.edges)
        start, end = self.spec.start(self.windows.start), self.spec.start(self.windows.stop)

        def marks(ticks: int, *, hold: bool) -> list[Messages]:
            mark = [self.encoder.watermark(ticks, hold=hold)]
            return [Messages(topic, mark, partition=n) for topic, n in partitions]

        def before(kind: Input, ticks: int) -> Messages:
            first, sent[kind] = sent[kind], int(np.searchsorted(times[kind], ticks))
            part = rows[kind].slice(first, sent[kind] - first)
            values = self.encoder.inputs(kind, part)
            return Messages(topics.inputs[kind], values, columns.id_bytes(part))

        try:
            async with new_producer(cluster) as producer:
                # Held, so that a pause in the replay is not taken for the passing of event time.
                await publish(producer, marks(start, hold=True))
                async for cut in self._cuts(np.sort(np.concatenate([*times.values()])), start, end):
                    # Labels and nodes land first: these edges may close their windows.
                    await publish(producer, [before("labels", cut), before("nodes", cut)])
                    await publish(producer, [before("edges", cut), *marks(cut, hold=True)])
                    on_sent(sum(sent.values()), sum(map(len, rows.values())))
                await publish(producer, [before("labels", -NEVER)])
                await publish(producer, marks(end + self.spec.grace, hold=False))
        except KafkaError as error:
            raise BrokerError(
                f"The replay was cut short: {error!r}. Run it again: an edge that was sent counts "
                "only once, within history.label_horizon."
            ) from error
        return sent

    async def _cuts(self, times: np.ndarray, start: int, end: int) -> AsyncIterator[int]:
        """Rising times, ending with `end`, up to each of which the records are to be sent."""
        if self.speed is None:
            for cut in np.unique(times[_ROWS_AT_ONCE::_ROWS_AT_ONCE]).tolist():
                if start < cut < end:
                    yield cut
        else:
            ticks_per_s = self.speed * (1 if self.encoder.axis.stepped else SECOND)
            began_s, last = time.monotonic(), start
            while (cut := start + (time.monotonic() - began_s) * ticks_per_s) < end:
                # Between records there is nothing to say, unless a window can be closed.
                due = np.searchsorted(times, last) < np.searchsorted(times, int(cut))
                if due or self.spec.first_open(int(cut)) > self.spec.first_open(last):
                    yield (last := int(cut))
                await asyncio.sleep(_TICK_S)
        yield end
