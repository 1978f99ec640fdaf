"""Stored records of format 1, and what each is in the present format.

Some are never rewritten, and so pass through here whenever they are read: models and policies,
which are known by the hashes of their files, and the archive's rows.
"""

import hashlib
import sqlite3
from collections.abc import Mapping
from typing import Any

import msgspec

from ...streams.records import PAYMENT_DETAILS
from ...streams.windowing import FOREVER, NEVER

Record = dict[str, Any]

_DETAILS = dict.fromkeys(PAYMENT_DETAILS)
# The columns that a table's files may lack, and the values that their rows read as.
MISSING_COLUMNS: dict[str, dict[str, Any]] = {
    "edges": {"links": [], **_DETAILS},
    **dict.fromkeys(("scores", "shadow_scores", "revisions", "suspects"), _DETAILS),
    "labels": {"undecided": None, "undated": None},
    "alerts": {"action": "review", "rules": [], "previous": None, "revised_in": None, **_DETAILS},
    "case_log": {"revised_in": None, "status": None},
}

_COMMIT_DEFAULTS: Record = {
    "topic_ids": {},
    "policy": "threshold",
    "spilled": {},
    "warmup_samples": {},
    "cases_opened": 0,
    "components": ["accounts", "pairs"],
    "label_dates_checked_from": FOREVER,
    "own_times_from": FOREVER,
    "earlier": [],
    "rebuilt": None,
    "refill": None,
}
_AGENDA_NAMES = {
    "watched": "next_windows",
    "alarmed": "alarm_windows",
    "counted_from": "last_job_window",
}
_JOURNAL_SQL = """
PRAGMA secure_delete = ON;  -- so that the requests' bodies stay in no free page
BEGIN;
ALTER TABLE outbox DROP COLUMN request;
ALTER TABLE outbox RENAME COLUMN circumstances TO context;
-- What the journal has sent to Kafka it has not kept, and so cannot send to the worker.
INSERT OR IGNORE INTO marks SELECT 'the worker', value FROM marks WHERE name = 'Kafka';
PRAGMA user_version = 2;
COMMIT;
"""


class Snapshot1(msgspec.Struct, frozen=True):
    """A snapshot of history in format 1, where `files` has one Parquet file for each table."""

    sequence: int
    first_open: int
    last_scored: int | None
    files: dict[str, str]
    complete_from: dict[str, int] = {}


class Commit1(msgspec.Struct, frozen=True):
    """The parts of a commit in format 1 that `upgraded_record` cannot carry over by itself.

    Attributes:
        packing: How outputs were sent, which the present format leaves to the config.
    """

    snapshot: Snapshot1 | None
    base: Snapshot1 | None
    anchors: list[Snapshot1]
    earlier: list[Snapshot1] = []
    packing: dict[str, str] = msgspec.field(
        default_factory=lambda: {"partitioner": "crc32", "compression": "gzip"}
    )

    @property
    def snapshots(self) -> dict[int, Snapshot1]:
        """Each distinct snapshot, by its sequence number."""
        kept = filter(None, (self.snapshot, self.base, *self.anchors, *self.earlier))
        return {each.sequence: each for each in kept}


class Versioned(msgspec.Struct):
    """Just the format that a record names, or 0."""

    v: int = 0


def is_format_1(data: bytes) -> bool:
    """Whether JSON is a record of format 1. Damage is left for the record's reader to report."""
    return _format_named_in(data) == 1


def is_format_1_card(data: bytes) -> bool:
    """Whether a model's `card.json` is of format 1, whose cards named no format."""
    return _format_named_in(data) == 0


def upgraded_record(data: bytes, snapshot_files: Mapping[int, Any] | None = None) -> bytes:
    """A JSON record in the present format. One of any format but 1 comes back as it is.

    Args:
        snapshot_files: For a commit, the converted files of each snapshot, by its sequence
            number. Any other snapshot is left with no files.
    """
    if not is_format_1(data):
        return data
    match record := msgspec.json.decode(data):
        case {"fingerprint": dict(), "progress": dict()}:
            record = _commit(record, data, snapshot_files or {})
        case {"rules": _, "lists": _}:  # a policy
            record = {"dialect": 1, "zone": ""} | record
        case {"watched": _}:  # the trainer's agenda
            record = _renamed(record, _AGENDA_NAMES)
    return msgspec.json.encode(record | {"v": 2})


def upgraded_model(files: dict[str, bytes]) -> dict[str, bytes]:
    """A model's files, by name, in the present format."""
    upgraded = dict(files)
    for name, data in files.items():
        if name == "card.json" and is_format_1_card(data):
            upgraded[name] = msgspec.json.encode(_card(msgspec.json.decode(data)))
        elif name.endswith("detector.json"):  # which may hold NaN, and so is not strictly JSON
            upgraded[name] = data.replace(b'"v": 1,', b'"v": 2,', 1)
    return upgraded


def upgrade_journal(database: sqlite3.Connection) -> None:
    """Bring a server's journal to the present format, in one transaction."""
    if database.execute("PRAGMA user_version").fetchone() == (1,):
        database.executescript(_JOURNAL_SQL)


def _format_named_in(data: bytes) -> int | None:
    try:
        return msgspec.json.decode(data, type=Versioned).v
    except (msgspec.DecodeError, UnicodeDecodeError):
        return None


def _card(old: Record) -> Record:
    if not isinstance(fingerprint := old.get("fingerprint"), dict):
        return old  # which is damaged
    feature_set = old.get("feature_set") or _feature_set_in(fingerprint)
    return old | {"v": 2, "fingerprint": _completed(fingerprint), "feature_set": feature_set}


def _commit(old: Record, data: bytes, snapshot_files: Mapping[int, Any]) -> Record:
    def converted(snapshot: Snapshot1 | None) -> Record | None:
        if snapshot is None:
            return None
        files = snapshot_files.get(snapshot.sequence, {})
        return msgspec.structs.asdict(snapshot) | {"files": files}

    kept = msgspec.convert(old, Commit1)
    new = _COMMIT_DEFAULTS | _renamed(old, {"sketches": "warmup_samples"})
    new.pop("packing", None)
    progress = _renamed(old["progress"], {"seam": "boundary"})
    if progress.get("advanced_at") is None:
        progress["advanced_at"] = progress.get("heard_at", NEVER)
    if isinstance(boundary := progress.get("boundary"), dict):
        progress["boundary"] = _renamed(boundary, {"judged": "checked"})
    if isinstance(scoring := old.get("scoring"), dict):
        feature_set = scoring.get("feature_set") or _feature_set_in(old["fingerprint"])
        defaults = {"rules_alert_in_sample": False, "validation": {}}
        new["scoring"] = defaults | scoring | {"feature_set": feature_set}
    return new | {
        "id": hashlib.sha256(data).hexdigest()[:32],  # by which a rebuild has named the commit
        "made_at": old.get("made_at") or max(progress.get("heard_at", 0), 0),
        "fingerprint": _completed(old["fingerprint"]),
        "progress": progress,
        "snapshot": converted(kept.snapshot),
        "base": converted(kept.base),
        "anchors": list(map(converted, kept.anchors)),
        "earlier": list(map(converted, kept.earlier)),
        "unfinished": [],
    }


def _completed(fingerprint: Record) -> Record:
    """A fingerprint with the settings that did not exist when it was stored."""
    of_archive = {"edges.normalise_ids": False} if "window.sharding" in fingerprint else {}
    return {"edges.links": []} | of_archive | fingerprint


def _feature_set_in(fingerprint: Record) -> str:
    """The feature set of a model or a commit that names none."""
    return "paper" if fingerprint.get("history.features") == "paper" else "v1"


def _renamed(record: Record, names: Mapping[str, str]) -> Record:
    return {names.get(key, key): value for key, value in record.items()}
