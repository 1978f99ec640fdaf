"""Sends and reads requests for retraining, on the topic `retrain`."""

import logging

import msgspec

from ..records.types import RetrainRequest
from .cluster import Cluster
from .reading import TopicReader

log = logging.getLogger(__name__)

_decode = msgspec.json.Decoder(RetrainRequest).decode


def send_request(cluster: Cluster, topic: str, request: RetrainRequest) -> None:
    cluster.send(topic, msgspec.json.encode(request))


class RetrainRequestReader:
    """A consumer of retraining requests. It starts at `offsets`, or else at the earliest."""

    def __init__(self, cluster: Cluster, topic: str, offsets: dict[int, int]) -> None:
        self._reader = reader = TopicReader(cluster, [topic])
        reader.seek({tp: offsets.get(tp.partition, 0) for tp in reader.partitions})

    def take(self) -> tuple[list[RetrainRequest], dict[int, int]]:
        """Return the new requests, and the next offsets of the partitions that had any.

        The first call waits for those that existed when the reader was made.
        """
        requests, offsets = [], {}
        for batches in self._reader.fetches(follow=True):
            for batch in batches:
                offsets[batch.partition] = batch.offsets[-1] + 1
                for offset, value in zip(batch.offsets, batch.values, strict=True):
                    try:
                        requests.append(_decode(value or b""))
                    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
                        log.warning("Ignored offset %d of %s: %s", offset, batch.topic, error)
            if len(requests) >= 10_000 or (not batches and self._reader.has_reached_ends()):
                break
        return requests, offsets

    def close(self) -> None:
        self._reader.close()
