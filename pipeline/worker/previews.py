"""Sends previews: outside the transaction, so they may be lost or repeated."""

import asyncio
import logging
import time
from collections.abc import Collection

from ...streams.kafka.best_effort import BestEffortProducer
from ...streams.kafka.publishing import Messages
from ...streams.records.columns import id_bytes
from ...streams.windowing.polls import Poll
from ..runtime.codecs import encoder_for
from .context import WorkerContext
from .shard import Shard

log = logging.getLogger(__name__)

MOST_SHARE = 1 / 2  # of the time in which the worker could be scoring
_BEHIND = 10_000  # unread edges, at which final scores get all of the time
_REST_S = 60


class Previews:
    def __init__(self, setup: WorkerContext, every_s: float) -> None:
        self._topics, self._encoder = setup.config.topic_names, encoder_for(setup.config)
        self._sender, self._metrics = BestEffortProducer(setup.cluster), setup.metrics
        self._every_s, self._due_s = every_s, 0.0

    async def offer(self, shards: Collection[Shard], poll: Poll) -> None:
        edges, began_s = self._topics.edges, time.monotonic()
        unread = sum(end - poll.positions[edges][p] for p, end in poll.ends[edges].items())
        if began_s < self._due_s or unread >= _BEHIND or self._sender.busy:
            return
        try:
            messages = await asyncio.to_thread(self._compose, shards)
        except (MemoryError, RuntimeError) as error:  # as torch reports a GPU that is full
            log.warning("Previews pause for %d s: %r", _REST_S, error)
            self._due_s = began_s + _REST_S
            return
        if messages:
            self._sender.send(messages)
            took_s = time.monotonic() - began_s
            self._due_s = began_s + max(self._every_s, took_s / MOST_SHARE)
            self._metrics.note_previews(sum(len(each.values) for each in messages), took_s)

    async def close(self) -> None:
        await self._sender.close()

    def _compose(self, shards: Collection[Shard]) -> list[Messages]:
        return [
            Messages(self._topics.previews, self._encoder.scores(scores), id_bytes(scores))
            for scores in (shard.preview() for shard in shards)
            if scores is not None
        ]
