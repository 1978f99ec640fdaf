"""What a production cluster does, and a fresh broker does not: cleaning, transactions, quotas."""

import asyncio
import json
import random
import time
import zlib
from contextlib import closing
from dataclasses import replace

import pytest
from confluent_kafka import Consumer, Producer, TopicPartition
from confluent_kafka.admin import (
    AdminClient,
    AlterConfigOpType as Operation,
    ConfigEntry,
    ConfigResource,
    NewTopic,
)
from kafka import KafkaAdminClient
from kafka.partitioner.default import murmur2

from deftstream.streams.kafka import (
    Cluster,
    Messages,
    TransactionalProducer,
    durability_warnings,
    last_value,
    newest,
    publishing,
)
from deftstream.streams.kafka.wire.layout import CODEC, CODECS, CONTROL
from deftstream.streams.kafka.wire.parsing import _batches
from deftstream.streams.records import Packing, Replication
from tests import plain_client
from tests.chaos.workers import wait_for
from tests.rig import DAY, ORIGIN, at
from tests.support import edge


@pytest.fixture
def admin(cluster):
    return AdminClient({"bootstrap.servers": cluster.bootstrap})


@pytest.fixture
def headers_of(cluster, shared):
    """The headers of the batches in the broker's own files of a topic."""

    def read(topic):
        with shared("shared-kafka") as folder:
            logs = list(folder.glob(f"data/{topic}-*/*.log"))
        try:
            return [header for each in logs for header, _ in _batches(each.read_bytes())]
        except FileNotFoundError:  # which the cleaner has just replaced
            return read(topic)

    return read


def transactional(cluster, name):
    producer = Producer({"bootstrap.servers": cluster.bootstrap, "transactional.id": name})
    producer.init_transactions(30)
    return producer


def test_control_batches_that_the_cleaner_has_emptied_are_read_past(rig, admin, headers_of):
    eager = {"cleanup.policy": "compact", "segment.ms": "50", "delete.retention.ms": "0"}
    eager["min.cleanable.dirty.ratio"] = "0"
    admin.create_topics([NewTopic(topic := rig.topics.labels, 1, config=eager)])[topic].result()
    backoff = ConfigEntry("log.cleaner.backoff.ms", "100", incremental_operation=Operation.SET)
    resource = ConfigResource("broker", "1", incremental_configs=[backoff])
    admin.incremental_alter_configs([resource])[resource].result()
    label = json.dumps({"kind": "edge", "id": "1", "label": 1, "known_at": ORIGIN + 9})

    def send(producer):
        producer.begin_transaction()
        producer.produce(topic, label, b"key")
        producer.commit_transaction(30)
        time.sleep(0.1)
        return any(each.attributes & CONTROL and not each.records for each in headers_of(topic))

    # The marker that fences a producer is all that the partition has of its new epoch.
    (fenced := transactional(rig.cluster, f"{rig.stream}-fenced")).begin_transaction()
    fenced.produce(topic, label, b"key")
    fenced.flush(30)
    transactional(rig.cluster, f"{rig.stream}-fenced")
    later = transactional(rig.cluster, f"{rig.stream}-later")
    wait_for(lambda: send(later), "an empty control batch", 40)

    assert newest(rig.cluster, topic, 1_000)
    assert last_value(rig.cluster, topic, 0) == label.encode()
    rig.send(*at(1, 2), {"watermark": ORIGIN + DAY})
    assert rig.work().scores == 2
    assert rig.read("windows")[0]["labels"] >= 1


def test_a_partition_behind_an_open_transaction_is_not_idle(rig):
    rig.configure(partitions=2, length="10s")
    rig.send(*at(*range(0, 60, 2)), partition=0)
    upstream = transactional(rig.cluster, f"{rig.stream}-upstream")
    upstream.begin_transaction()
    for each in at(*range(1, 60, 2)):
        upstream.produce(rig.topics.edges, json.dumps(each), partition=1)
    upstream.flush(30)

    async def scenario(running):
        await rig.commits(running, lambda _: True)
        await asyncio.sleep(2)  # many times the idle timeout
        upstream.commit_transaction(30)
        await rig.commits(running, lambda last: (last.last_scored or 0) >= 5)

    totals = rig.work_during(scenario)
    assert (totals.scores, totals.late) == (60, 0)


def test_a_commit_that_a_quota_slows_down_goes_on(rig, monkeypatch, caplog):
    rig.send()
    options = rig.cluster.options | {"client_id": rig.stream}
    monkeypatch.setattr(Cluster, "options", options)
    monkeypatch.setattr(publishing, "_PATIENCE_S", 4)
    set_quota(rig.cluster, rig.stream, producer_byte_rate=100_000)
    values = [random.randbytes(1_000) for _ in range(2_100)]

    async def commit():
        producer = TransactionalProducer(rig.cluster, rig.stream, rig.topics.checkpoints, 0)
        await producer.take_over()
        parts = iter([[Messages(rig.topics.scores, values)]])
        await producer.commit(parts, {rig.topics.edges: {0: 0}}, b"done", Packing())
        await producer.close()

    asyncio.run(commit())
    assert "A quota holds sending back" in caplog.text
    read = plain_client.read_all(rig.cluster.bootstrap, rig.topics.scores, bytes)
    assert [value for _, value in read] == values


def set_quota(cluster, client, **quotas):
    from kafka.protocol.admin import AlterClientQuotasRequest as Request

    entry = Request.EntryData
    operations = [entry.OpData(key=k, value=float(v), remove=False) for k, v in quotas.items()]
    entity = [entry.EntityData(entity_type="client-id", entity_name=client)]
    request = Request(entries=[entry(entity=entity, ops=operations)], validate_only=False)
    with closing(KafkaAdminClient(bootstrap_servers=cluster.bootstrap)) as admin:

        async def send():
            return await admin._manager.send(request)

        assert admin._manager.run(send).entries[0].error_code == 0


def partitions_by_key(cluster, topic):
    consumer = Consumer({"bootstrap.servers": cluster.bootstrap, "group.id": "plain-client"})
    consumer.assign([TopicPartition(topic, n, 0) for n in range(4)])
    found = {}
    while len(found) < 40:
        found |= {each.key(): each.partition() for each in consumer.consume(100, 0.2)}
    consumer.close()
    return found


@pytest.mark.parametrize(
    ("settings", "hash_of", "codec"),
    [
        ({}, lambda key: murmur2(key) & 0x7FFFFFFF, "lz4"),
        ({"partitioner": "crc32", "compression": "gzip"}, zlib.crc32, "gzip"),
        ({"compression": "zstd"}, lambda key: murmur2(key) & 0x7FFFFFFF, "zstd"),
    ],
)
def test_outputs_are_packed_as_the_config_says(rig, headers_of, settings, hash_of, codec):
    rig.configure(partitions=4)
    rig.config = replace(rig.config, kafka=replace(rig.config.kafka, **settings))
    rig.send(*(edge(f"tx-{n}", ORIGIN + n) for n in range(40)), {"watermark": ORIGIN + DAY})
    assert rig.work().scores == 40
    found = partitions_by_key(rig.cluster, rig.topics.scores)
    assert found == {key: hash_of(key) % 4 for key in found}
    batches = [each for each in headers_of(rig.topics.scores) if not each.attributes & CONTROL]
    assert {CODECS[each.attributes & CODEC].name for each in batches} == {codec}


def test_topics_that_can_lose_records_are_warned_of(rig, admin, caplog):
    topic, own = rig.topics.checkpoints, rig.config.own_topics
    admin.create_topics([NewTopic(topic, 1)])[topic].result()
    rig.work()
    [warning] = durability_warnings(rig.cluster, own, topic)
    assert warning.startswith("cleanup.policy is delete") and topic in warning
    assert warning in caplog.text
    demanding = replace(rig.cluster, replication=Replication(3))
    assert "factor of 1, in place of 3" in durability_warnings(demanding, own, topic)[0]
