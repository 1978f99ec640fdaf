"""The producer of `serve`, which waits for each batch of records."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from confluent_kafka import KafkaError, KafkaException

from ..errors import BrokerError
from ..records.topics import Packing
from .cluster import MAX_REQUEST_BYTES, Cluster, too_large

_SEND_TIMEOUT_MS = 10_000
_TOO_LARGE = (KafkaError.MSG_SIZE_TOO_LARGE, KafkaError.RECORD_LIST_TOO_LARGE)
_PARTITIONERS = {"murmur2": "murmur2_random", "crc32": "consistent_random"}


class Record(NamedTuple):
    """A record to send. With the partition −1, its key chooses one."""

    topic: str
    value: bytes
    key: bytes
    partition: int = -1


class NativeProducer:
    """Sends batches of records that all carry one header. After an error, make a new one."""

    def __init__(self, cluster: Cluster, header: tuple[str, bytes], packing: Packing) -> None:
        self._cluster, self._headers, self._failures = cluster, [header], []
        self._options = {
            "compression.type": packing.compression,
            "partitioner": _PARTITIONERS[packing.partitioner],
            "batch.size": MAX_REQUEST_BYTES,
            "linger.ms": 1_000,  # `send` flushes
            "message.timeout.ms": _SEND_TIMEOUT_MS,
            "delivery.report.only.error": True,
            "on_delivery": lambda _, message: self._failures.append(message),
        }
        self._producer = self._cluster.producer(self._options)

    def send(self, records: Iterable[Record]) -> None:
        """Send records, and wait until the brokers have them all."""
        with self._cluster.translating_errors():
            for topic, value, key, partition in records:
                self._producer.produce(topic, value, key, partition, headers=self._headers)
            self._producer.flush()
            failed, self._failures = self._failures, []
            for each in failed:
                if each.error().code() not in _TOO_LARGE:
                    raise KafkaException(each.error())
        if failed:
            self._send_in_smaller_batches(failed)

    def _send_in_smaller_batches(self, refused: list[Any]) -> None:
        """Send again what a topic's `max.message.bytes` refused, as librdkafka splits no batch.

        Records that it did take stay ahead of these. The smaller size holds for later sends.
        """
        if self._options["batch.size"] == 1:
            raise BrokerError(f"{too_large(refused[0].topic(), len(refused[0]))}.")
        self._options["batch.size"] = max(1, self._options["batch.size"] // 4)
        self._producer = self._cluster.producer(self._options)
        self.send(Record(m.topic(), m.value(), m.key(), m.partition()) for m in refused)
