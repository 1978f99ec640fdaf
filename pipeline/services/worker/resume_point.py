"""The commit and the offsets from which a shard resumes, given what Kafka and the archive hold."""

import logging
import math
from dataclasses import dataclass

from ....streams.errors import BrokerError, StorageError
from ....streams.kafka import offsets_at
from ....streams.records import Offsets
from ...archive import Archive, Commit
from ...checkpoints import Gap
from .process import WorkerContext

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class StartPosition:
    """The worker's `--from` and `--reread`.

    Attributes:
        time_ms: A Kafka timestamp, or −∞ for the earliest record, or +∞ for the latest.
        reread: Whether edges are read from there even though there are committed offsets.
    """

    time_ms: float
    reread: bool = False


@dataclass(frozen=True, slots=True)
class InputTopics:
    """The input topics as they stand at a recovery.

    Attributes:
        ids: Kafka's id of each topic, which changes if the topic is deleted and created again.
        earliest: The first offset that Kafka still holds, for each partition.
        latest: The end offset of each partition.
        start: The offsets that `--from` names, if it was given.
        reread_topic: The topic that `--reread` applies to, if it was given.
    """

    ids: dict[str, str]
    earliest: Offsets
    latest: Offsets
    start: Offsets | None
    reread_topic: str | None

    @classmethod
    def find(cls, context: WorkerContext, start: StartPosition | None) -> "InputTopics":
        """Ask the broker."""
        cluster, names = context.cluster, context.input_topics
        return cls(
            cluster.topic_ids(*names),
            earliest=offsets_at(cluster, names, -math.inf),
            latest=offsets_at(cluster, names, math.inf),
            start=start and offsets_at(cluster, names, start.time_ms),
            reread_topic=context.config.topic_names.edges if start and start.reread else None,
        )


def last_commit(
    checkpoint: Commit | None, archive: Archive, *, trust_archive: bool, from_backup: bool
) -> Commit | None:
    """Find the commit to resume from: the checkpoint, or the last of a backfill or a rebuild.

    Args:
        trust_archive: Whether to accept an archive that is ahead of the checkpoint.
        from_backup: Whether to accept that, and one that is behind it too.
    """
    commit = archive.last()
    if commit and commit.rebuilt and commit.ends_rebuild:
        if checkpoint is None or checkpoint.id == commit.rebuilt.source:
            return commit
        if checkpoint.rebuilt != commit.rebuilt:
            raise StorageError(
                f"The archive at {archive} was rebuilt from a stream of the same name, whose "
                "worker has gone on since. Stop that worker and run `rebuild` again, or give this "
                "stream another stream.name."
            )
    if checkpoint is not None and not (commit and commit.rebuilt and commit.in_backfill):
        if _belongs(checkpoint, archive):
            if archive.commit(checkpoint.sequence + 1) is None:
                archive.publish(checkpoint)  # in case its worker died before doing so
                return checkpoint
        elif not from_backup:
            raise StorageError(
                f"The archive at {archive} lacks commit {checkpoint.sequence}, which the "
                "checkpoint names. Point storage.archive at the stream's own archive or, if it "
                "has been restored from a backup, run `worker --from-backup` once."
            )
    if commit and commit.progress.offsets and not (trust_archive or from_backup):
        raise StorageError(
            f"The archive at {archive} is ahead of the checkpoint in Kafka: this is another "
            "cluster, its topics were deleted, or it has lost a commit. To go on from the "
            "archive's state, run `worker --from earliest` once. To start afresh, move the archive "
            "away."
        )
    if commit and commit.in_backfill:
        raise StorageError(
            f"The archive at {archive} holds an unfinished backfill or rebuild. Wait for it, or "
            "run it again."
        )
    return commit


def next_offsets(
    commit: Commit | None, inputs: InputTopics, partitions: dict[str, list[int]], decided: str
) -> tuple[Offsets, list[Gap]]:
    """Find the offsets from which to read `partitions`, and any input that has been lost.

    `--from` applies only where no committed offset can be used. Without it, lost input is an error.
    It never applies to the topic `decided`, whose payments may be nowhere else.
    """
    if commit and decided in commit.progress.offsets.keys() - partitions and not inputs.start:
        raise BrokerError(
            f"The stream has been reading {decided}, which is gone or refused. Restore it or its "
            "ACL. To go on without it, run `worker --from earliest` once."
        )
    start = {
        topic: (inputs.earliest if topic == decided else inputs.start or inputs.earliest)[topic]
        for topic in partitions
    }
    gaps = []
    offsets = {topic: {p: start[topic][p] for p in each} for topic, each in partitions.items()}
    for topic in partitions:
        if commit is None or topic not in commit.progress.offsets:
            continue
        if commit.topic_ids.get(topic) != inputs.ids[topic]:
            detail = f"{topic} is not the topic that was being read: it has been made anew."
            gaps.append(Gap(topic, detail))
            continue
        for partition in partitions[topic]:
            first = inputs.earliest[topic][partition]
            end = inputs.latest[topic][partition]
            # A partition that was added to a known topic is read whole.
            offset = commit.progress.offsets[topic].get(partition, 0)
            if first <= offset <= end:
                reread_from = offsets[topic][partition] if topic == inputs.reread_topic else offset
                offsets[topic][partition] = min(offset, reread_from)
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
    if commit and commit.progress.offsets and inputs.start and not (gaps or inputs.reread_topic):
        log.info("Going on from the last commit. --from does not go back without --reread")
    return offsets, gaps


def _belongs(checkpoint: Commit, archive: Archive) -> bool:
    """Whether the archive has the checkpoint's commit, or all of it but its manifest."""
    if published := archive.commit(checkpoint.sequence):
        return published == checkpoint
    follows = checkpoint.sequence == 0 or archive.commit(checkpoint.sequence - 1) is not None
    files = [*checkpoint.tables.values(), *checkpoint.working_files]
    return follows and all(map(archive.store.exists, files))
