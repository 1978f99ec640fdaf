"""Restores a shard's memory, its open windows and its engine, from its last commit."""

import logging
from dataclasses import dataclass

from msgspec.structs import replace

from ...models.core.errors import ModelError
from ...streams.errors import ConfigError
from ...streams.windowing.decided import DecidedTopic
from ...streams.windowing.intake import Intake, Progress
from ..archive.archive import Archive
from ..archive.commit import Commit
from ..archive.reading import require_same_stream
from ..erasure.files import erase_pending
from ..migration.archive import read_checkpoint
from ..runtime.checkpointing import CheckpointedEngine
from ..runtime.codecs import intake_config, own_form_decoder_for
from ..runtime.pending_commit import Gap
from ..scoring.active_models import ActiveModels, ServedModel
from ..scoring.model import Model
from ..scoring.model_failure import ModelFailure
from .context import WorkerContext
from .model_switcher import ModelSwitcher, report_failure
from .refill import plan_refill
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
        place = f"The checkpoint in {topics.checkpoints}"
        checkpoint = read_checkpoint(saved_checkpoint, place, archive, config)
    commit = last_commit(
        checkpoint, archive, trust_archive=inputs.start is not None, from_backup=context.from_backup
    )
    if checkpoint and context.from_backup:
        require_same_stream(checkpoint, config)
    erase_pending(archive, config)
    # A new shard must not appear beside shards with other settings.
    others = (each.last() for each in archive.shards() if commit is None)
    if sibling := next(filter(None, others), None):
        require_same_stream(sibling, config)
    offsets, gaps = next_offsets(commit, inputs, partitions, topics.decided)
    progress = replace(commit.progress, offsets=offsets) if commit else Progress(offsets)
    if inputs.reread_topic:
        progress = replace(progress, times={})

    refill, earlier_closes = plan_refill(context, archive.shard, commit, checkpoint, inputs)
    own_form = own_form_decoder_for(config)
    decided = DecidedTopic(topics.decided, own_form, archive.shard if config.sharded else None)

    def resume_with(champion: Model | None) -> tuple[Intake, CheckpointedEngine]:
        intake = Intake(intake_config(config), progress, decided=decided)
        served = champion and ServedModel(champion)
        checkpointed = CheckpointedEngine(archive, config, served, inputs.ids)
        if commit:
            checkpointed.resume(commit, intake.windower)
        checkpointed.refill, intake.earlier_closes = refill, earlier_closes
        return intake, checkpointed

    active_models = context.active_models
    champion = active_models.champion
    if champion and champion.version in active_models.failures:
        champion = _previous_champion(active_models, commit, champion.version)
    try:
        intake, checkpointed = resume_with(champion)
    except ModelFailure as failure:
        if commit and commit.scoring and commit.scoring.model == failure.version:
            raise  # it is the model in service, so there is none to fall back on
        report_failure(context, failure, "champion")
        champion = _previous_champion(active_models, commit, failure.version)
        intake, checkpointed = resume_with(champion)
    active_models.in_service = champion or active_models.in_service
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


def _previous_champion(
    active_models: ActiveModels, commit: Commit | None, failed_version: str
) -> Model | None:
    """The model that made a shard's last commit. A shard with no such model follows the others."""
    if not (commit and commit.scoring):
        return active_models.unless_failed(active_models.in_service)
    version = commit.scoring.model
    for model in filter(None, (active_models.in_service, active_models.champion)):
        if model.version == version:
            return model
    cause = "No registry is being followed."
    if active_models.load:
        try:
            return active_models.load(version)
        except (ConfigError, ModelError) as error:
            cause = str(error)
    raise ModelError(
        f"{active_models.failures[failed_version]} Version {version}, which it was to replace, "
        f"cannot be served either. {cause} Choose another with `deftstream models promote`."
    )
