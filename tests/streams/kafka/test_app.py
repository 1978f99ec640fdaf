"""The Faust app and its driver, with a processor that only takes notes."""

import asyncio
import copy
import os
import threading
import time

import psutil
import pytest
from aiokafka import AIOKafkaConsumer, ConsumerRecord
from aiokafka.coordinator.protocol import ConsumerProtocolMemberAssignment
from mode.threads import WorkerThread

from deftstream.streams.errors import Interrupted
from deftstream.streams.kafka import BatchProducer, Membership, Messages, app, driver
from tests import plain_client


class Notes:
    def __init__(self, topic, start=0):
        self.start = {topic: {0: start, 1: 0}}
        self.values, self.polls, self.recoveries, self.flushes = [], [], 0, 0
        self.failure, self.paused, self.standing_by = None, [], False

    async def recover(self, assigned):
        self.values, self.recoveries = [], self.recoveries + 1
        return copy.deepcopy(self.start)

    async def process(self, poll):
        self.polls.append(poll)
        self.values += [int(value) for batch in poll.batches for value in batch.values]
        if self.values and self.failure:
            failure, self.failure = self.failure, None
            raise failure
        return self.paused

    async def stand_by(self):
        self.standing_by = True

    async def flush(self):
        self.flushes += 1


async def run_until(cluster, group, topic, notes, condition):
    stop, deadline = asyncio.Event(), time.monotonic() + 60
    running = asyncio.create_task(app.run(Membership(cluster, group, [topic]), notes, stop))
    while not (running.done() or condition()):
        assert time.monotonic() < deadline
        await asyncio.sleep(0.05)
    listening = [c for c in psutil.Process(os.getpid()).net_connections() if c.status == "LISTEN"]
    assert not listening, "Faust's web server must be off"
    stop.set()
    await running


@pytest.fixture
def numbers(cluster, topics):
    plain_client.send(cluster.bootstrap, topics.edges, [b"%d" % n for n in range(5_000)])
    return topics.edges


def test_whole_fetches_arrive_from_where_the_processor_says(cluster, stream, numbers):
    notes = Notes(numbers, start=1_000)
    idle = lambda: len(notes.values) >= 4_000 and not notes.polls[-1].batches  # noqa: E731
    asyncio.run(run_until(cluster, stream, numbers, notes, idle))
    assert notes.values == list(range(1_000, 5_000))
    assert len(notes.polls) < 20
    assert notes.polls[-1].positions == notes.polls[-1].ends == {numbers: {0: 5_000, 1: 0}}
    assert (notes.recoveries, notes.flushes) == (1, 1)


def test_another_consumer_gets_whole_records_dated_when_they_were_sent(cluster, topics):
    async def round_trip():
        async with BatchProducer(cluster) as producer:
            await producer.publish([Messages(topics.edges, [b"7"])])
        options = cluster.options | {"auto_offset_reset": "earliest", "value_deserializer": int}
        async with AIOKafkaConsumer(topics.edges, **options) as consumer:
            return await asyncio.wait_for(consumer.getone(), 30)

    began_s, record = time.time(), asyncio.run(round_trip())
    assert isinstance(record, ConsumerRecord) and record.value == 7
    assert began_s - 1 < record.timestamp / 1_000 < time.time()


def test_interruption_leads_to_recovery_and_a_second_reading(cluster, stream, numbers):
    notes = Notes(numbers)
    notes.failure = Interrupted("A test.")
    again = lambda: notes.recoveries == 2 and len(notes.values) >= 5_000  # noqa: E731
    asyncio.run(run_until(cluster, stream, numbers, notes, again))
    assert notes.values == list(range(5_000))


def test_processors_error_stops_the_app_and_nothing_is_flushed(cluster, stream, numbers):
    notes = Notes(numbers)
    notes.failure = ZeroDivisionError()
    with pytest.raises(ZeroDivisionError):
        asyncio.run(run_until(cluster, stream, numbers, notes, lambda: False))
    assert notes.flushes == 0


@pytest.mark.parametrize("after_s", [0, 0.01, 0.5, 1.2])
def test_app_cancelled_while_it_starts_leaves_no_thread(cluster, stream, topics, after_s):
    async def scenario():
        running = app.run(
            Membership(cluster, stream, [topics.edges]), Notes(topics.edges), asyncio.Event()
        )
        task = asyncio.create_task(running)
        await asyncio.sleep(after_s)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task

    before = set(threading.enumerate())
    asyncio.run(scenario())
    left = set(threading.enumerate()) - before
    assert not [each for each in left if isinstance(each, WorkerThread)]


def test_second_member_stands_by_until_the_first_leaves(cluster, stream, numbers):
    first, second = Notes(numbers), Notes(numbers)

    def rebalanced():
        assert second.recoveries == 0
        return second.standing_by and first.recoveries >= 2 and len(first.values) >= 5_000

    async def scenario():
        owner = asyncio.create_task(run_until(cluster, stream, numbers, first, rebalanced))
        while not (first.recoveries or owner.done()):
            await asyncio.sleep(0.05)
        await run_until(cluster, stream, numbers, second, lambda: len(second.values) >= 5_000)
        await owner

    asyncio.run(scenario())
    assert first.values == second.values == list(range(5_000))


@pytest.mark.parametrize("keeps_partitions", [True, False])
@pytest.mark.parametrize("call", ["getmany", "end_offsets"])
def test_poll_that_outlasts_a_rebalance_neither_hangs_nor_fails(
    cluster, stream, topics, monkeypatch, call, keeps_partitions
):
    notes, original, revoked = Notes(topics.edges), getattr(AIOKafkaConsumer, call), []

    def nothing(assignor, cluster, members):
        return dict.fromkeys(members, ConsumerProtocolMemberAssignment(0, [], b""))

    async def outlasting(consumer, *args, **kwargs):
        result = await original(consumer, *args, **kwargs)
        if not revoked:
            if not keeps_partitions:
                monkeypatch.setattr(driver.GraphAssignor, "assign", nothing)
            revoked.append(consumer._subscription.subscription.assignment.unassign_future)
            consumer._coordinator.request_rejoin()
            await asyncio.shield(revoked[0])
            revoked.append(time.monotonic())
        return result

    def has_gone_on():
        if keeps_partitions:
            return notes.recoveries >= 2 and notes.polls
        return notes.standing_by and time.monotonic() > revoked[1] + 0.5  # time to fail

    monkeypatch.setattr(AIOKafkaConsumer, call, outlasting)
    asyncio.run(run_until(cluster, stream, topics.edges, notes, has_gone_on))
    assert has_gone_on()
    assert bool(notes.polls) == keeps_partitions


def test_paused_partition_is_not_fetched_until_it_is_released(cluster, stream, topics):
    notes, marks = Notes(topics.edges), []
    notes.paused = [(topics.edges, 0)]

    def release_once_the_other_has_come():
        if len(notes.polls) > 5 and not marks:
            marks.append("sent")
            for partition in (0, 1):
                plain_client.send(cluster.bootstrap, topics.edges, [b"%d" % partition], partition)
        if notes.values == [1] and not notes.polls[-1].batches:
            notes.paused = []
        return len(notes.values) == 2

    asyncio.run(run_until(cluster, stream, topics.edges, notes, release_once_the_other_has_come))
    assert notes.values == [1, 0]
