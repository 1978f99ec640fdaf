"""How a producer, which cannot see the home's config, learns that a stream is sharded.

Shard `n` commits its checkpoints to partition `n` of the topic `checkpoints`, so only a sharded
stream writes to partition 1. Before there is a checkpoint, `declare_sharding` leaves a marker
there. The marker has no value, so readers of checkpoints pass over it.
"""

import logging
from contextlib import closing

from ..errors import BrokerError
from .cluster import Cluster, NotAuthorized, TopicPartition
from .reading import TopicReader, last_record

log = logging.getLogger(__name__)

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
