"""When to retrain. The agenda is all that a trainer must remember, and has no clock."""

import msgspec

from ..archive.commit import FORMAT_VERSION
from ..archive.metadata_store import Alarm, MetadataStore, Trigger
from ..config.config import Config
from ..labels.maturity import Maturity
from .monitoring.monitor import Tick

_FILE = "trainer/agenda.json"
_MOST_PENDING = 1_000


class Attempt(msgspec.Struct):
    """A job that has begun. If the trainer finds one as it starts, the last trainer died in it."""

    id: str
    triggers: list[Trigger]
    deaths: int = 0
    errors: int = 0
    run_id: str | None = None


class SchedulerState(msgspec.Struct):
    v: int = FORMAT_VERSION
    offsets: dict[int, int] = {}  # of the next requests, by partition
    watched: dict[int, int] = {}  # each shard's first window that has not been seen
    alarmed: dict[str, int] = {}  # the window of each shard's and signal's last alarm
    counted_from: int | None = None  # the window of the last job, or the first of all
    new_labels: int = 0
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
        return max(self.watched.values(), default=None)

    def ask(self, trigger: Trigger) -> None:
        """Requests that pile up make one job, and those that nobody waits for need no list."""
        if trigger not in self.pending and (trigger.id or len(self.pending) < _MOST_PENDING):
            self.pending.append(trigger)

    def note(self, tick: Tick, config: Config) -> list[Alarm]:
        """Return the alarms that are news."""
        self.watched[tick.shard] = tick.window + 1
        if self.counted_from is None:
            self.counted_from = tick.window
        if tick.shard == min(self.watched):  # every shard reads all labels
            self.new_labels += tick.labels
        news = []
        for alarm in tick.alarms:
            key = f"{alarm.shard} {alarm.signal}"
            if key not in self.alarmed or alarm.window - self.alarmed[key] > config.drift.quiet:
                self.alarmed[key] = alarm.window
                news.append(alarm)
                if config.retrain.on_alarm:
                    self.ask(Trigger("alarm", f"Window {alarm.window}: {alarm.detail}"))
                    self.follow_up(alarm.window, config)
        return news

    def follow_up(self, window: int, config: Config) -> None:
        """A job straight after a change has no labels from it yet, so more must come."""
        self.follow_up_until = window + Maturity.of(config).windows + config.retrain.follow_up_for

    def due(self, config: Config, *, has_champion: bool) -> list[Trigger]:
        """All the reasons to run a job now."""
        triggers, settings = list(self.pending), config.retrain
        if (now := self.now) is None or self.counted_from is None:
            return triggers
        windows = now - self.counted_from
        if 0 < settings.every_windows <= windows:
            triggers.append(Trigger("schedule", f"{windows:,} windows have passed."))
        if 0 < settings.every_labels <= self.new_labels:
            triggers.append(Trigger("schedule", f"{self.new_labels:,} labels have come."))
        if not triggers and 0 < settings.follow_up_every <= windows:
            if not has_champion:
                triggers.append(Trigger("first_model", "The stream has no champion."))
            elif self.follow_up_until is not None and self.counted_from < self.follow_up_until:
                triggers.append(Trigger("follow_up", "More labels have matured."))
        return triggers

    def begin(self, id: str, triggers: list[Trigger]) -> Attempt:
        self.attempt, self.pending = Attempt(id, triggers), []
        self.counted_from, self.new_labels = self.now, 0
        return self.attempt
