"""Restores a shard's memory, its open windows and its engine, from its last commit."""

import logging
from dataclasses import dataclass

from msgspec.structs import replace

from ...streams.windowing.intake import Intake, Progress
from ..archive.archive import Archive
from ..archive.commit import Commit
from ..archive.reading import require_same_stream
from ..runtime.checkpointing import CheckpointedEngine
from ..runtime.codecs import intake_config
from ..runtime.pending_commit import Gap
from ..scoring.active_models import ServedModel
from ..scoring.model import Model
from .context import WorkerContext
from .model_switcher import ModelSwitcher
from .resume_point import InputTopics, last_commit, next_offsets

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class RestoredShard:
    """A shard's memory as it stood at its last commit.

    Attributes:
        gaps: Input that was lost since that commit, which the worker's `--from` has accepted.
        checkpoint_is_stale: Whether Kafka's checkpoint says otherwise than where reading goes on.
    """

    intake: Intake
    checkpointed: CheckpointedEngine
    switcher: ModelSwitcher
    gaps: list[Gap]
    checkpoint_is_stale: bool


def restore_shard(
    context: WorkerContext,
    archive: Archive,
    saved_checkpoint: bytes | None,
    inputs: InputTopics,
    partitions: dict[str, list[int]],
) -> RestoredShard:
    """Load a shard from the archive. The shard must have been fenced.

    Args:
        archive: The shard's part of the archive.
        saved_checkpoint: The shard's last checkpoint in Kafka, if any.
        partitions: The partitions that the shard reads, by topic.
    """
    config = context.config
    topics = config.topic_names
    checkpoint = None
    if saved_checkpoint:
        checkpoint = Commit.decode(saved_checkpoint, f"The checkpoint in {topics.checkpoints}")
    commit = last_commit(checkpoint, archive, trust_archive=inputs.start is not None)
    if commit is None:  # a new shard must not appear beside shards with other settings
        for other in filter(None, (each.last() for each in archive.shards()[:1])):
            require_same_stream(other, config)
    offsets, gaps = next_offsets(commit, inputs, partitions)
    progress = replace(commit.progress, offsets=offsets) if commit else Progress(offsets)
    if inputs.reread_topic:
        progress = replace(progress, times={})

    def resume_with(champion: Model | None) -> tuple[Intake, CheckpointedEngine]:
        intake = Intake(intake_config(config), progress)
        served = champion and ServedModel(champion)
        checkpointed = CheckpointedEngine(archive, config, served, inputs.ids)
        if commit:
            checkpointed.resume(commit, intake.windower)
        return intake, checkpointed

    champion = context.active_models.champion
    intake, checkpointed = resume_with(champion)
    switcher = ModelSwitcher(context, checkpointed)
    switcher.start_challenger()

    shard = f"shard {archive.shard} of {topics.edges}"
    since = f"commit {commit.sequence}" if commit else "the start"
    if champion:
        log.info("Scoring %s with model %s, from %s", shard, champion.version, since)
    else:
        log.warning("Collecting %s from %s, to be scored once there is a champion", shard, since)
    is_stale = (
        commit is None
        or commit != checkpoint
        or offsets != commit.progress.offsets
        or inputs.ids != commit.topic_ids
    )
    return RestoredShard(intake, checkpointed, switcher, gaps, checkpoint_is_stale=is_stale)
