"""What the guarantees assume of the Kafka that we pin."""

import pytest
from confluent_kafka import Producer

from deftstream.streams.kafka import Cluster
from deftstream.streams.local_kafka import LocalBroker
from deftstream.streams.records import Topics
from tests import plain_client
from tests.chaos.workers import wait_for

PARTITIONS = 20


@pytest.mark.long
def test_a_commit_survives_a_kill_straight_after_it(kafka_jars, tmp_path, request):
    """Kafka acknowledges a commit before it has marked the partitions. 4.3.2 may then skip them."""
    broker, kills = LocalBroker(tmp_path), 5
    request.addfinalizer(broker.stop)
    for n in range(kills):
        bootstrap, topics = broker.start(), Topics().of(f"kill-{n}")
        Cluster(bootstrap).create_topics(topics, PARTITIONS)
        settings = {"bootstrap.servers": bootstrap, "transactional.id": str(n), "log_level": 0}
        producer, process = Producer(settings), broker._process()
        producer.init_transactions(60)
        producer.begin_transaction()
        for partition in range(PARTITIONS):
            producer.produce(topics.scores, b"{}", partition=partition)
        producer.commit_transaction(60)
        process.kill()
        process.wait()
    bootstrap = broker.start()
    wait_for(
        lambda: all(
            len(plain_client.values(bootstrap, f"kill-{n}.scores")) == PARTITIONS
            for n in range(kills)
        ),
        "every commit to be readable",
        timeout_s=30,
    )
