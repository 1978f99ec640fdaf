"""The limits of brokers and of managed services: sequence numbers, sizes, and topics' configs."""

import asyncio
import random
import zlib
from concurrent.futures import Future
from dataclasses import replace

import pytest
from aiokafka import TopicPartition
from aiokafka.client import AIOKafkaClient
from aiokafka.protocol.produce import ProduceRequest
from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import AdminClient, ConfigResource, ConfigSource, NewTopic
from kafka.partitioner.default import murmur2

from deftstream.streams.errors import BrokerError
from deftstream.streams.kafka import (
    BatchProducer,
    Messages,
    NativeProducer,
    Record,
    TransactionalProducer,
    newest,
)
from deftstream.streams.records import Packing, Replication, Topics
from deftstream.streams.waiting import wait_until
from tests import plain_client

HEADER = ("from", b"here")


def values_in(cluster, topic):
    return [value for _, value in plain_client.read_all(cluster.bootstrap, topic, bytes)]


def incompressible(count, size):
    numbers = random.Random(0)
    return [numbers.randbytes(size) for _ in range(count)]


def create(cluster, name, partitions=1, **configs):
    configs = {key.replace("_", "."): str(value) for key, value in configs.items()}
    with cluster.admin() as admin:
        admin.create_topics([NewTopic(name, partitions, 1, config=configs)])[name].result()
    assert wait_until(lambda: cluster.count_partitions(name), 0.05, 10)
    return name


def test_sequence_numbers_wrap_to_zero(cluster, topics):
    values = [b"%d" % n for n in range(9)]

    async def scenario():
        async with BatchProducer(cluster) as producer:
            sequences = producer.client._txn_manager._sequence_numbers
            sequences[TopicPartition(topics.scores, 0)] = 2**31 - 5
            for first in (0, 3, 6):
                await producer.publish([Messages(topics.scores, values[first : first + 3])])

    asyncio.run(scenario())
    assert values_in(cluster, topics.scores) == values


def test_a_commit_is_split_for_a_topic_that_takes_small_batches(cluster, stream, topics):
    small, values = create(cluster, stream, max_message_bytes=5_000), incompressible(600, 200)

    async def scenario():
        producer = TransactionalProducer(cluster, stream, topics.checkpoints, 0)
        await producer.take_over()

        async def commit(values):
            parts = iter([[Messages(small, values)]])
            await producer.commit(parts, {topics.edges: {0: 0}}, b"done", Packing())

        await commit(values[:300])
        await commit(values[300:])
        with pytest.raises(BrokerError, match=f"{small} takes no record of 6,.* max.message.bytes"):
            await commit([b"lost with it", *incompressible(1, 6_000)])
        await producer.take_over()
        await producer.close()

    asyncio.run(scenario())
    assert values_in(cluster, small) == values


def test_no_request_exceeds_a_megabyte(cluster, stream, monkeypatch):
    topic, values = create(cluster, stream, partitions=8), incompressible(5_000, 1_000)
    send, sizes = AIOKafkaClient.send, []

    async def measuring(client, node, request, **options):
        if isinstance(request, ProduceRequest):
            sizes.append(len(request.prepare({0: (3, 7)}).encode()))
        return await send(client, node, request, **options)

    async def scenario():
        async with BatchProducer(cluster) as producer:
            await producer.publish([Messages(topic, values, [each[:8] for each in values])])

    monkeypatch.setattr(AIOKafkaClient, "send", measuring)
    asyncio.run(scenario())
    assert sum(sizes) > 5_000_000 and max(sizes) <= 1_000_000
    assert sorted(values_in(cluster, topic)) == sorted(values)


def test_the_native_producer_sends_each_record_once_to_such_a_topic(cluster, stream):
    small, values = create(cluster, stream, max_message_bytes=5_000), incompressible(600, 200)
    producer = NativeProducer(cluster, HEADER, Packing())
    for part in (values[:300], values[300:]):
        producer.send(Record(small, each, b"key") for each in part)
    read = values_in(cluster, small)
    assert sorted(read[:300]) == sorted(values[:300]) and read[300:] == values[300:]
    with pytest.raises(BrokerError, match=f"{small} takes no record of 6,000 bytes"):
        producer.send([Record(small, *incompressible(1, 6_000), b"key")])


@pytest.mark.parametrize(
    ("partitioner", "hashed"),
    [("murmur2", lambda key: murmur2(key) & 0x7FFFFFFF), ("crc32", zlib.crc32)],
)
def test_the_native_producer_partitions_as_it_is_told(cluster, stream, partitioner, hashed):
    topic, keys = create(cluster, stream, partitions=5), [b"%d" % n for n in range(50)]
    producer = NativeProducer(cluster, HEADER, Packing(partitioner, "gzip"))
    producer.send(Record(topic, key, key) for key in keys)
    found = {key: each.partition for each in newest(cluster, topic, 50) for key in each.values}
    assert found == {key: hashed(key) % 5 for key in keys}


@pytest.mark.parametrize(
    ("fixed", "error"),
    [
        ({"min.insync.replicas", "segment.bytes"}, KafkaError.INVALID_CONFIG),
        ({"segment.bytes"}, KafkaError.POLICY_VIOLATION),
        ({"min.insync.replicas"}, KafkaError.POLICY_VIOLATION),
    ],
)
def test_topics_go_without_the_configs_that_a_service_fixes(
    cluster, stream, monkeypatch, fixed, error
):
    create_topics, topics = AdminClient.create_topics, Topics().of(stream)

    def managed(admin, asked, **options):
        if not any(fixed & each.config.keys() for each in asked):
            return create_topics(admin, asked, **options)
        (refusal := Future()).set_exception(KafkaException(KafkaError(error, "It cannot be set.")))
        return {each.topic: refusal for each in asked}

    monkeypatch.setattr(AdminClient, "create_topics", managed)
    if "min.insync.replicas" in fixed:  # which the user has asked for here
        with pytest.raises(BrokerError, match=r"refused to create .* It cannot be set"):
            replace(cluster, replication=Replication(1, 1)).create_topics(topics, 1)
    cluster.create_topics(topics, 1)
    with cluster.admin() as admin:
        (configs,) = admin.describe_configs([ConfigResource("topic", topics.checkpoints)]).values()
        source = ConfigSource.DYNAMIC_TOPIC_CONFIG.value
        own = {key for key, each in configs.result().items() if each.source == source}
    assert own == {"cleanup.policy", "min.insync.replicas", "segment.bytes"} - fixed
