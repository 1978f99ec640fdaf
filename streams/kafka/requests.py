"""The topic `retrain`."""

import logging

import msgspec

from ..records.types import RetrainRequest
from .cluster import Cluster

log = logging.getLogger(__name__)

_decode = msgspec.json.Decoder(RetrainRequest).decode


def send_request(cluster: Cluster, topic: str, request: RetrainRequest) -> None:
    cluster.send(topic, msgspec.json.encode(request))


class RetrainRequestReader:
    """Reads on from `offsets`, and from the start of partitions that have none."""

    def __init__(self, cluster: Cluster, topic: str, offsets: dict[int, int]) -> None:
        self._cluster, self._topic, self._partitions = cluster, topic, cluster.partitions(topic)
        self._consumer = cluster.consumer(auto_offset_reset="earliest")
        self._consumer.assign(self._partitions)
        for place in self._partitions:
            if place.partition in offsets:
                self._consumer.seek(place, offsets[place.partition])
        with cluster.explaining():
            self._backlog = self._consumer.end_offsets(self._partitions)

    def take(self) -> tuple[list[RetrainRequest], dict[int, int]]:
        """Those that have come, and the next offsets of the partitions that had any."""
        requests, offsets = [], {}
        with self._cluster.explaining():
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
        """Whether some of what was there at the start is yet to be read."""
        position = self._consumer.position
        self._backlog = {p: end for p, end in self._backlog.items() if (position(p) or 0) < end}
        return bool(self._backlog)
