"""The small JSON records that the trainer and the console keep in the archive.

trainer/alarms/<shard>-<window>-<signal>.json
trainer/jobs/<id>.json
trainer/agenda.json (the scheduler's state: pending triggers, and how far it has read)
trainer/heartbeat.json
console/actions/<id>.json
"""

import uuid
from collections.abc import Container
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime
from functools import partial
from typing import Literal, TypeVar, get_args

import msgspec

from ..config import FORMAT_VERSION
from .commit import decode_versioned
from .store import Store

_T = TypeVar("_T")

_READERS = 8  # each mostly waits for an object store


class Alarm(msgspec.Struct, frozen=True):
    """A change in a model's scores or quality, found when `window` closed."""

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
    """How a retraining job ended.

    Attributes:
        id: A unique id that sorts by time, from `new_id`.
        window: The stream's oldest open window when the job ended, as the trainer last saw it.
        version: The model version that the job registered, if any.
        run_id: The job's MLflow run.
    """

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


Verdict = Literal["fraud", "not_fraud", "withdraw"]
CaseActionName = Literal[
    "settle", "assign", "set_state", "note", "move", "release", "reject", "report"
]
AccountVerdict = Literal["confirm_account", "clear_account", "unlabel_account"]
ModelActionName = Literal["retrain", "request_promotion", "promote", "roll_back"]
RuleActionName = Literal[
    "propose_change", "start_trial", "request_change", "approve_change", "drop_change"
]
ActionName = Literal[Verdict, AccountVerdict, CaseActionName, ModelActionName, RuleActionName]
# The label that each verdict becomes.
VERDICTS: dict[str, Literal[0, 1] | None] = {"fraud": 1, "not_fraud": 0, "withdraw": None}
ACCOUNT_VERDICTS = dict(zip(get_args(AccountVerdict), VERDICTS.values(), strict=True))


class Published(msgspec.Struct, frozen=True):
    """The label that a verdict became: its date in ticks (µs or steps), and its place in Kafka."""

    known_at: int
    partition: int
    offset: int


class CaseAlert(msgspec.Struct, frozen=True, omit_defaults=True):
    """One of the alerts in an action on a case.

    Attributes:
        case_id: The case from which it was moved, if any.
        verdict: The verdict with which it was settled, if any.
    """

    shard: int
    id: str
    window: int
    case_id: str | None = None
    verdict: Verdict | None = None
    label: Published | None = None

    @property
    def key(self) -> tuple[int, str, int]:
        return self.shard, self.id, self.window


class Filing(msgspec.Struct, frozen=True):
    """A case's report to the authorities. It has a `reference` once it has been filed."""

    deadline: date
    narrative: str
    reference: str = ""


class UserAction(msgspec.Struct, frozen=True):
    """The audit record of something that was asked of the console. It is written before the act.

    Attributes:
        id: A unique id that sorts by time, from `new_id`.
        who: The user's name.
        address: The address that the request came from.
        subject: The id of an alert, an account, a case or a proposal, or a model's version.
        verified_as: The identity provider's id for the user. It is "" if nothing verified `who`.
        text: A case's new owner, its new state, or a note on it.
        alerts: The alerts that it was about, or with which a case was closed.
        filing: For the action "report", how the report then stood. None: there is to be none.
    """

    id: str
    time: datetime
    who: str
    address: str
    action: ActionName
    subject: str
    outcome: Literal["begun", "done", "failed"] = "begun"
    detail: str = ""
    label: Published | None = None
    verified_as: str = ""
    text: str = ""
    alerts: list[CaseAlert] = []
    filing: Filing | None = None
    v: int = FORMAT_VERSION

    @property
    def verdicts(self) -> list[tuple[str, str, Published]]:
        """The id, the verdict and the label of each verdict on an alert that it has published."""
        if self.label and self.action in VERDICTS:
            return [(self.subject, self.action, self.label)]
        return [(a.id, a.verdict, a.label) for a in self.alerts if a.verdict and a.label]


def new_id() -> str:
    """A unique id that sorts in the order of time."""
    return f"{datetime.now(UTC):%Y%m%dT%H%M%S%f}-{uuid.uuid4().hex[:6]}"


class MetadataStore:
    """Reads and writes the trainer's and the console's records, one JSON file each."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def add_alarm(self, alarm: Alarm) -> None:
        self.write(f"trainer/alarms/{alarm.shard}-{alarm.window}-{alarm.signal}.json", alarm)

    def add_job(self, job: JobRecord) -> None:
        self.write(f"trainer/jobs/{job.id}.json", job)

    def save_action(self, action: UserAction) -> None:
        """Write an action's record, replacing any earlier record with its id."""
        self.write(f"console/actions/{action.id}.json", action)

    def alarms(self) -> list[Alarm]:
        return sorted(self._each("trainer/alarms", Alarm), key=lambda alarm: alarm.window)

    def jobs(self, exclude: Container[str] = (), last: int | None = None) -> list[JobRecord]:
        """The finished jobs, oldest first.

        Args:
            exclude: The ids of jobs to leave out.
            last: Read only this many of the latest jobs, counted before any is excluded.
        """
        return self._each("trainer/jobs", JobRecord, exclude, last)

    def job(self, id: str) -> JobRecord | None:
        return self.read(f"trainer/jobs/{id}.json", JobRecord)

    def actions(self, exclude: Container[str] = (), last: int | None = None) -> list[UserAction]:
        """The console's actions, oldest first. `jobs` describes the arguments."""
        return self._each("console/actions", UserAction, exclude, last)

    def read(self, file: str, kind: type[_T]) -> _T | None:
        """The record in a file, or None if there is no such file."""
        if (data := self._store.read_whole(file)) is None:
            return None
        return decode_versioned(data, kind, self._store.locate(file))

    def write(self, file: str, record: msgspec.Struct) -> None:
        temporary = f"{file.partition('/')[0]}/{uuid.uuid4().hex}.draft"
        self._store.write_whole(file, msgspec.json.encode(record), temporary)

    def _each(
        self, folder: str, kind: type[_T], exclude: Container[str] = (), last: int | None = None
    ) -> list[_T]:
        """Read a folder's records in the order of their names. `jobs` describes the arguments."""
        names = sorted(self._store.names(folder))
        files = [
            f"{folder}/{name}"
            for name in (names[-last:] if last else names)
            if name.endswith(".json") and name.removesuffix(".json") not in exclude
        ]
        with ThreadPoolExecutor(_READERS, "metadata") as readers:
            return [each for each in readers.map(partial(self.read, kind=kind), files) if each]
