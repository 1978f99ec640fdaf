"""Restores a shard from its last commit, and refills an archive that is behind Kafka."""

import logging
from contextlib import suppress
from dataclasses import dataclass

import msgspec
from msgspec.structs import replace

from ....models.core import ModelError
from ....streams.errors import ConfigError
from ....streams.ingest import DecidedTopic, Intake, Progress
from ....streams.kafka import read
from ....streams.records import InvalidRecord, Offsets, WindowSummary
from ....streams.windowing import FOREVER, NEVER, EarlierCloses
from ...archive import Archive, Commit, Refill, require_same_stream
from ...checkpoints import CheckpointedEngine, Gap
from ...engine import ActiveModels, Model, ModelFailure, ServedModel
from ...erasure import erase_pending
from ...migration import read_checkpoint
from ...sources import deserializer_for, intake_config, own_form_decoder_for
from .model_switcher import ModelSwitcher, report_failure
from .process import WorkerContext
from .resume_point import InputTopics, last_commit, next_offsets

log = logging.getLogger(__name__)


def plan_refill(
    context: WorkerContext,
    shard: int,
    commit: Commit | None,
    checkpoint: Commit | None,
    inputs: InputTopics,
) -> tuple[Refill | None, EarlierCloses]:
    """What a shard that goes on from `commit` must not publish, and how to window it as before.

    The `checkpoint` tells how far the shard had got. If that is lost too, the topic `windows` and
    the group's offsets do.
    """
    refill = commit.refill if commit else None
    is_a_workers = bool(commit and commit.progress.offsets and not commit.ends_rebuild)
    may_be_behind = commit != checkpoint and (is_a_workers or context.from_backup)
    if not (refill or may_be_behind):
        return None, EarlierCloses()

    first = commit.progress.first_open if commit else NEVER
    summaries = _published(context, shard, first)
    known = [each.topic_ids for each in (commit, checkpoint) if each and each.topic_ids]
    same = {t for t, id in inputs.ids.items() if all(each.get(t, id) == id for each in known)}
    if may_be_behind:
        after = max((each.window + 1 for each in summaries), default=NEVER)
        group = context.cluster.group(context.config.stream.name)
        reached = [Refill(after, after, group.offsets), refill]
        if checkpoint:
            closed = checkpoint.progress.first_open
            scored = closed if checkpoint.unscored_from is None else after
            reached += [Refill(closed, scored, checkpoint.progress.offsets), checkpoint.refill]
        refill = _furthest(list(filter(None, reached)), same)
    assert refill
    if commit and refill.is_over(commit.progress) and commit.unscored_from is None:
        return None, EarlierCloses()
    if refill.first_open > first:
        log.warning(
            "Kafka has had shard %d's outputs before window %d. They are being archived again, "
            "and are not sent a second time.",
            shard,
            refill.first_open,
        )
    is_same_topic = context.config.topic_names.edges in same
    earlier = [each for each in summaries if is_same_topic and each.window < refill.first_unscored]
    return refill, EarlierCloses(earlier, refill.first_unscored)


def _published(context: WorkerContext, shard: int, first: int) -> list[WindowSummary]:
    """The summaries that Kafka still holds of a shard's windows, from the `first` on."""
    as_json, summaries = deserializer_for(context.config).as_json, []
    topic = context.config.topic_names.windows
    for values in read(context.cluster, topic, back=FOREVER, follow=False):
        for value in values:
            with suppress(msgspec.DecodeError, InvalidRecord):  # somebody else's record
                summary = msgspec.json.decode(as_json(value), type=WindowSummary)
                summaries += [summary] if summary.shard == shard and summary.window >= first else []
    return summaries


def _furthest(reached: list[Refill], topics: set[str]) -> Refill:
    offsets: Offsets = {topic: {} for topic in topics}
    for each in reached:
        for topic, known in offsets.items():
            known |= {p: max(n, known.get(p, n)) for p, n in each.offsets.get(topic, {}).items()}
    return Refill(
        first_open=max(each.first_open for each in reached),
        first_unscored=max(each.first_unscored for each in reached),
        offsets=offsets,
    )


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
