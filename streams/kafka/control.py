"""The control records between processes: the marker of sharding, and requests to retrain."""

import logging
from contextlib import closing

import msgspec

from ..errors import BrokerError
from ..records import RetrainRequest
from .cluster import Cluster, NotAuthorized, TopicPartition
from .topic_reader import TopicReader, last_record

log = logging.getLogger(__name__)

# How a producer, which cannot see the home's config, learns that a stream is sharded. Shard `n`
# commits its checkpoints to partition `n` of the topic `checkpoints`, so only a sharded stream
# writes to partition 1. Before there is a checkpoint, `declare_sharding` leaves a marker there. The
# marker has no value, so readers of checkpoints pass over it.

_PARTITION = 1
_SHARDED, _NOT_SHARDED = b"sharding=partition", b"sharding=none"


def is_sharded(cluster: Cluster, checkpoints: str) -> bool:
    """Whether each edge partition is a graph of its own, as far as this client may know.

    It is false for a client that the ACLs do not allow to describe the topic `checkpoints`.
    """
    return _last_key(cluster, checkpoints) not in (None, _NOT_SHARDED)


def declare_sharding(cluster: Cluster, checkpoints: str, *, sharded: bool) -> None:
    """Record the config's `window.sharding` for producers. It never overrules a checkpoint."""
    try:
        last = _last_key(cluster, checkpoints)
        if sharded and last in (None, _NOT_SHARDED):
            cluster.widen(checkpoints, _PARTITION + 1)
            cluster.send(checkpoints, None, _SHARDED, _PARTITION)
        elif not sharded and last == _SHARDED:
            cluster.send(checkpoints, None, _NOT_SHARDED, _PARTITION)
    except BrokerError as error:  # another broker may not know the partition yet
        log.warning("Producers cannot be told how the stream is sharded: %s", error)


def _last_key(cluster: Cluster, checkpoints: str) -> bytes | None:
    """The key of the partition's last record: None if it has none, and empty if that is secret."""
    has_records = False
    try:
        if cluster.count_partitions(checkpoints).get(checkpoints, 0) <= _PARTITION:
            return None
        partition = TopicPartition(checkpoints, _PARTITION)
        with closing(TopicReader(cluster, [checkpoints])) as reader:
            has_records = reader.ends.get(partition, 0) > 0
            return last_record(reader, partition, tombstones=True)[0] if has_records else None
    except NotAuthorized:
        return b"" if has_records else None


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
