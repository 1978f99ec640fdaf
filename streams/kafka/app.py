"""The Faust app: one agent, which hands the input topics' fetches to a `Processor`.

Faust runs the group membership, the fetching and the agent. Its tables close windows by the wall
clock, and its acknowledgements run ahead of open windows, so neither is used.
"""

import asyncio
import logging
from collections.abc import AsyncIterable, Collection
from typing import Any, Protocol

import faust
import mode

from ..errors import BrokerError, Interrupted
from ..records import Offsets, Poll
from . import driver
from .cluster import remedy_for
from .driver import Membership, PartitionKey

log = logging.getLogger(__name__)

_START_S = 30  # joining may have to outwait a dead member's session


class Processor(Protocol):
    """The consumer of the app's polls.

    Any method may raise `Interrupted`, and `recover` is then the next to be called.
    """

    async def recover(self, assigned: Collection[PartitionKey]) -> Offsets:
        """Drop all state in memory, go back to the last commit, and return the offsets to read."""
        ...

    async def process(self, poll: Poll) -> Collection[PartitionKey]:
        """Process one poll, and return the partitions to pause."""
        ...

    async def stand_by(self) -> None:
        """Drop all state in memory, because other workers have the partitions."""
        ...

    async def flush(self) -> None:
        """Commit what has been processed."""
        ...


async def run(membership: Membership, processor: Processor, stop: asyncio.Event) -> None:
    """Feed `processor` until it fails or `stop` is set. After a stop, it is flushed."""
    app = _App(membership)
    feed = _FetchLoop(app, processor, stop)
    channel = app.topic(*membership.topics, schema=_AsFetched(), acks=False)
    app.agent(channel, name="score", supervisor_strategy=mode.CrashingSupervisor)(feed.agent)
    assigned: Any = app.on_partitions_assigned
    assigned.connect(feed.on_assigned)

    starting = asyncio.create_task(app.start())
    running = asyncio.create_task(_run_until_crash(app, starting))
    stopping = asyncio.create_task(stop.wait())
    consumer: Any = app.consumer
    refused = asyncio.create_task(consumer.wait_for_refusal())
    try:
        await asyncio.wait([running, stopping, refused], return_when=asyncio.FIRST_COMPLETED)
        if refused.done():
            starting.cancel()
            raise BrokerError(
                f"The group cannot be joined: {refused.result()}. {remedy_for(refused.result())}"
            )
        if running.done():
            running.result()
        await feed.finish()
    finally:
        stopping.cancel()
        refused.cancel()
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


class _FetchLoop:
    """Passes fetches to the processor, and has it recover after any break in their numbers."""

    def __init__(self, app: "_App", processor: Processor, stop: asyncio.Event) -> None:
        self._app, self._processor, self._stop = app, processor, stop
        self._expected = 0
        self._synchronised = False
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

    async def on_assigned(self, _: Any, assigned: Collection[PartitionKey], **__: Any) -> None:
        if not assigned:  # so no fetch will say that the position is lost
            self._leaving = asyncio.create_task(self._stand_by())

    async def _stand_by(self) -> None:
        async with self._busy:
            if not self._app.consumer.assignment():
                self._synchronised = False
                await self._processor.stand_by()

    async def finish(self) -> None:
        async with self._busy:
            if self._failure is not None:
                raise self._failure
            if self._synchronised and self._app.consumer.assignment():
                try:
                    await self._processor.flush()
                except Interrupted as error:
                    log.warning("%s The next worker goes on from the last commit.", error)

    async def _take(self, fetch: driver.Fetch) -> None:
        consumer: Any = self._app.consumer
        if isinstance(fetch.result, Exception):
            message = f"The input topics cannot be read: {fetch.result!r}."
            raise BrokerError(f"{message} {remedy_for(fetch.result)}".strip())
        try:
            if self._synchronised and fetch.number == self._expected and fetch.result is not None:
                self._expected += 1
                consumer.paused = await self._processor.process(fetch.result)
            else:
                self._synchronised = False
                consumer.lose_position()
                if assigned := consumer.assignment():
                    offsets = await self._processor.recover(assigned)
                    self._expected = await consumer.seek_to(offsets)
                    self._synchronised = True
        except Interrupted as error:
            log.warning("%s Going back to the last commit.", error)
            self._synchronised = False
            # If another worker has taken over, a heartbeat says so before we fence it in turn.
            await asyncio.sleep(2 * self._app.membership.heartbeat_s)
            self._expected = consumer.lose_position()


class _AsFetched(faust.Schema):
    """A Faust schema that leaves each `Fetch` event as it is."""

    def loads_value(self, app: Any, message: Any, **_: Any) -> Any:
        return message.value


class _App(faust.App):
    """A Faust app with our transport, and without tables, producer or web server."""

    logger = logging.getLogger("faust")

    class BootStrategy(faust.App.BootStrategy):
        """Starts Faust without its producer, whose sends would bypass our transaction."""

        enable_kafka_producer = False

    def __init__(self, membership: Membership) -> None:
        self.membership = membership
        super().__init__(
            membership.group,
            broker=[f"kafka://{server}" for server in membership.cluster.servers],
            loop=asyncio.get_running_loop(),
            web_enabled=False,
            topic_allow_declare=False,
            topic_disable_leader=True,
            stream_buffer_maxsize=2,
            stream_recovery_delay=0,
            stream_wait_empty=False,
        )

    def _create_directories(self) -> None:
        """Create nothing: Faust needs its directories only for tables."""

    def _new_transport(self) -> driver.Transport:
        transport = driver.Transport(self.conf.broker_consumer, self)
        transport.membership = self.membership
        return transport
