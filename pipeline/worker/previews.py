"""Publishes previews. They are sent outside the transaction, so they may be lost or repeated."""

import asyncio
import logging
import time
from collections.abc import Sequence

from ...models.core.errors import DeviceError
from ...streams.kafka.best_effort import BestEffortProducer
from ...streams.kafka.wire.writing import Messages
from ...streams.records.columns import id_bytes
from ...streams.windowing.polls import Poll
from ..runtime.codecs import encoder_for
from .context import WorkerContext
from .shard import Shard

log = logging.getLogger(__name__)

MAX_TIME_SHARE = 1 / 2  # of the time in which the worker could be scoring
_MAX_LAG = 10_000  # unread edges, at which final scores get all of the time
_PAUSE_S = 60


class PreviewPublisher:
    """The sender of early scores for the open windows of all of a worker's shards.

    Args:
        every_s: The shortest time between two rounds of previews.
    """

    def __init__(self, context: WorkerContext, every_s: float) -> None:
        self._topics = context.config.topic_names
        self._encoder, self._avro = encoder_for(context.config), context.avro_outputs
        self._producer = BestEffortProducer(context.cluster)
        self._metrics, self._packing = context.metrics, context.config.kafka.output_packing
        self._every_s = every_s
        self._due_s = 0.0

    async def publish_if_due(self, shards: Sequence[Shard], poll: Poll) -> None:
        """Preview the new edges, unless it is too soon, the worker lags, or a send is in flight."""
        edges = self._topics.edges
        began_s = time.monotonic()
        unread = sum(end - poll.positions[edges][p] for p, end in poll.ends[edges].items())
        if began_s < self._due_s or unread >= _MAX_LAG or self._producer.busy:
            return
        try:
            messages = await asyncio.to_thread(self._encode_previews, shards)
        except (MemoryError, RuntimeError, DeviceError) as error:  # as torch reports no memory
            log.warning("Previews pause for %d s: %r", _PAUSE_S, error)
            self._due_s = began_s + _PAUSE_S
            return
        if messages:
            self._producer.send(messages, self._packing)
            took_s = time.monotonic() - began_s
            self._due_s = began_s + max(self._every_s, took_s / MAX_TIME_SHARE)
            self._metrics.record_previews(sum(len(each.values) for each in messages), took_s)

    async def close(self) -> None:
        await self._producer.close()

    def _encode_previews(self, shards: Sequence[Shard]) -> list[Messages]:
        return [
            Messages(
                self._topics.previews,
                self._avro.encode("previews", self._encoder.scores(scores)),
                id_bytes(scores),
            )
            for scores in (shard.preview() for shard in shards)
            if scores is not None
        ]
