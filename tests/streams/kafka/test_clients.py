import asyncio
from datetime import UTC, datetime
from itertools import islice

import pytest

from deftstream.streams import BrokerError, Edge, Label, Node, Producer, Score, ScoreConsumer
from deftstream.streams.kafka.publishing import Messages, new_producer, publish
from deftstream.streams.serde.encoding import encode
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
        async with new_producer(cluster, stream) as producer:
            for id, end in (
                ("aborted", producer.abort_transaction),
                ("kept", producer.commit_transaction),
            ):
                await producer.begin_transaction()
                await publish(producer, [Messages(topics.scores, [encode(score(id))])])
                await end()

    asyncio.run(write())
    # The broker writes a transaction's markers after it has answered, so wait for the record.
    with ScoreConsumer(cluster.bootstrap, stream=stream) as consumer:
        assert next(iter(consumer)) == score("kept")


def test_group_resumes_and_repeats_a_batch_that_it_did_not_finish(cluster, stream, topics):
    def read(limit=None):
        with ScoreConsumer(
            cluster.bootstrap, stream=stream, group=stream, follow=False
        ) as consumer:
            return [each.id for each in islice(consumer, limit)]

    plain_client.send(cluster.bootstrap, topics.scores, [encode(score(id)) for id in "abc"])
    assert read(limit=1) == ["a"]
    assert read() == ["a", "b", "c"]
    plain_client.send(cluster.bootstrap, topics.scores, [encode(score("d"))])
    assert read() == ["d"]
