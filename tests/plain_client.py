"""librdkafka, as a client that knows nothing of deftstream."""

import json
import time

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, Producer, TopicPartition


def read_all(bootstrap, topic, parse=json.loads):
    """Every committed record of a topic, as (key, parsed value)."""
    consumer = Consumer(
        {
            "bootstrap.servers": bootstrap,
            "group.id": "plain-client",
            "enable.auto.commit": False,
            "enable.partition.eof": True,
            "fetch.wait.max.ms": 20,
            "isolation.level": "read_committed",
        }
    )
    unfinished = set(consumer.list_topics(topic, timeout=10).topics[topic].partitions)
    consumer.assign([TopicPartition(topic, n, OFFSET_BEGINNING) for n in unfinished])
    records, deadline = [], time.monotonic() + 120
    while unfinished:
        assert time.monotonic() < deadline, f"{topic} was not read to its end"
        for message in consumer.consume(10_000, timeout=0.05):
            if message.error():
                assert message.error().code() == KafkaError._PARTITION_EOF, message.error()
                unfinished.discard(message.partition())
            else:
                records.append((message.key(), parse(message.value())))
    consumer.close()
    return records


def values(bootstrap, topic):
    return [value for _, value in read_all(bootstrap, topic)]


def send(bootstrap, topic, records, partition=0, codec="none"):
    producer = Producer({"bootstrap.servers": bootstrap, "compression.codec": codec})
    for record in records:
        value = json.dumps(record) if isinstance(record, dict) else record
        producer.produce(topic, value, partition=partition)
    assert producer.flush(30) == 0
