"""Plans an erasure, and sees it through: by itself, or by the workers that own the shards."""

import asyncio
import logging
import math
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime

from ...streams.errors import BrokerError, ConfigError, Interrupted
from ...streams.kafka import Cluster, TransactionalProducer, offsets_at
from ...streams.records import MAX_ID_LENGTH
from ..archive import (
    Archive,
    DecisionFiles,
    archived_forms,
    despite_compaction,
    forms_by_prefix,
    new_id,
)
from ..config import Config, Home
from ..policies import read_in_force
from ..sources import cluster_for, local_broker
from ..state.storage import Folder
from .files import Eraser, erase_pending, eraser_for
from .pseudonyms import Pseudonyms, new_pseudonym
from .records import Counts, Erasure, ErasureRequest, ErasureStore

log = logging.getLogger(__name__)


def notes_on_unread_input(cluster: Cluster, config: Config) -> list[str]:
    """A note for each such topic that Kafka shows. A running worker reads them before it erases."""
    try:
        group, notes = cluster.group(config.stream.name), []
    except BrokerError:  # which `begin` reports
        return []
    for topic in () if group.members else (*config.input_topics, config.topic_names.decided):
        with suppress(BrokerError):  # there is no such topic, or the ACLs hide it
            first, ends = (offsets_at(cluster, [topic], at)[topic] for at in (-math.inf, math.inf))
            read = first | group.offsets.get(topic, {})
            if any(read[partition] < end for partition, end in ends.items()):
                notes.append(
                    f"No worker has read the last records of {topic}, which may hold an id. Start "
                    "a worker, and run `forget` while it runs."
                )
    return notes


MAX_IDS = 1_000
SERVERS_NOTICE_S = 3  # within which a server sees a request, and finishes its file of decisions


@dataclass(frozen=True, slots=True)
class ErasurePlan:
    """What an erasure would do.

    Attributes:
        ids: The ids as the archive has them.
        rows: The rows that would change, by table.
        notes: What the user has to know, or to do besides.
    """

    ids: list[str]
    rows: Counts
    notes: list[str]


def plan(home: Home, config: Config, given: Sequence[str]) -> ErasurePlan:
    """Read the whole archive for some ids. An id may be given without its prefix."""
    if len(given) > MAX_IDS or not all(0 < len(id.strip()) <= MAX_ID_LENGTH for id in given):
        raise ConfigError(f"Give up to {MAX_IDS:,} ids, each of 1 to {MAX_ID_LENGTH} characters.")
    forms = {id: forms_by_prefix(id, config) for id in given}
    eraser = _survey(home, config, [form for id in given for form in archived_forms(id, config)])
    ids, notes = [], []
    for id, by_prefix in forms.items():
        met = {p: found for p, each in by_prefix.items() if (found := eraser.met & set(each))}
        if len(met) > 1 and "" not in met:
            choices = " or ".join(repr(min(each)) for each in met.values())
            raise ConfigError(f"{id!r} could be {choices}. Give its prefix.")
        ids += sorted(next(iter(met.values()))) if met else archived_forms(id, config)[:1]
        if not met:
            notes.append(f"No archived row has {id!r} as an account or a link.")
    if len(ids) < len(eraser.met):
        eraser = _survey(home, config, ids)
    if eraser.elsewhere:
        notes.append(
            f"{eraser.elsewhere:,} edges also have an id within their own id, or as a category. It "
            "stays there, since labels and scores depend on those."
        )
    policy = read_in_force(home, config).policy
    if policy and eraser.redacted(policy.definition) != policy.definition:
        notes.append(
            "A rule or a list in the console names an id. It will no longer hold for that id."
            if policy.definition.release
            else f"{home.rules_file(config)} or a list of its names an id, and workers archive the "
            "rules that they use. Take it out there first, and see that `rules check` passes."
        )
    if cluster := _cluster(home, config):
        notes += notes_on_unread_input(cluster, config)
    return ErasurePlan(list(dict.fromkeys(ids)), dict(eraser.rows), notes)


def begin(home: Home, config: Config, ids: Sequence[str]) -> None:
    """Store the request for those ids that no unfinished one has. Workers then take it up."""
    erasures = ErasureStore(_archive(home, config).store)
    if cluster := _cluster(home, config):
        cluster.group(config.stream.name)  # so that nothing is begun that cannot be finished
    if new := set(ids).difference(*(each.pseudonyms for each in erasures.pending())):
        pseudonyms = {id: new_pseudonym() for id in sorted(new)}
        erasures.begin(ErasureRequest(new_id(), datetime.now(UTC), pseudonyms))


def finish(home: Home, config: Config) -> list[Erasure]:
    """Finish every request that has begun, and return their lasting records."""
    archive, done = _archive(home, config), []
    erasures = ErasureStore(archive.store)
    for request in erasures.pending():
        began_s, rows = time.monotonic(), Counter[str]()
        for shard in archive.shards():
            rows.update(_erased_from(shard, request, home, config))
        if DecisionFiles(archive).files():
            time.sleep(max(began_s + SERVERS_NOTICE_S - time.monotonic(), 0))
        eraser = eraser_for(request, erasures, config)
        eraser.erase_shared(archive, request.time)
        names, counts = sorted(request.pseudonyms.values()), dict(rows + eraser.rows)
        done.append(Erasure(request.id, request.time, datetime.now(UTC), names, counts))
        erasures.add(done[-1])
    Folder(config.history_config.folder).sweep(deep=True)
    return done


def _erased_from(shard: Archive, request: ErasureRequest, home: Home, config: Config) -> Counts:
    """Wait for the worker that owns a shard, or do its part while there is none."""
    erasures, is_waiting = ErasureStore(shard.store), False
    while (rows := erasures.shard_rows(request, shard.shard)) is None:
        cluster = _cluster(home, config)
        if cluster and cluster.group(config.stream.name).members:
            if not is_waiting:
                log.info("Waiting for the worker to erase shard %d", shard.shard)
            is_waiting = True
            time.sleep(0.5)
            continue
        try:
            if cluster:
                asyncio.run(_fence(cluster, config, shard.shard))
        except Interrupted as error:  # by a failover, or by a worker that has just started
            log.warning("%s Trying again.", error)
            continue
        erase_pending(shard, config)
    return rows


async def _fence(cluster: Cluster, config: Config, shard: int) -> None:
    """A frozen worker has left the group, but could still wake and commit what it holds."""
    checkpoints = config.topic_names.checkpoints
    if cluster.count_partitions(checkpoints).get(checkpoints, 0) > shard:
        producer = TransactionalProducer(cluster, config.stream.name, checkpoints, shard)
        try:
            await producer.take_over()
        finally:
            await producer.close()


def _survey(home: Home, config: Config, ids: Sequence[str]) -> Eraser:
    archive = _archive(home, config)
    shards, names = archive.shards(), {id: f"forgotten-{n}" for n, id in enumerate(ids)}

    def survey() -> Eraser:
        eraser = Eraser(Pseudonyms(names, config), config)
        for shard in shards:
            eraser.erase_shard(shard, shard.store.files_under(f"shard-{shard.shard}"))
        eraser.erase_shared(archive, datetime.now(UTC))
        return eraser

    return despite_compaction([each.segments for each in shards], survey)


def _archive(home: Home, config: Config) -> Archive:
    return Archive(home.archive_uri(config), config.axis)


def _cluster(home: Home, config: Config) -> Cluster | None:
    """The home's Kafka, or None if its own broker is not running, so that no worker can be."""
    is_known = config.kafka.bootstrap or local_broker(home).bootstrap
    return cluster_for(home, config) if is_known else None
