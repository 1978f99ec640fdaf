"""Sends and reads requests for retraining, on the topic `retrain`."""

import logging

import msgspec

from ..records.types import RetrainRequest
from .cluster import Cluster

log = logging.getLogger(__name__)

_decode = msgspec.json.Decoder(RetrainRequest).decode


def send_request(cluster: Cluster, topic: str, request: RetrainRequest) -> None:
    cluster.send(topic, msgspec.json.encode(request))


class RetrainRequestReader:
    """A consumer of retraining requests. It starts at `offsets`, or else at the earliest."""

    def __init__(self, cluster: Cluster, topic: str, offsets: dict[int, int]) -> None:
        self._cluster, self._topic, self._partitions = cluster, topic, cluster.partitions(topic)
        self._consumer = cluster.consumer(auto_offset_reset="earliest")
        self._consumer.assign(self._partitions)
        for tp in self._partitions:
            if tp.partition in offsets:
                self._consumer.seek(tp, offsets[tp.partition])
        with cluster.translating_errors():
            self._backlog = self._consumer.end_offsets(self._partitions)

    def take(self) -> tuple[list[RetrainRequest], dict[int, int]]:
        """Return the new requests, and the next offsets of the partitions that had any."""
        requests, offsets = [], {}
        with self._cluster.translating_errors():
            while (polled := self._consumer.poll(200)) or self._has_backlog():
                for record in (record for records in polled.values() for record in records):
                    offsets[record.partition] = record.offset + 1
                    try:
                        requests.append(_decode(record.value or b""))
                    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
                        log.warning(
                            "Ignored offset %d of %s: %s", record.offset, self._topic, error
                        )
                if len(requests) >= 10_000:
                    break
        return requests, offsets

    def close(self) -> None:
        self._consumer.close()

    def _has_backlog(self) -> bool:
        """Whether any record that existed when the reader was made is still unread."""
        position = self._consumer.position
        self._backlog = {p: end for p, end in self._backlog.items() if (position(p) or 0) < end}
        return bool(self._backlog)
