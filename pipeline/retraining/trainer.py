"""Watches the archive, and runs the jobs that fall due, one at a time."""

import logging
from collections.abc import Callable, Iterable
from datetime import UTC, datetime

from filelock import FileLock

from ...models.core.errors import ModelError
from ...streams.errors import ConfigError, StorageError
from ...streams.windowing.spec import NEVER
from ..archive.archive import Archive
from ..archive.metadata_store import JobRecord, MetadataStore, Trigger, new_id
from ..config.config import Config
from ..config.home import Home
from ..labels.maturity import Maturity
from ..registry.registry import CHALLENGER, CHAMPION, Registry
from .job import Result, Retraining
from .monitoring.monitor import Monitor
from .scheduler import Attempt, SchedulerState
from .shadow import end_trial, on_trial

log = logging.getLogger(__name__)

_MOST_TRIES = 3  # a job that runs out of memory would otherwise kill every trainer in turn


class Trainer:
    """It can be killed at any moment: the next one takes up its agenda, and its job."""

    def __init__(self, home: Home, config: Config, registry: Registry) -> None:
        if config.retention is not None and config.retention <= Maturity.of(config).windows:
            raise ConfigError(
                "storage.retention must be longer than labels.mature_after, or no window would "
                "live to be learnt from."
            )
        self._config, self._registry = config, registry
        self._archive = Archive(home.archive_uri(config), config.axis)
        self._metadata_store = MetadataStore(self._archive.store)
        self._retraining = Retraining(self._archive, config, registry)
        self._one_at_a_time = FileLock(home.folder / "job.lock")
        self._monitors: dict[int, Monitor] = {}
        self._expected: dict[str, float] = {}
        self._trial_checked_at: int | None = None
        self.agenda = SchedulerState.load(self._metadata_store)
        self._after_death = self.agenda.attempt is not None

    def ask(self, requests: Iterable[Trigger], offsets: dict[int, int]) -> None:
        for each in requests:
            self.agenda.ask(each)
        self.agenda.offsets |= offsets
        self._save()

    def step(self) -> list[JobRecord]:
        """Catch up with the archive, and do what is due. After a StorageError, call it again."""
        agenda, aliases, done = self.agenda, self._registry.aliases(), []
        self._learn_expectations(aliases.get(CHAMPION))
        self._watch()
        trial = on_trial(self._registry) if CHALLENGER in aliases else None
        if trial and agenda.now is not None and agenda.now != self._trial_checked_at:
            if result := end_trial(self._retraining, trial, agenda.now):
                done.append(self._record(Attempt(new_id(), []), result))
            self._trial_checked_at = agenda.now

        due = agenda.due(self._config, has_champion=CHAMPION in aliases)
        # A trial takes a while, and only a person may cut it short with a newer candidate.
        if not agenda.attempt and any(not trial or each.kind == "request" for each in due):
            agenda.begin(new_id(), due)
            self._save()
        if agenda.attempt:
            done.append(self._finish(agenda.attempt))
            if CHAMPION not in aliases and done[-1].version and agenda.now is not None:
                # A first model has had little to learn from.
                agenda.follow_up(agenda.now, self._config)
            agenda.attempt = None
            self._save()
        return done

    def retrain(self, triggers: list[Trigger]) -> JobRecord:
        """Run a job now, outside the agenda."""
        return self._run(Attempt(new_id(), triggers), lambda: None)

    def abandon(self) -> None:
        """The trainer is being stopped, which is not its job's fault."""
        if self.agenda.attempt:
            self.agenda.attempt.deaths -= 1
            self._save()

    def _watch(self) -> None:
        agenda, before = self.agenda, dict(self.agenda.watched)
        for shard in self._archive.shards():
            # One that an error cuts short is half way through a commit, and is not kept.
            monitor = self._monitors.pop(shard.shard, None) or Monitor(
                shard, self._config, self._expected.get, agenda.watched.get(shard.shard, NEVER)
            )
            for tick in monitor.catch_up():
                for alarm in agenda.note(tick, self._config):
                    place = f"window {alarm.window} of shard {alarm.shard}"
                    log.warning("Alarm at %s. %s", place, alarm.detail)
                    self._metadata_store.add_alarm(alarm)
            self._monitors[shard.shard] = monitor
        if agenda.watched != before:
            self._save()

    def _learn_expectations(self, champion: str | None) -> None:
        if champion and champion not in self._expected:
            for each in self._registry.versions():
                self._expected[each.version] = float(each.tags.get("validation_pr_auc", 0))

    def _finish(self, attempt: Attempt) -> JobRecord:
        if record := self._metadata_store.job(attempt.id):
            return record
        if attempt.run_id:
            self._registry.mark_killed(attempt.run_id)
        if self._after_death:
            attempt.deaths, self._after_death = attempt.deaths + 1, False
            self._save()
        if attempt.deaths >= _MOST_TRIES:
            detail = f"{attempt.deaths} trainers died in it. Add memory, or lower retrain.windows."
            return self._record(attempt, Result("failed", detail))
        try:
            return self._run(attempt, self._save)
        except StorageError as error:
            # If MLflow or the archive is simply away, these raise, and no try is counted.
            self._registry.aliases()
            self._save()
            attempt.errors += 1
            if attempt.errors < _MOST_TRIES:
                raise
            return self._record(attempt, Result("failed", str(error)))

    def _run(self, attempt: Attempt, save: Callable[[], None]) -> JobRecord:
        def started(run_id: str) -> None:
            attempt.run_id = run_id
            save()

        reasons = "; ".join(f"{each.kind} {each.reason!r}" for each in attempt.triggers[:5])
        with self._one_at_a_time:
            log.info("Job %s begins, for: %s", attempt.id, reasons)
            try:
                result = self._retraining.run(attempt.triggers, started)
            except (ConfigError, ModelError) as error:
                result = Result("failed", str(error))
        return self._record(attempt, result)

    def _record(self, attempt: Attempt, result: Result) -> JobRecord:
        record = JobRecord(
            *(attempt.id, datetime.now(UTC), self.agenda.now, attempt.triggers),
            *(result.outcome, result.detail, result.version, attempt.run_id),
        )
        self._metadata_store.add_job(record)
        log.info("%s", record)
        return record

    def _save(self) -> None:
        self.agenda.save(self._metadata_store)
