"""The Faust app: one agent, which hands the input topics' fetches to a `Processor`.

Faust runs the group membership, the fetching and the agent. Its tables close windows by the wall
clock, and its acknowledgements run ahead of open windows, so neither is used.
"""

import asyncio
import logging
import tempfile
from collections.abc import AsyncIterable, Collection
from typing import Any, Protocol

import faust
import mode

from ..errors import BrokerError
from ..windows.intake import Offsets, Poll
from . import driver
from .cluster import Cluster
from .transactions import Interrupted

log = logging.getLogger(__name__)

_START_S = 30  # joining may have to outwait a dead member's session


class Processor(Protocol):
    """Any method may raise `Interrupted`. Then `recover` is the next one to be called."""

    async def recover(self) -> Offsets:
        """Forget all that is in memory, go back to the last commit, and say where to read on."""
        ...

    async def process(self, poll: Poll) -> None: ...

    async def flush(self) -> None:
        """Commit what has been processed."""
        ...


async def run(
    cluster: Cluster, group: str, topics: Collection[str], processor: Processor, stop: asyncio.Event
) -> None:
    """Feed `processor` until `stop` is set or it fails. It is flushed if it may commit."""
    with tempfile.TemporaryDirectory(prefix="deftstream-faust-") as unused:
        app = _App(cluster, group, unused)
        feed = _Feed(app, processor, stop)
        channel = app.topic(*topics, schema=_AsFetched(), acks=False)
        app.agent(channel, name="score", supervisor_strategy=mode.CrashingSupervisor)(feed.agent)

        starting = asyncio.create_task(app.start())
        running = asyncio.create_task(_run_until_crash(app, starting))
        stopping = asyncio.create_task(stop.wait())
        try:
            await asyncio.wait([running, stopping], return_when=asyncio.FIRST_COMPLETED)
            if running.done():
                running.result()
            await feed.finish()
        finally:
            stopping.cancel()
            # Stopped while it starts, Faust would leave its consumer's thread behind.
            stop.set()
            await asyncio.wait([starting], timeout=_START_S)
            await app.stop()
            running.cancel()


async def _run_until_crash(app: faust.App, starting: asyncio.Task[None]) -> None:
    try:
        await starting
        await app.wait_until_stopped()
    except Exception as error:
        raise BrokerError(f"The Faust app could not run: {error!r}") from error
    raise BrokerError(f"The Faust app stopped: {app.crash_reason!r}")


class _Feed:
    """Keeps the processor in step with the driver's numbering."""

    def __init__(self, app: faust.App, processor: Processor, stop: asyncio.Event) -> None:
        self._app, self._processor, self._stop = app, processor, stop
        self._expected = 0
        self._in_step = False
        self._busy = asyncio.Lock()
        self._failure: Exception | None = None

    async def agent(self, fetches: AsyncIterable[driver.Fetch]) -> None:
        async for fetch in fetches:
            async with self._busy:
                if fetch.number < self._expected or self._stop.is_set():
                    continue
                try:
                    await self._take(fetch)
                except Exception as error:  # Faust would only log it; `finish` raises it
                    self._failure = error
                    self._stop.set()

    async def finish(self) -> None:
        async with self._busy:
            if self._failure is not None:
                raise self._failure
            if self._in_step and self._app.consumer.assignment():
                await self._processor.flush()

    async def _take(self, fetch: driver.Fetch) -> None:
        consumer: Any = self._app.consumer
        if isinstance(fetch.result, Exception):
            raise BrokerError(f"The input topics cannot be read: {fetch.result!r}")
        try:
            if self._in_step and fetch.number == self._expected and fetch.result is not None:
                self._expected += 1
                await self._processor.process(fetch.result)
            else:
                self._in_step = False
                consumer.lose_position()
                self._expected = await consumer.seek_to(await self._processor.recover())
                self._in_step = True
        except Interrupted as error:
            log.warning("%s Going back to the last commit.", error)
            self._in_step = False
            # If another worker has taken over, a heartbeat says so before we fence it in turn.
            await asyncio.sleep(2 * driver.HEARTBEAT_S)
            self._expected = consumer.lose_position()


class _AsFetched(faust.Schema):
    def loads_value(self, app: Any, message: Any, **_: Any) -> Any:
        return message.value


class _App(faust.App):
    logger = logging.getLogger("faust")

    class BootStrategy(faust.App.BootStrategy):
        enable_kafka_producer = False  # its sends bypass our transaction

    def __init__(self, cluster: Cluster, group: str, datadir: str) -> None:
        self._cluster = cluster
        super().__init__(
            group,
            broker=[f"kafka://{server}" for server in cluster.options["bootstrap_servers"]],
            datadir=datadir,
            loop=asyncio.get_running_loop(),
            web_enabled=False,
            topic_allow_declare=False,
            topic_disable_leader=True,
            stream_buffer_maxsize=2,
            stream_recovery_delay=0,
            stream_wait_empty=False,
        )

    def _new_transport(self) -> driver.Transport:
        transport = driver.Transport(self.conf.broker_consumer, self)
        transport.cluster = self._cluster
        return transport
