"""Decides when to retrain. It counts windows of event time, and never reads a clock."""

import msgspec

from ...archive import Alarm, MetadataStore, Trigger
from ...config import FORMAT_VERSION, Config
from ...labels import Maturity
from ..monitoring import WindowReport

_FILE = "trainer/agenda.json"
_MAX_PENDING = 1_000


class Attempt(msgspec.Struct):
    """A job that has begun. If a trainer finds one as it starts, the last trainer died in it.

    Attributes:
        deaths: How many trainers have died in it.
        errors: How often a `StorageError` has ended it while MLflow and the archive answered.
        run_id: The MLflow run of its latest try.
    """

    id: str
    triggers: list[Trigger]
    deaths: int = 0
    errors: int = 0
    run_id: str | None = None


class SchedulerState(msgspec.Struct):
    """All that a trainer must remember across a restart. The archive keeps it as its *agenda*.

    Attributes:
        offsets: The offset of the next request, for each partition of the topic `retrain`.
        next_windows: Each shard's first window that has not been monitored.
        alarm_windows: The window of the last alarm, for each shard and signal.
        alarm_models: The model that each of those alarms was about.
        last_job_window: The value of `now` when the last job began, or else the first window.
        new_labels: How many labels have come since the last job began.
        last_label_window: The last window in which a label came.
        follow_up_from: Follow-ups count from this window, when labels from after an alarm mature.
        follow_up_until: The first job at or after this window is the last follow-up.
        pending: The triggers that wait for a job.
        attempt: The job that is running.
    """

    v: int = FORMAT_VERSION
    offsets: dict[int, int] = {}
    next_windows: dict[int, int] = {}
    alarm_windows: dict[str, int] = {}
    alarm_models: dict[str, str] = {}
    last_job_window: int | None = None
    new_labels: int = 0
    last_label_window: int | None = None
    follow_up_from: int | None = None
    follow_up_until: int | None = None
    pending: list[Trigger] = []
    attempt: Attempt | None = None

    @classmethod
    def load(cls, metadata_store: MetadataStore) -> "SchedulerState":
        return metadata_store.read(_FILE, cls) or cls()

    def save(self, metadata_store: MetadataStore) -> None:
        metadata_store.write(_FILE, self)

    @property
    def now(self) -> int | None:
        """The first window that no shard has closed, or None before any has closed one."""
        return max(self.next_windows.values(), default=None)

    def enqueue(self, trigger: Trigger) -> None:
        """Add a reason for the next job. One with an id is always kept: somebody waits for it."""
        if trigger not in self.pending and (trigger.id or len(self.pending) < _MAX_PENDING):
            self.pending.append(trigger)

    def observe(self, report: WindowReport, config: Config) -> list[Alarm]:
        """Take in a closed window. Return its alarms, except those that `drift.quiet` silences."""
        self.next_windows[report.shard] = report.window + 1
        if self.last_job_window is None:
            self.last_job_window = report.window
        if report.labels and report.shard == min(self.next_windows):  # every shard reads all labels
            self.new_labels += report.labels
            self.last_label_window = report.window
        raised = []
        for alarm in report.alarms:
            key = f"{alarm.shard} {alarm.signal}"
            if self._is_silenced(key, alarm, config):
                continue
            self.alarm_windows[key], self.alarm_models[key] = alarm.window, alarm.model
            raised.append(alarm)
            if config.retrain.on_alarm:
                self.enqueue(Trigger("alarm", f"Window {alarm.window}: {alarm.detail}"))
                self.plan_follow_ups(alarm.window + Maturity.of(config).windows, config)
        return raised

    def plan_follow_ups(self, start: int, config: Config) -> None:
        """Plan jobs from the window `start` on, when the labels that they are for begin to mature.

        Follow-ups that are planned already are extended, and not put off.
        """
        if self.follow_up_from is None or not self._is_following_up():
            self.follow_up_from = start
        end = start + config.periods.follow_up_for
        self.follow_up_until = (
            end if self.follow_up_until is None else max(end, self.follow_up_until)
        )

    def due(self, config: Config, *, has_champion: bool) -> list[Trigger]:
        """All the reasons to run a job now."""
        triggers, periods = list(self.pending), config.periods
        if (now := self.now) is None or self.last_job_window is None:
            return triggers
        elapsed = now - self.last_job_window
        if 0 < periods.schedule <= elapsed:
            triggers.append(Trigger("schedule", f"{elapsed:,} windows have passed."))
        if 0 < config.retrain.every_labels <= self.new_labels:
            triggers.append(Trigger("schedule", f"{self.new_labels:,} labels have come."))
        if triggers:
            # On short windows, one change sets off each signal of each shard at another time.
            too_soon = periods.day > 1 and elapsed < periods.day
            return [] if too_soon and all(each.kind == "alarm" for each in triggers) else triggers
        if not 0 < periods.follow_up_every <= elapsed:
            return []
        if not has_champion:
            return [Trigger("first_model", "The stream has no champion.")]
        if self._is_following_up() and self._has_new_mature_labels(now, config):
            return [Trigger("follow_up", "More labels have matured.")]
        return []

    def begin(self, id: str, triggers: list[Trigger]) -> Attempt:
        """Record that a job begins, for all the triggers so far."""
        self.attempt, self.pending = Attempt(id, triggers), []
        self.last_job_window, self.new_labels = self.now, 0
        return self.attempt

    def _is_silenced(self, key: str, alarm: Alarm, config: Config) -> bool:
        if key not in self.alarm_windows:
            return False
        # An alarm leads to a promotion, and must not hide the new model's flood of alerts.
        if alarm.signal == "alert_rate" and alarm.model != self.alarm_models.get(key, alarm.model):
            return False
        return alarm.window - self.alarm_windows[key] <= config.periods.quiet

    def _is_following_up(self) -> bool:
        last, until = self.last_job_window, self.follow_up_until
        return until is not None and (last is None or last < until)

    def _has_new_mature_labels(self, now: int, config: Config) -> bool:
        """Whether windows from after the alarm are mature, with labels that the last job lacked."""
        start = self.follow_up_from
        if start is not None and now - start < config.periods.follow_up_every:
            return False
        if self.new_labels:
            return True
        # Labels that came before the last job are new to the next if they were not mature then.
        last_label, last_job = self.last_label_window, self.last_job_window
        if last_label is None or last_job is None:
            return False
        return not Maturity.of(config).is_mature(last_label, last_job)
