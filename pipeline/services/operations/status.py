"""The checks behind `status`: the state of each part of a stream, and the remedy. All only read."""

import math
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import astuple
from datetime import UTC, datetime
from functools import cached_property, partial
from typing import Literal

import msgspec

from ....streams.errors import (
    BrokerError,
    DeftstreamError,
    SchemaRegistryError,
    StorageError,
    without_secrets,
)
from ....streams.ingest.serde import Decoded
from ....streams.kafka import Cluster, durability_warnings, last_value, offsets_at
from ....streams.records import SECOND
from ...archive import SERVERS, TRAINERS, Archive, Commit, MetadataStore, require_same_stream
from ...config import Config, Home
from ...erasure import ErasureStore
from ...labels import horizon_warning
from ...lifecycle.registry import CHALLENGER, CHAMPION, REFUSED, Registry
from ...lifecycle.retraining import SchedulerState
from ...policies import read_in_force
from ...sources import cluster_for, decoder_for, schema_registry_for
from .mapping_checks import FieldPresence, decode_sample, find_prefix_mismatch, newest_messages

State = Literal["ok", "warning", "down", "unknown"]

_BEHIND_S = 300  # a worker commits whatever it has read within a minute
_RECENT_S = 3_600
_FEWEST_EDGES = 10  # to say that they lack a field


class Finding(msgspec.Struct, frozen=True):
    """The result of checking one part: its state, what was found, and what to do about it."""

    state: State
    detail: str
    remedy: str = ""


def examine(home: Home, config: Config) -> dict[str, Finding]:
    """Check every part of a stream. A part is `unknown` if one that it depends on is down."""
    stream = _Checks(home, config)
    findings: dict[str, Finding] = {}
    checks: dict[str, tuple[Callable[[], Finding | None], str | None]] = {
        "broker": (stream.broker, None),
        "topics": (stream.topics, "broker"),
        "archive": (stream.archive, None),
        "worker": (stream.worker, "topics"),
        "champion": (stream.champion, None),
        "trainer": (stream.trainer, "archive"),
    }
    checks["durability"] = stream.durability, "topics"
    checks["servers"] = stream.servers, "archive"
    if config.schema_registry.url:
        checks["schema_registry"] = stream.schema_registry, None
    for name, (check, needs) in checks.items():
        if needs and findings[needs].state in ("down", "unknown"):
            findings[name] = Finding("unknown", f"It cannot be told without the {needs}.")
            continue
        try:
            if finding := check():
                findings[name] = finding
        except (DeftstreamError, OSError) as error:  # our errors name their own remedy
            findings[name] = Finding("down", without_secrets(str(error)))
    with suppress(StorageError):  # which the archive's own finding names
        if rules := _rules(home, config):
            findings["rules"] = rules
    if warning := horizon_warning(config):
        findings["labels"] = Finding("warning", warning)
    return findings


def lag(cluster: Cluster, config: Config, older_than_s: float = -math.inf) -> dict[int, int]:
    """Count the uncommitted offsets of each edge partition, or only those `older_than_s`."""
    edges = config.topic_names.edges
    group = cluster.group(config.stream.name)
    done = _offsets(cluster, edges, math.inf) | group.offsets.get(edges, {})
    return {p: max(end - done[p], 0) for p, end in _offsets(cluster, edges, older_than_s).items()}


class _Checks:
    """A check for each part of a stream. Later checks use the results of earlier ones."""

    def __init__(self, home: Home, config: Config) -> None:
        self._home = home
        self._config = config
        self._topics = config.topic_names
        self._wanted = [each for each in astuple(self._topics) if each not in config.unused_topics]
        # What earlier checks have found, for later ones.
        self._commits: list[Commit] = []
        self._has_checkpoint = False
        self._partitions = math.inf

    def broker(self) -> Finding:
        _ = self._existing
        return Finding("ok", f"Kafka answers at {self._cluster.bootstrap}.")

    def topics(self) -> Finding:
        config = self._config
        existing = self._existing
        if missing := [each for each in config.users_topics if each not in existing]:
            return Finding("down", f"There is no {', '.join(missing)}.", "Check [topics].")
        if missing := [each for each in self._wanted if each not in existing]:
            return Finding("down", f"There is no {', '.join(missing)}.", "A worker creates them.")
        checkpoint = partial(last_value, self._cluster, self._topics.checkpoints)
        self._has_checkpoint = any(map(checkpoint, range(existing[self._topics.checkpoints])))
        self._partitions = partitions = existing[self._topics.edges]
        rejected = partial(_offsets, self._cluster, self._topics.rejected)
        has_rejected = rejected(_RECENT_S) != rejected(-math.inf)
        also = " Records were also rejected in the last hour." * has_rejected
        edges = (sample := self._sample()).rows
        if sample.unpriced:
            detail = f"Recent edges that are scored without their amount: {len(sample.unpriced)}."
            return Finding("warning", detail + also, sample.unpriced[-1])
        if (mismatch := find_prefix_mismatch(edges, config)) and mismatch.ongoing:
            return Finding("warning", mismatch.detail + also, mismatch.remedy)
        (presence := FieldPresence(config, _FEWEST_EDGES)).observe(edges)
        if missing := presence.warnings():
            remedy = (
                "See what arrives: deftstream sample. To reject such edges, set edges.required."
            )
            return Finding("warning", " ".join(missing.values()) + also, remedy)
        if has_rejected:
            remedy = "See why: deftstream tail rejected"
            return Finding("warning", "Records were rejected in the last hour.", remedy)
        return Finding("ok", f"All {len(self._wanted)} exist. Partitions of edges: {partitions}.")

    def durability(self) -> Finding:
        own = self._config.own_topics
        if warnings := durability_warnings(self._cluster, own, self._topics.checkpoints):
            return Finding("warning", " ".join(warnings))
        return Finding("ok", "The topics' replication and cleanup are as they should be.")

    def worker(self) -> Finding:
        def waiting(older_than_s: float) -> int:
            return sum(lag(self._cluster, self._config, older_than_s).values())

        members = self._cluster.group(self._config.stream.name).members
        backlog = f"Offsets of edges past the last commit: {waiting(-math.inf):,}."
        if not members:
            return Finding("down", f"None is running. {backlog}", "Start one: deftstream worker")
        if waiting(_BEHIND_S):
            remedy = "If that count does not fall, read the worker's log and its /readyz."
            return Finding(
                "warning", f"It is over {_BEHIND_S // 60} minutes behind. {backlog}", remedy
            )
        if any(map(_is_held, self._commits)):
            detail = "Edges wait behind a watermark with `hold`, whose sender has fallen silent."
            return Finding("warning", detail, "Finish the replay, or send one without `hold`.")
        return Finding("ok", f"Running: {members}. {backlog}")

    def archive(self) -> Finding:
        commits = [last for shard in self._archive.shards() if (last := shard.last())]
        for commit in commits:
            require_same_stream(commit, self._config)
        self._commits = commits
        if self._has_checkpoint and not commits:
            detail = f"{self._archive} is empty, but Kafka holds this stream's checkpoints."
            return Finding("down", detail, "Check storage.archive.")
        if strays := [each.shard for each in commits if each.shard >= self._partitions]:
            detail = f"It holds shard {strays[0]}, but edges have no such partition."
            return Finding("warning", detail, "Check the --shard that its backfill was given.")
        if ErasureStore(self._archive.store).pending():
            remedy = "Wait for it, or finish it: deftstream forget --yes"
            return Finding("warning", "It holds an erasure that is not finished.", remedy)
        if any(each.in_backfill for each in commits):
            remedy = "Wait for it, or run it again."
            return Finding(
                "warning", "It holds a backfill or a rebuild that is not finished.", remedy
            )
        if not (scored := [each.last_scored for each in commits if each.last_scored is not None]):
            return Finding("ok", f"{self._archive} holds no window yet.")
        end = self._config.axis.format_one(self._config.spec.start(max(scored) + 1))
        return Finding("ok", f"Its last window is {max(scored)}, which ended at {end}.")

    def champion(self) -> Finding:
        remedy = "Train one: deftstream train [SOURCE] --promote"
        if not self._home.has_registry(self._config):
            uri = without_secrets(self._home.mlflow_uri(self._config))
            return Finding("down", f"There is none, nor any registry at {uri}.", remedy)
        registry = Registry(self._home, self._config)
        aliases = registry.aliases()
        if (version := aliases.get(CHAMPION)) is None:
            return Finding(
                "down", "There is none, so nothing is scored, and only rules alert.", remedy
            )
        served = {each.scoring.model for each in self._commits if each.scoring}
        refused = {v.version: v.tags[REFUSED] for v in registry.versions() if REFUSED in v.tags}
        if served != {version} and version in refused:
            detail = f"A worker refused version {version}. {refused[version]}"
            return Finding("down", detail, "Go back: deftstream models rollback")
        if (challenger := aliases.get(CHALLENGER)) in refused:
            detail = (
                f"It is version {version}. A worker refused the challenger, version {challenger}. "
                f"{refused[challenger]}"
            )
            return Finding("warning", detail, "Withdraw it: deftstream models shadow none")
        if others := sorted(served - {version}):
            detail = f"It is version {version}, but the last commit was by {', '.join(others)}."
            return Finding("warning", detail, "A running worker switches within seconds.")
        shadow = f" Version {challenger} is in shadow." if challenger else ""
        return Finding("ok", f"It is version {version}.{shadow}")

    def trainer(self) -> Finding:
        metadata_store = MetadataStore(self._archive.store)
        heartbeat = next(iter(TRAINERS.last(self._archive.store)), None)
        if not (heartbeat and heartbeat.alive):
            detail = "None is running, so drift goes unnoticed."
            if heartbeat:
                at = datetime.fromtimestamp(heartbeat.at_s, UTC)
                detail += f" One was last heard of at {at:%Y-%m-%d %H:%M} UTC."
            return Finding("warning", detail, "Start one: deftstream trainer")
        if heartbeat.state:
            detail = f"It keeps failing. {heartbeat.state}"
            return Finding("warning", detail, "It goes on once that is mended.")
        if SchedulerState.load(metadata_store).attempt:
            return Finding("ok", f"It runs on {heartbeat.host}, and is in the middle of a job.")
        if not (jobs := metadata_store.jobs(last=1)):
            return Finding("ok", f"It runs on {heartbeat.host}, and has had no job yet.")
        if jobs[-1].outcome == "failed":
            detail = f"Its last job failed. {jobs[-1].detail}"
            return Finding("warning", detail, "Mend the cause, then: deftstream retrain")
        return Finding(
            "ok", f"It runs on {heartbeat.host}. Its last job's outcome: {jobs[-1].outcome}."
        )

    def servers(self) -> Finding | None:
        """The servers' state, or None if none is running, since a stream need not have one."""
        servers = SERVERS.running(self._archive.store)
        unready = [each for each in servers if each.state.why_not_ready]
        troubles = [f"The one on {s.host} is not ready. {s.state.why_not_ready}" for s in unready]
        troubles += dict.fromkeys(text for each in servers for text in each.state.warnings)
        models = ", ".join(sorted({each.state.model or "none" for each in servers}))
        state = "down" if unready == servers else "warning" if troubles else "ok"
        detail = " ".join([f"Running: {len(servers)}. Their model: {models}.", *troubles])
        return Finding(state, detail) if servers else None

    def schema_registry(self) -> Finding:
        registry = schema_registry_for(self._config)
        assert registry
        registry.check()
        return Finding("ok", without_secrets(f"It answers at {self._config.schema_registry.url}."))

    def _sample(self) -> Decoded:
        """The topic's newest edges, so that a finding needs no worker and no memory."""
        decoder = decoder_for(self._config)
        try:
            return decode_sample(newest_messages(self._cluster, self._topics.edges), decoder)
        except (BrokerError, SchemaRegistryError):  # an operator may not be allowed to read it
            return decode_sample([], decoder)

    @cached_property
    def _cluster(self) -> Cluster:
        return cluster_for(self._home, self._config)

    @cached_property
    def _existing(self) -> dict[str, int]:
        return self._cluster.count_partitions(*self._wanted)

    @cached_property
    def _archive(self) -> Archive:
        return Archive(self._home.archive_uri(self._config), self._config.axis)


def _rules(home: Home, config: Config) -> Finding | None:
    policy, error = read_in_force(home, config)
    if error or not policy:
        detail = f"The last good rules, if there are any, stay in force. {error}"
        return Finding("warning", detail, "Mend it, then: deftstream rules check")
    if not ((release := policy.definition.release) or home.rules_file(config).exists()):
        return None
    source = f" From the console, version {release}." if release else ""
    shadow = sum(rule.shadow for rule in policy.rules)
    return Finding("ok", f"In force: {len(policy.rules) - shadow}. In shadow: {shadow}.{source}")


def _offsets(cluster: Cluster, topic: str, ago_s: float) -> dict[int, int]:
    """The end offsets that a topic had `ago_s` seconds ago."""
    return offsets_at(cluster, [topic], (time.time() - ago_s) * 1_000)[topic]


def _is_held(commit: Commit) -> bool:
    """Whether open edges have long been waiting behind a watermark with `hold`."""
    progress = commit.progress
    held = commit.open_rows.get("edges") and any(each.hold for each in progress.times.values())
    return bool(held) and time.time() - progress.heard_at / SECOND > _BEHIND_S
