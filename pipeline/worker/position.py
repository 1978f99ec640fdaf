"""Decides where a shard goes on from, given what Kafka and the archive each remember."""

import logging
import math
from dataclasses import dataclass

from ...streams.errors import BrokerError, StorageError
from ...streams.kafka.cluster import Cluster
from ...streams.kafka.reading import offsets_at
from ...streams.records.topics import Topics
from ...streams.windowing.polls import Offsets
from ..archive.archive import Archive
from ..archive.commit import Commit
from ..runtime.pending_commit import Gap

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Start:
    """The worker's `--from`: −∞ for the earliest record, +∞ for the latest, or a timestamp."""

    time_ms: float
    reread: bool = False  # edges, even though there are offsets to go on from


@dataclass(frozen=True, slots=True)
class Inputs:
    """The input topics as they stand, and where the worker's `--from`, if any, falls in them."""

    ids: dict[str, str]
    earliest: Offsets
    latest: Offsets
    start: Offsets | None
    reread: str | None  # a topic

    @classmethod
    def find(cls, cluster: Cluster, topics: Topics, start: Start | None) -> "Inputs":
        names = list(topics.inputs.values())
        return cls(
            cluster.topic_ids(*names),
            earliest=offsets_at(cluster, names, -math.inf),
            latest=offsets_at(cluster, names, math.inf),
            start=start and offsets_at(cluster, names, start.time_ms),
            reread=topics.edges if start and start.reread else None,
        )


def last_commit(
    checkpoint: Commit | None, archive: Archive, *, trust_archive: bool
) -> Commit | None:
    """The commit to go on from: the checkpoint, or what a backfill has left."""
    if checkpoint is not None:
        _finish(checkpoint, archive)
        if archive.commit(checkpoint.sequence + 1) is None:
            return checkpoint
    commit = archive.last()
    if commit and commit.progress.offsets and not trust_archive:
        raise StorageError(
            f"The archive at {archive} is ahead of the checkpoint in Kafka: this is another "
            "cluster, its topics were deleted, or it has lost a commit. To go on from the "
            "archive's state, run `worker --from earliest` once. To start afresh, move the archive "
            "away."
        )
    if commit and commit.in_backfill:
        raise StorageError(
            f"The archive at {archive} holds an unfinished backfill. Wait for it, or run it again."
        )
    return commit


def next_offsets(
    commit: Commit | None, inputs: Inputs, partitions: dict[str, list[int]]
) -> tuple[Offsets, list[Gap]]:
    """Where to read `partitions` from. `--from` counts only where no offset can be used."""
    start, gaps = inputs.start or inputs.earliest, []
    offsets = {topic: {p: start[topic][p] for p in each} for topic, each in partitions.items()}
    for topic in partitions:
        if commit is None or topic not in commit.progress.offsets:
            continue
        if commit.topic_ids.get(topic) != inputs.ids[topic]:
            detail = f"{topic} is not the topic that was being read: it has been made anew."
            gaps.append(Gap(topic, detail))
            continue
        for partition in partitions[topic]:
            first, end = inputs.earliest[topic][partition], inputs.latest[topic][partition]
            # A partition that was added to a known topic is read whole.
            offset = commit.progress.offsets[topic].get(partition, 0)
            if first <= offset <= end:
                again = offsets[topic][partition] if topic == inputs.reread else offset
                offsets[topic][partition] = min(offset, again)
            else:
                detail = (
                    f"{topic}, partition {partition}: the next offset to read is {offset}, but "
                    f"Kafka holds only {first} to {end}. Retention, or somebody, deleted records."
                )
                gaps.append(Gap(topic, detail))
    if gaps and inputs.start is None:
        raise BrokerError(
            f"{gaps[0].detail} To go on all the same, run `worker --from earliest` once."
        )
    if commit and commit.progress.offsets and inputs.start and not (gaps or inputs.reread):
        log.info("Going on from the last commit. --from does not go back without --reread")
    return offsets, gaps


def _finish(checkpoint: Commit, archive: Archive) -> None:
    """Do step 3 of the last commit, in case its worker died first."""
    published = archive.commit(checkpoint.sequence)
    if published is None:
        follows = checkpoint.sequence == 0 or archive.commit(checkpoint.sequence - 1) is not None
        files = [*checkpoint.tables.values(), *checkpoint.working_files]
        belongs = follows and all(map(archive.store.exists, files))
    else:
        belongs = published == checkpoint
    if not belongs:
        raise StorageError(
            f"The archive at {archive} lacks commit {checkpoint.sequence}, which the checkpoint "
            "names. Point storage.archive at the stream's own archive, or start a new stream "
            "under another stream.name."
        )
    archive.publish(checkpoint)
