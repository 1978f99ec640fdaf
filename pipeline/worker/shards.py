"""The graphs that the group has given to this worker, all fed by its one consumer."""

import asyncio
import logging
from collections.abc import Callable, Collection

from ...streams.errors import Interrupted
from ...streams.kafka.driver import TopicPartition
from ...streams.serde.decoding import Batch
from ...streams.windowing.polls import Offsets, Poll, earliest_of
from ..runtime.codecs import decoder_for
from .context import WorkerContext
from .mapping_checks import mapping_warnings
from .position import Inputs, Start
from .previews import Previews
from .shard import Shard

log = logging.getLogger(__name__)

_INSPECTED = 100


class Shards:
    """The Faust app's `Processor`. `on_settled` is called whenever there is nothing left to do."""

    def __init__(
        self, setup: WorkerContext, start: Start | None, on_settled: Callable[[], None]
    ) -> None:
        self._setup, self._start, self._on_settled = setup, start, on_settled
        self._topics, self._metrics = setup.config.topic_names, setup.metrics
        self._shards: dict[int, Shard] = {}
        every_s = setup.config.preview_every_s
        self._previews = None if every_s is None else Previews(setup, every_s)
        self._warned_of_hold = False
        self._first: list[bytes | None] = []

    async def recover(self, assigned: Collection[TopicPartition]) -> Offsets:
        self._metrics.recoveries.inc()
        with self._metrics.health.step("recovering"):
            return await self._recover(assigned)

    async def process(self, poll: Poll) -> list[TopicPartition]:
        self._metrics.note_poll(poll)
        with self._metrics.health.step(
            "scoring" if self._setup.active_models.champion else "collecting"
        ):
            return await self._process(poll)

    async def flush(self) -> None:
        for shard in self._shards.values():
            await shard.flush()

    async def stand_by(self) -> None:
        log.info("Standing by: other workers hold all of %s", self._topics.edges)
        with self._metrics.health.step("standby"):
            await self.close()
        self._metrics.note_assignment(())

    async def close(self) -> None:
        shards, self._shards = self._shards, {}
        await asyncio.gather(*(each.close() for each in (*shards.values(), self._previews) if each))

    async def _recover(self, assigned: Collection[TopicPartition]) -> Offsets:
        await self.close()
        cluster, graphs = self._setup.cluster, self._graphs(assigned)
        self._metrics.note_assignment(graphs)
        await asyncio.to_thread(cluster.widen, self._topics.checkpoints, max(graphs) + 1)
        for number in graphs:
            self._shards[number] = Shard(self._setup, number)
            await self._shards[number].fence()

        inputs = await asyncio.to_thread(Inputs.find, cluster, self._topics, self._start)
        shared = {t: set(each) for t, each in inputs.earliest.items()}
        for topic, partitions in shared.items():
            ours = {p for t, p in assigned if t == topic}
            sharded = self._setup.config.sharded and topic == self._topics.edges
            if not (ours <= partitions if sharded else ours == partitions):
                raise Interrupted(f"The partitions of {topic} have changed.")
        offsets = [await shard.recover(inputs, graphs[n]) for n, shard in self._shards.items()]
        self._start = None  # it accepts one gap, not every later one
        return earliest_of(*offsets)

    async def _process(self, poll: Poll) -> list[TopicPartition]:
        self._inspect(poll)
        paused, settled = [], True
        for shard in self._shards.values():
            await shard.process(own := poll.after(shard.intake.progress.offsets))
            paused += [(self._topics.edges, partition) for partition in shard.intake.leading()]
            settled &= shard.settled(own)
            if shard.intake.stalled(own) and not self._warned_of_hold:
                self._warned_of_hold = True
                log.warning(
                    "Edges wait behind a watermark with `hold`, such as a replay leaves if it is "
                    "cut short. Finish the replay, or send a watermark without `hold` to every "
                    "partition."
                )
        self._setup.totals.waiting = sum(
            shard.intake.windower.count("edges") for shard in self._shards.values()
        )
        if self._previews:
            await self._previews.offer(self._shards.values(), poll)
        if settled:
            self._on_settled()
        return paused

    def _inspect(self, poll: Poll) -> None:
        """Warn, once, of what the first messages suggest about the mapping."""
        if len(first := self._first) >= _INSPECTED:
            return
        for batch in poll.batches:
            first += batch.values[:_INSPECTED] if batch.topic == self._topics.edges else []
        if len(first) >= _INSPECTED:
            config, batch = self._setup.config, Batch("", 0, range(len(first)), first)
            for doubt in mapping_warnings(decoder_for(config).decode("edges", batch).rows, config):
                log.warning("%s", doubt)

    def _graphs(self, assigned: Collection[TopicPartition]) -> dict[int, dict[str, list[int]]]:
        """The partitions that each shard reads."""
        edges, inputs = self._topics.edges, self._topics.inputs.values()
        ours = {topic: sorted(p for t, p in assigned if t == topic) for topic in inputs}
        if not ours[edges]:
            raise Interrupted(f"The group has assigned no partition of {edges}.")
        if not self._setup.config.sharded:
            return {0: ours}
        return {partition: ours | {edges: [partition]} for partition in ours[edges]}
