"""Decides where a worker goes on from, given what Kafka and the archive each remember."""

import logging
import math
from dataclasses import dataclass

from ...streams.errors import BrokerError, StorageError
from ...streams.kafka.cluster import Cluster
from ...streams.kafka.reading import offsets_at
from ...streams.windows.intake import Offsets
from ..archive.archive import Archive
from ..archive.commit import Commit

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Position:
    """The commit to go on from, if there has been one, and the offsets to read next."""

    commit: Commit | None
    offsets: Offsets
    topic_ids: dict[str, str]


def find_position(
    checkpoint: Commit | None,
    archive: Archive,
    cluster: Cluster,
    topics: list[str],
    start_ms: float | None,
) -> Position:
    """`start_ms` is the worker's `--from`, which counts only where no offset can be used."""
    commit = checkpoint
    if checkpoint is not None:
        _finish(checkpoint, archive)
    if archive.commit(checkpoint.sequence + 1 if checkpoint else 0) is not None:
        commit = archive.commit(archive.length() - 1)
        if commit and commit.progress.offsets and start_ms is None:
            raise StorageError(
                f"The archive at {archive} is ahead of the checkpoint at {cluster.bootstrap}: "
                "this is another cluster, or its topics were deleted. To go on from the archive's "
                "state, run `worker --from earliest` once. To start afresh, move the archive away."
            )

    def accept(gap: str) -> None:
        if start_ms is None:
            raise BrokerError(f"{gap} To go on all the same, run `worker --from earliest` once.")
        log.warning("%s Going on all the same, as --from allows.", gap)

    ids = cluster.topic_ids(*topics)
    earliest, latest = (offsets_at(cluster, topics, bound) for bound in (-math.inf, math.inf))
    offsets = earliest if start_ms is None else offsets_at(cluster, topics, start_ms)
    for topic in topics:
        if commit is None or topic not in commit.progress.offsets:
            continue
        if commit.topic_ids.get(topic) != ids[topic]:
            accept(f"{topic} is not the topic that was being read: it has been made anew.")
            continue
        for partition, first in earliest[topic].items():
            # A partition that was added to a known topic is read whole.
            offset, end = (
                commit.progress.offsets[topic].get(partition, first),
                latest[topic][partition],
            )
            if first <= offset <= end:
                offsets[topic][partition] = offset
            else:
                accept(
                    f"{topic}, partition {partition}: the next offset to read is {offset}, but "
                    f"Kafka holds only {first} to {end}. Retention, or somebody, deleted records."
                )
    return Position(commit, offsets, ids)


def _finish(checkpoint: Commit, archive: Archive) -> None:
    """Do step 3 of the last commit, in case its worker died first."""
    published = archive.commit(checkpoint.sequence)
    if published is None:
        follows = checkpoint.sequence == 0 or archive.commit(checkpoint.sequence - 1) is not None
        belongs = follows and all(
            map(archive.exists, [*checkpoint.tables.values(), *checkpoint.working_files])
        )
    else:
        belongs = published.encode() == checkpoint.encode()
    if not belongs:
        raise StorageError(
            f"The archive at {archive} lacks commit {checkpoint.sequence}, which the checkpoint "
            "names. Point storage.archive at the stream's own archive, or start a new stream "
            "under another stream.name."
        )
    archive.publish(checkpoint)
