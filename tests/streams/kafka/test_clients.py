import asyncio
import math
from contextlib import closing
from dataclasses import astuple
from datetime import UTC, datetime
from itertools import islice

import pytest
from kafka import KafkaAdminClient

from deftstream.streams import (
    BrokerError,
    DeftstreamError,
    Edge,
    Label,
    Node,
    Producer,
    Score,
    ScoreConsumer,
)
from deftstream.streams.ingest.serde import encode
from deftstream.streams.kafka import (
    BatchProducer,
    Messages,
    declare_sharding,
    last_value,
    offsets_at,
)
from deftstream.streams.kafka.control import is_sharded
from tests import plain_client

NOON = datetime(2024, 1, 1, 12, tzinfo=UTC)


def score(id):
    return Score("edge", id, NOON, 0, 0, 0.5, False, False, False, "1", "a", "b")


def test_producer_writes_the_documented_json(cluster, stream, topics):
    with Producer(cluster.bootstrap, stream=stream) as producer:
        producer.send(Edge("1", "a", "b", NOON, amount=2.5))
        producer.send(Node("a", 7, [1.5]))
        producer.send(Label("edge", "1", None, 8))
        producer.watermark(9, hold=True)
    edges, nodes, labels = (
        plain_client.read_all(cluster.bootstrap, t) for t in topics.inputs.values()
    )
    sent = {"id": "1", "src": "a", "dst": "b", "time": "2024-01-01T12:00:00Z", "amount": 2.5}
    assert sorted(edges, key=str) == [*[(None, {"watermark": 9, "hold": True})] * 2, (b"1", sent)]
    assert nodes == [(b"a", {"id": "a", "time": 7, "features": [1.5]})]
    assert labels == [(b"1", {"kind": "edge", "id": "1", "label": None, "known_at": 8})]


def ends(cluster, topics):
    return offsets_at(cluster, [topics.edges], math.inf)[topics.edges]


def test_sharded_stream_refuses_edges_and_watermarks_that_name_no_shard(cluster, stream, topics):
    declare_sharding(cluster, topics.checkpoints, sharded=True)
    with Producer(cluster.bootstrap, stream=stream) as producer:
        with pytest.raises(DeftstreamError, match=r"is sharded.*Give shard=0 to 1"):
            producer.send(Edge("1", "a", "b", NOON))
        with pytest.raises(DeftstreamError, match="is sharded"):
            producer.watermark(NOON)
        with pytest.raises(DeftstreamError, match="no shard 2"):
            producer.send(Edge("1", "a", "b", NOON), shard=2)
        producer.send(Label("edge", "1", 1, NOON))
    assert ends(cluster, topics) == {0: 0, 1: 0}
    assert len(plain_client.values(cluster.bootstrap, topics.labels)) == 1


def test_edges_and_watermarks_go_to_their_shard_alone(cluster, stream, topics):
    declare_sharding(cluster, topics.checkpoints, sharded=True)
    with Producer(cluster.bootstrap, stream=stream, shard=1) as producer:
        for n in range(20):
            producer.send(Edge(str(n), "a", "b", NOON))
        producer.watermark(NOON)
        producer.send(Edge("other", "a", "b", NOON), shard=0)
        producer.watermark(NOON, shard=0)
    assert ends(cluster, topics) == {0: 2, 1: 21}


def test_sharding_follows_the_config_until_there_is_a_checkpoint(cluster, topics):
    cluster.widen(topics.checkpoints, 3)  # as an administrator may have created it
    assert not is_sharded(cluster, topics.checkpoints)
    for sharded in (True, False):
        declare_sharding(cluster, topics.checkpoints, sharded=sharded)
        assert is_sharded(cluster, topics.checkpoints) == sharded
    assert last_value(cluster, topics.checkpoints, 1) is None
    cluster.send(topics.checkpoints, b"{}", key=b"1", partition=1)
    declare_sharding(cluster, topics.checkpoints, sharded=False)
    assert is_sharded(cluster, topics.checkpoints)


def test_record_that_the_broker_cannot_take_is_an_error(cluster, stream, topics):
    with pytest.raises(BrokerError), Producer(cluster.bootstrap, stream=stream) as producer:
        producer.send(Edge("1", "a", "b", 0, features={"note": "x" * 2_000_000}))


@pytest.mark.parametrize("fields", [{"amount": float("nan")}, {"features": {"fee": float("inf")}}])
def test_number_that_json_cannot_hold_is_refused(cluster, stream, topics, fields):
    with (
        Producer(cluster.bootstrap, stream=stream) as producer,
        pytest.raises(ValueError, match="NaN"),
    ):
        producer.send(Edge("1", "a", "b", 0, **fields))


def test_missing_topic_is_named(cluster):
    with pytest.raises(BrokerError, match=r"no topic misspelt\.scores"):
        ScoreConsumer(cluster.bootstrap, stream="misspelt")


def test_consumer_sees_committed_scores_only(cluster, stream, topics):
    async def write():
        async with BatchProducer(cluster, stream) as producer:
            for id, end in (
                ("aborted", producer.client.abort_transaction),
                ("kept", producer.client.commit_transaction),
            ):
                await producer.client.begin_transaction()
                await producer.publish([Messages(topics.scores, [encode(score(id))])])
                await end()

    asyncio.run(write())
    # The broker writes a transaction's markers after it has answered, so wait for the record.
    with ScoreConsumer(cluster.bootstrap, stream=stream) as consumer:
        assert next(iter(consumer)) == score("kept")


def test_group_resumes_and_repeats_a_batch_that_it_did_not_finish(cluster, stream, topics):
    def read(limit=None):
        with ScoreConsumer(
            cluster.bootstrap, stream=stream, group=f"{stream}-reader", follow=False
        ) as consumer:
            return [each.id for each in islice(consumer, limit)]

    plain_client.send(cluster.bootstrap, topics.scores, [encode(score(id)) for id in "abc"])
    assert read(limit=1) == ["a"]
    assert read() == ["a", "b", "c"]
    plain_client.send(cluster.bootstrap, topics.scores, [encode(score("d"))])
    assert read() == ["d"]


def test_a_consumer_is_kept_out_of_the_workers_group(cluster, stream):
    with pytest.raises(DeftstreamError, match="is the worker's"):
        ScoreConsumer(cluster.bootstrap, stream=stream, group=stream)


def test_a_closed_producer_refuses_records(cluster, stream, topics):
    (producer := Producer(cluster.bootstrap, stream=stream)).close()
    with pytest.raises(BrokerError, match="has been closed"):
        producer.send(Edge("1", "a", "b", NOON))


def test_a_topics_id_has_the_form_that_released_commits_store(cluster, topics):
    with closing(KafkaAdminClient(bootstrap_servers=cluster.bootstrap)) as admin:
        described = admin.describe_topics(list(astuple(topics)))
    assert cluster.topic_ids(*astuple(topics)) == {t["name"]: str(t["topic_id"]) for t in described}
