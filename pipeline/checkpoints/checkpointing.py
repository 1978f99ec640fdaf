"""An engine whose progress is written to the archive, and can be resumed from there."""

import logging
import time
from collections import deque
from collections.abc import Callable
from functools import partial

import pyarrow as pa
import safetensors.numpy
import safetensors.torch
from msgspec.structs import replace

from ...models.core import State, choose_device
from ...streams.errors import ConfigError
from ...streams.ingest import Progress
from ...streams.records import INPUTS
from ...streams.windowing import NEVER, Windower
from ..archive import Archive, Commit, Rebuilt, Refill, Scoring, StagedCommit, require_same_stream
from ..cases import CaseGatherer
from ..config import Config, HistoryConfig
from ..engine import (
    WARM_UP_WINDOWS,
    Engine,
    History,
    Model,
    Policy,
    ServedModel,
    WarmupSample,
    WindowResult,
    attributed_to,
)
from ..policies import PolicyStore
from . import pending_commit
from .backlog import BacklogScorer
from .compaction import compact, is_due_after
from .pending_commit import PendingCommit
from .snapshots import ArchiveReplay, SnapshotKeeper, load_model_state, restore_gatherer
from .suspects import archived_payments, first_unscored, latest_suspects

log = logging.getLogger(__name__)

# Adds a working file to the commit that is being made, and returns the file's path.
_AddFile = Callable[[str, pa.Table | bytes], str]


class CheckpointedEngine:
    """One shard's engine, and the commits that record its progress.

    The caller steps `engine`, gathers the results in a `PendingCommit`, and has `next_commit`
    describe them. A new instance can `resume` from any published commit, and gives the same scores.

    Windows that close while there is no champion are only *collected*. They are the backlog,
    which a champion scores before any new window.

    Args:
        archive: The shard's part of the archive.
        config: The stream's settings.
        champion: The model to serve, if there is one yet.
        topic_ids: The input topics to which the commits' offsets belong.

    Attributes:
        rebuilt: What each commit says of a rebuild. Only a rebuild sets it.
        refill: What each commit says of a restore, until the stream has caught up.
    """

    def __init__(
        self,
        archive: Archive,
        config: Config,
        champion: ServedModel | None,
        topic_ids: dict[str, str] | None = None,
    ) -> None:
        self.engine = Engine(config, champion, archive.shard, with_reasons=True)
        self.gatherer = CaseGatherer(config, archive.shard)
        self.snapshots = SnapshotKeeper(archive, config.storage.snapshots)
        self._archive, self._config, self._topic_ids = archive, config, topic_ids or {}
        self.rebuilt: Rebuilt | None = None
        self.refill: Refill | None = None
        self._last: Commit | None = None
        self._unscored_from = None if champion else 0
        self._backlog: BacklogScorer | None = None
        self.serve(champion)

    @property
    def has_backlog(self) -> bool:
        """Whether there is a champion, and collected windows for it to score."""
        return self.champion is not None and self._unscored_from is not None

    @property
    def champion_changed(self) -> bool:
        """Whether the last commit names another model than the champion."""
        before = self._last and self._last.scoring
        if not (before and self.champion):
            return bool(before or self.champion)
        model = self.champion.model
        return (before.model, before.digest) != (model.version, model.digest)

    @property
    def _history_config(self) -> HistoryConfig:
        settings = self._config.history_config
        return self._last.history_config(settings) if self._last else settings

    def serve(self, champion: ServedModel | None) -> None:
        """Change the champion. Call it straight after a commit, so that each has one model."""
        self.champion = champion
        self.engine.champion = champion if self._unscored_from is None else None

    def enforce(self, policy: Policy) -> None:
        """Change the rules, and rebuild from the archive any aggregate that they are first to read.

        Every closed window must be in a published commit, so that each commit has one policy.
        """
        engine, config = self.engine, self._config
        PolicyStore(self._archive.store, config).save(policy)
        if missing := [
            name for name in policy.state_names if name not in engine.history.components
        ]:
            rebuilt = History(config.history_config, config.task, missing)
            if self._last:
                replay = ArchiveReplay(self._archive, config, self._last, components=missing)
                replay.catch_up()
                rebuilt = replay.history
            self._adopt(rebuilt, missing, "A rule")
        engine.scorer.policy = policy

    def is_prepared_for(self, model: Model) -> bool:
        """Whether the engine has all that the model's feature set needs."""
        feature_set = self.engine.scorer.feature_set(model.feature_set)
        has_state = self.engine.history.components.keys() >= set(feature_set.state_names)
        return has_state and feature_set.id in self.engine.samples

    def prepare_for(self, model: Model) -> None:
        """Rebuild from the archive whatever the model's feature set needs and the engine lacks.

        That is its state components, and samples of the latest windows to warm the model on.
        Every closed window must be in a published commit.

        Raises:
            ModelFailure: If the features or the state fail. The engine is then as it was.
        """
        with attributed_to(model.version, "rebuilding its features from the archive"):
            self._rebuild_for(model)

    def _rebuild_for(self, model: Model) -> None:
        engine, config = self.engine, self._config
        feature_set = engine.scorer.feature_set(model.feature_set)
        missing = [
            name for name in feature_set.state_names if name not in engine.history.components
        ]
        # A backlog is scored from its start, so its model must not be warmed on its end.
        wants_samples = feature_set.id not in engine.samples and self._unscored_from is None
        rebuilt, latest = History(config.history_config, config.task, missing), []
        if self._last and (missing or wants_samples):
            replay = ArchiveReplay(self._archive, config, self._last, components=missing)
            latest = deque(replay.contexts(), maxlen=WARM_UP_WINDOWS if wants_samples else 0)
            rebuilt = replay.history
        samples = [WarmupSample.of(each.window.index, feature_set.compute(each)) for each in latest]
        engine.samples_of(feature_set.id).extend(samples)
        if missing:
            self._adopt(rebuilt, missing, f"Model {model.version}")

    def _adopt(self, rebuilt: History, components: list[str], reader: str) -> None:
        self.engine.history.adopt(rebuilt, components)
        self._backlog = None  # its own history lacks the components too
        for name in components:
            if (first := rebuilt.components[name].complete_from) != NEVER:
                log.warning(
                    "%s reads the state %r, which begins only at window %d: "
                    "storage.retention has removed the earlier ones.",
                    reader,
                    name,
                    first,
                )

    def score_backlog(self) -> list[WindowResult]:
        """Score some more of the backlog. Every closed window must be in a published commit."""
        assert self._last and self.champion and self._unscored_from is not None
        backlog = self._backlog or BacklogScorer(
            self._archive, self._config, self.engine, self._history_config
        )
        results, self._unscored_from = backlog.score(self._last, self._unscored_from, self.champion)
        self._backlog = backlog if self.has_backlog else None
        self.serve(self.champion)
        return results

    def resume(self, commit: Commit, windower: Windower) -> None:
        """Bring the engine, and a new windower, to where they stood at a published commit."""
        archive, engine, champion = self._archive, self.engine, self.champion
        require_same_stream(commit, self._config)
        if commit.scoring and not champion:
            raise ConfigError(
                f"The stream was being scored by model version {commit.scoring.model}, but MLflow "
                "has no champion. Check storage.mlflow, or run `deftstream models promote`."
            )
        self._last, self._unscored_from, self.rebuilt = commit, commit.unscored_from, commit.rebuilt
        self.refill, engine.scorer.published_from = commit.refill, commit.published_from

        replay = ArchiveReplay(archive, self._config, commit)
        replay.history.required = ()  # a component that fails is left to `prepare_for`
        replay.catch_up()
        engine.history = replay.history
        self.snapshots = SnapshotKeeper(archive, self._config.storage.snapshots, commit)
        self.snapshots.trigger = replay.replayed
        self.gatherer = restore_gatherer(archive, self._config, commit)
        if limits := self._config.suspect_limits:
            engine.suspects = latest_suspects(archive, commit, limits)
        self._recall_from(commit)
        pending_commit.restore(windower, archive, commit)

        if commit.scoring:
            samples = engine.samples_of(commit.scoring.feature_set)
            saved = {file: self._read_tensors(file) for file in set(commit.warmup_samples.values())}
            for window, file in sorted(commit.warmup_samples.items()):
                samples.append(WarmupSample(window, saved[file][str(window)].numpy()))
        if champion:
            self.prepare_for(champion.model)
            if self.champion_changed:  # another model's state would mean nothing to it
                champion.warm_and_try(engine.samples_of(champion.model.feature_set))
            else:
                champion.state = self._read_tensors(commit.model_state)
        self.serve(champion)

    def unspill(self, windower: Windower) -> None:
        """Read back the spilled rows that are needed first. The last commit must be published."""
        assert self._last
        pending_commit.unspill(windower, self._archive, self._last)

    def commit(self, pending: PendingCommit, progress: Progress, windower: Windower) -> None:
        """Write the next commit whole, with no broker, and compact the archive when that is due.

        A worker goes on only from a `progress` that has offsets or a boundary. The first open
        window is the windower's.
        """
        progress = replace(progress, first_open=windower.first_open)
        self._archive.publish(commit := self.stage(pending, progress, windower))
        if is_due_after(commit):
            compact(self._archive)

    def stage(self, pending: PendingCommit, progress: Progress, windower: Windower) -> Commit:
        """Make the next commit and write its files, those of any snapshot included."""
        staged = self.next_commit(pending, progress, windower, wait_for_snapshot=True)
        self._archive.stage(staged)
        return staged.commit

    def next_commit(
        self,
        pending: PendingCommit,
        progress: Progress,
        windower: Windower,
        *,
        wait_for_snapshot: bool = False,
    ) -> StagedCommit:
        """Describe the next commit. The engine and the windower may go on while it is written."""
        archive, history, snapshots = self._archive, self.engine.history, self.snapshots
        sequence = self._last.sequence + 1 if self._last else 0
        working = {}
        if self._last:  # which has been published by now
            self._recall_from(self._last)

        def add_file(name: str, content: pa.Table | bytes) -> str:
            file = archive.working_file(sequence, name)
            working[file] = content
            return file

        pending.gather_cases(self.gatherer)
        tables = pending.tables(self._config.spec)
        snapshots.trigger.rows += sum(len(tables.get(kind, ())) for kind in INPUTS)
        snapshots.trigger.steps += 1 + len(pending.results)
        snapshots.on_commit(
            history,
            sequence=sequence,
            first_open=progress.first_open,
            closed_any=bool(pending.results),
            # Retention spares the backlog, and all that it depends on.
            retention=self._config.retention if self._unscored_from is None else None,
            wait=wait_for_snapshot,
        )
        self._last = Commit(
            shard=archive.shard,
            sequence=sequence,
            made_at=time.time_ns() // 1_000,
            fingerprint=self._config.archive_fingerprint,
            progress=progress,
            topic_ids=self._topic_ids,
            scoring=self._scoring(),
            policy=self.engine.scorer.policy.digest,
            unscored_from=self._unscored_from,
            tables={name: archive.table_file(sequence, name) for name in tables},
            open_rows=pending_commit.save(
                windower, self._last, add_file, closed_any=bool(pending.results)
            ),
            spilled=dict(windower.spilled),
            model_state=self._save_model_state(add_file, scored_any="scores" in tables),
            warmup_samples=self._save_samples(add_file),
            last_scored=history.last_scored,
            cases_opened=self.gatherer.opened,
            components=tuple(history.components),
            label_dates_checked_from=history.label_dates_checked_from,
            own_times_from=self._history_config.own_times_from,
            snapshot=snapshots.latest,
            base=snapshots.base,
            anchors=snapshots.anchors,
            earlier=snapshots.earlier,
            unfinished=snapshots.writer.unfinished if snapshots.writer else [],
            rebuilt=self.rebuilt,
            refill=self.refill,
        )
        if self.refill and self.refill.is_over(progress) and self._unscored_from is None:
            log.info("Shard %d has caught up with what it had published", archive.shard)
            self.refill = None
        return StagedCommit(self._last, tables, working)

    def _recall_from(self, published: Commit) -> None:
        """Have the engine recall from the archive the payments that are scored up to a commit."""
        read = partial(archived_payments, self._archive, published)
        self.engine.recent.archived(first_unscored(self._archive, published), read)

    def _scoring(self) -> Scoring | None:
        if not self.champion:
            return None
        model, scorer = self.champion.model, self.engine.scorer
        return Scoring(
            model=model.version,
            digest=model.digest,
            device=choose_device(self._config.runtime.device).type,
            max_edges=scorer.max_edges,
            alerts=self.champion.alerts,
            feature_set=model.feature_set,
            rules_alert_in_sample=scorer.rules_alert_in_sample,
            validation=model.label_figures,
            suspect_limits=self._config.suspect_limits,
        )

    def _save_model_state(self, add_file: _AddFile, *, scored_any: bool) -> str | None:
        if self.champion and (scored_any or self.champion_changed):
            return add_file("model.safetensors", safetensors.torch.save(self.champion.state))
        return self._last.model_state if self._last else None

    def _save_samples(self, add_file: _AddFile) -> dict[int, str]:
        """The champion's warm-up samples. Only those that are new are written."""
        if not self.champion:
            return {}
        feature_set, last = self.champion.model.feature_set, self._last
        samples = self.engine.samples_of(feature_set)
        is_same_set = last and last.scoring and last.scoring.feature_set == feature_set
        saved = last.warmup_samples if last and is_same_set else {}
        if not (new := {str(window): x for window, x in samples if window not in saved}):
            return saved
        file = add_file("recent.safetensors", safetensors.numpy.save(new))
        return {window: saved.get(window, file) for window, _ in samples}

    def _read_tensors(self, file: str | None) -> State:
        store = self._archive.store
        return load_model_state(store.read_bytes(file), store.locate(file)) if file else {}
