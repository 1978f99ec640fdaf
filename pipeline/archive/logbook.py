"""What the trainer keeps in the archive: its alarms, its jobs, and what it has yet to do.

trainer/alarms/<shard>-<window>-<signal>.json
trainer/jobs/<id>.json
trainer/agenda.json
trainer/heartbeat.json
"""

import uuid
from collections.abc import Container, Iterator
from datetime import datetime
from typing import Literal, TypeVar

import msgspec

from .commit import FORMAT_VERSION, decode_versioned
from .store import Store

_T = TypeVar("_T")


class Alarm(msgspec.Struct, frozen=True):
    """`window` is the one whose close raised it."""

    shard: int
    window: int
    model: str
    signal: Literal["alert_rate", "scores", "pr_auc"]
    detail: str
    v: int = FORMAT_VERSION


class Trigger(msgspec.Struct, frozen=True):
    """A reason to retrain. A request may carry an `id`, by which its sender finds the job."""

    kind: Literal["request", "alarm", "follow_up", "schedule", "first_model"]
    reason: str = ""
    id: str = ""


JobOutcome = Literal["promoted", "passed", "shadow", "refused", "skipped", "failed"]
_HEADLINES: dict[JobOutcome, str] = {
    "promoted": "Version {0} passed the gate, and is the champion.",
    "passed": "Version {0} passed the gate. To serve it: deftstream models promote {0}.",
    "shadow": "Version {0} passed the gate, and is on trial as the challenger.",
    "refused": "The gate refused version {0}.",
    "skipped": "Nothing was trained.",
    "failed": "The job failed.",
}


class JobRecord(msgspec.Struct, frozen=True):
    """`window` was the oldest one open. Ids sort in the order of time."""

    id: str
    ended: datetime
    window: int | None
    triggers: list[Trigger]
    outcome: JobOutcome
    detail: str
    version: str | None = None
    run_id: str | None = None
    v: int = FORMAT_VERSION

    def __str__(self) -> str:
        return f"{_HEADLINES[self.outcome].format(self.version)} {self.detail}"


class Logbook:
    def __init__(self, store: Store) -> None:
        self._store = store

    def add_alarm(self, alarm: Alarm) -> None:
        self.write(f"alarms/{alarm.shard}-{alarm.window}-{alarm.signal}.json", alarm)

    def add_job(self, job: JobRecord) -> None:
        self.write(f"jobs/{job.id}.json", job)

    def alarms(self) -> list[Alarm]:
        return sorted(self._each("alarms", Alarm, ()), key=lambda alarm: alarm.window)

    def jobs(self, but: Container[str] = ()) -> list[JobRecord]:
        return list(self._each("jobs", JobRecord, but))

    def read(self, name: str, kind: type[_T]) -> _T | None:
        if not self._store.exists(file := f"trainer/{name}"):
            return None
        return decode_versioned(self._store.read_bytes(file), kind, self._store.locate(file))

    def write(self, name: str, record: msgspec.Struct) -> None:
        draft = f"trainer/{uuid.uuid4().hex}.draft"
        self._store.write_whole(f"trainer/{name}", msgspec.json.encode(record), draft)

    def _each(self, folder: str, kind: type[_T], but: Container[str]) -> Iterator[_T]:
        for name in sorted(self._store.names(f"trainer/{folder}")):
            wanted = name.endswith(".json") and name.removesuffix(".json") not in but
            if wanted and (record := self.read(f"{folder}/{name}", kind)):
                yield record
