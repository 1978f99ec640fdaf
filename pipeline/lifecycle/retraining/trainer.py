"""The trainer's logic: it monitors the archive, and runs the jobs that fall due, one at a time."""

import logging
from collections.abc import Callable, Iterable
from datetime import UTC, datetime

from filelock import FileLock

from ....models.core import ModelError
from ....streams.errors import ConfigError, StorageError
from ....streams.windowing import NEVER
from ...archive import Archive, JobRecord, MetadataStore, Trigger, new_id
from ...config import Config, Home
from ...labels import Maturity
from ..monitoring import Monitor, as_labels_show, count_late_labels
from ..registry import CHALLENGER, CHAMPION, Registry, Version
from .job import JobResult, JobRunner, challenger_under_test, conclude_shadow_test
from .scheduler import Attempt, SchedulerState

log = logging.getLogger(__name__)

_MAX_TRIES = 3  # a job that runs out of memory would otherwise kill every trainer in turn


class Trainer:
    """Raises alarms, runs retraining jobs and decides shadow tests, a `step` at a time.

    It can be killed at any moment: the next one loads its state, and runs its job again.

    Attributes:
        state: What it stores in the archive.
    """

    def __init__(self, home: Home, config: Config, registry: Registry) -> None:
        if config.retention is not None and config.retention <= Maturity.of(config).windows:
            raise ConfigError(
                "storage.retention must be longer than labels.mature_after, or no window would "
                "live to be learnt from."
            )
        self._config, self._registry = config, registry
        self._archive = Archive(home.archive_uri(config), config.axis)
        self._metadata_store = MetadataStore(self._archive.store)
        self._runner = JobRunner(self._archive, config, registry)
        self._job_lock = FileLock(home.folder / "job.lock")
        self._monitors: dict[int, Monitor] = {}
        self._validation_pr_auc: dict[str, float] = {}  # by model version
        self._next_shadow_check = NEVER
        self._labels_read_at: int | None = None
        self.state = SchedulerState.load(self._metadata_store)
        self._predecessor_died = self.state.attempt is not None

    def enqueue(self, requests: Iterable[Trigger], offsets: dict[int, int]) -> None:
        """Store requests for a job, together with the offsets that follow them on their topic."""
        for each in requests:
            self.state.enqueue(each)
        self.state.offsets |= offsets
        self._save()

    def step(self) -> list[JobRecord]:
        """Catch up with the archive, and do what is due. After a StorageError, call it again."""
        state, aliases = self.state, self._registry.aliases()
        self._load_validation_figures(aliases.get(CHAMPION))
        self._follow_labels()
        self._monitor_shards()
        challenger = challenger_under_test(self._registry) if CHALLENGER in aliases else None
        done = self._check_shadow_test(challenger) if challenger else []

        due = state.due(self._config, has_champion=CHAMPION in aliases)
        # A shadow test takes a while, and only a person may cut it short with a newer candidate.
        if not state.attempt and any(not challenger or each.kind == "request" for each in due):
            state.begin(new_id(), due)
            self._save()
        if state.attempt:
            done.append(self._finish(state.attempt))
            if CHAMPION not in aliases and done[-1].version and state.now is not None:
                # A first model has had little to learn from.
                state.plan_follow_ups(state.now, self._config)
            state.attempt = None
            self._save()
        return done

    def retrain(self, triggers: list[Trigger]) -> JobRecord:
        """Run a job now. The scheduler's state is left as it is."""
        return self._run(Attempt(new_id(), triggers), lambda: None)

    def shut_down(self) -> None:
        """Record a clean stop, so that the next trainer does not count it against a running job."""
        if self.state.attempt:
            self.state.attempt.deaths -= 1
            self._save()

    def _follow_labels(self) -> None:
        """Once a day of the stream, take up what its labels show of their delay and their kind."""
        lasts = filter(None, (shard.last() for shard in self._archive.shards()))
        now = max((each.progress.first_open for each in lasts), default=NEVER)
        if (day := now // self._config.periods.day) == self._labels_read_at:
            return
        config, self._labels_read_at = as_labels_show(self._archive, self._runner.config), day
        if config.labels != self._config.labels:
            self._config, self._monitors = config, {}
        if warning := count_late_labels(self._archive, config, config.periods.day).warning:
            log.warning("%s", warning)

    def _monitor_shards(self) -> None:
        state, before = self.state, dict(self.state.next_windows)
        for shard in self._archive.shards():
            # A monitor that an error cuts short is half way through a commit, and is not kept.
            monitor = self._monitors.pop(shard.shard, None) or Monitor(
                archive=shard,
                config=self._config,
                validation_pr_auc=self._validation_pr_auc.get,
                since=state.next_windows.get(shard.shard, NEVER),
            )
            for report in monitor.catch_up():
                for alarm in state.observe(report, self._config):
                    place = f"window {alarm.window} of shard {alarm.shard}"
                    log.warning("Alarm at %s. %s", place, alarm.detail)
                    self._metadata_store.add_alarm(alarm)
            self._monitors[shard.shard] = monitor
        if state.next_windows != before:
            self._save()

    def _check_shadow_test(self, challenger: Version) -> list[JobRecord]:
        now, periods = self.state.now, self._config.periods
        if now is None or now < self._next_shadow_check:
            return []
        result = conclude_shadow_test(self._runner, challenger, now)
        self._next_shadow_check = now + max(min(periods.recheck, periods.shadow), 1)
        return [self._record(Attempt(new_id(), []), result)] if result else []

    def _load_validation_figures(self, champion: str | None) -> None:
        if champion and champion not in self._validation_pr_auc:
            for each in self._registry.versions():
                self._validation_pr_auc[each.version] = float(each.tags.get("validation_pr_auc", 0))

    def _finish(self, attempt: Attempt) -> JobRecord:
        """Run a job that has begun, unless it has ended already or has failed too often."""
        if record := self._metadata_store.job(attempt.id):
            return record
        if attempt.run_id:
            self._registry.mark_killed(attempt.run_id)
        if self._predecessor_died:
            attempt.deaths, self._predecessor_died = attempt.deaths + 1, False
            self._save()
        if attempt.deaths >= _MAX_TRIES:
            detail = f"{attempt.deaths} trainers died in it. Add memory, or lower retrain.windows."
            return self._record(attempt, JobResult("failed", detail))
        try:
            return self._run(attempt, self._save)
        except StorageError as error:
            # If MLflow or the archive is simply unreachable, these raise, and no try is counted.
            self._registry.aliases()
            self._save()
            attempt.errors += 1
            if attempt.errors < _MAX_TRIES:
                raise
            return self._record(attempt, JobResult("failed", str(error)))

    def _run(self, attempt: Attempt, save: Callable[[], None]) -> JobRecord:
        def on_start(run_id: str) -> None:
            attempt.run_id = run_id
            save()

        reasons = "; ".join(f"{each.kind} {each.reason!r}" for each in attempt.triggers[:5])
        with self._job_lock:
            log.info("Job %s begins, for: %s", attempt.id, reasons)
            try:
                result = self._runner.run(attempt.triggers, on_start)
            except (ConfigError, ModelError) as error:
                result = JobResult("failed", str(error))
        return self._record(attempt, result)

    def _record(self, attempt: Attempt, result: JobResult) -> JobRecord:
        record = JobRecord(
            id=attempt.id,
            ended=datetime.now(UTC),
            window=self.state.now,
            triggers=attempt.triggers,
            outcome=result.outcome,
            detail=result.detail,
            version=result.version,
            run_id=attempt.run_id,
        )
        self._metadata_store.add_job(record)
        log.info("%s", record)
        return record

    def _save(self) -> None:
        self.state.save(self._metadata_store)
