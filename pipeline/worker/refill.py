"""Works out what Kafka has had from a shard whose archive is behind, as after a restore."""

import logging
from contextlib import suppress

import msgspec

from ...streams.kafka.reading import read
from ...streams.records.types import WindowSummary
from ...streams.serde.messages import InvalidRecord
from ...streams.windowing.earlier_closes import EarlierCloses
from ...streams.windowing.polls import Offsets
from ...streams.windowing.spec import FOREVER, NEVER
from ..archive.commit import Commit, Refill
from ..runtime.codecs import deserializer_for
from .context import WorkerContext
from .resume_point import InputTopics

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
