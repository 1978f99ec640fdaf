"""One case, with all that its page shows."""

import hashlib
from collections import defaultdict
from dataclasses import dataclass, replace
from datetime import datetime

from ....archive import MOVED, UserAction, key_of
from ....cases import Casebook, Handling
from ....features import counted
from ..holds import holds_among
from ..labels import add_authors
from ..queries import Row, SqlCursor, id_table
from ..verdicts import SAID

_LISTED_IDS = 5


@dataclass(slots=True)
class Party:
    """An account in a case, with its alerted payments on each side, and the money moved."""

    account: str
    alerts: int = 0
    made: int = 0
    paid: float = 0
    got: int = 0
    received: float = 0


@dataclass(frozen=True, slots=True)
class CaseEvent:
    """Something that a person did to a case, or to one of its alerts.

    Attributes:
        verified: Whether an identity provider vouched for `who`.
        what: The deed in words, to follow the name.
        note: The text of a note.
    """

    time: datetime
    who: str
    verified: bool
    what: str
    note: str = ""


@dataclass(frozen=True, slots=True)
class Case:
    """A case as it stands.

    Attributes:
        totals: Its row in the index's `cases`. It is empty once every alert has left it.
        alerts: In the order of time, each with its label's author, its `key` for forms, and
            whether it is `new` since the case was closed.
        events: What people have done, oldest first.
        holds: Those of its payments that `serve` has held.
        merges: The cases that were merged into it, or into those, oldest first.
    """

    id: str
    handling: Handling
    totals: Row
    alerts: list[Row]
    events: list[CaseEvent]
    merges: list[Row]
    holds: list[Row]

    @property
    def parties(self) -> list[Party]:
        """The accounts of its alerts, those with the most first."""
        parties: dict[str, Party] = {}
        for alert in self.alerts:
            for account in dict.fromkeys(accounts_of(alert)):
                parties.setdefault(account, Party(account)).alerts += 1
            if alert["kind"] == "edge":
                payer, payee = parties[alert["src"]], parties[alert["dst"]]
                payer.made, payer.paid = payer.made + 1, payer.paid + (alert["moved"] or 0)
                payee.got, payee.received = payee.got + 1, payee.received + (alert["moved"] or 0)
        return sorted(parties.values(), key=lambda each: -each.alerts)

    @property
    def has_amounts(self) -> bool:
        return any(each["amount"] is not None for each in self.alerts)

    @property
    def latest(self) -> int:
        """The index's number of its latest alert."""
        return max((each["n"] for each in self.alerts), default=0)

    def without_cleared(self) -> "Case":
        return replace(self, alerts=[each for each in self.alerts if each["label"] != 0])

    @property
    def report_version(self) -> str:
        """A digest of its report as that stands, which the report's form sends back."""
        return hashlib.sha256(repr(self.handling.filing).encode()).hexdigest()[:16]

    def version(self, up_to: int) -> str:
        """A digest of the alerts numbered up to `up_to` and of their labels.

        A form sends it back, so that an action applies to what its page showed. Later alerts
        leave it as it is, or a busy case could never be settled.
        """
        seen = sorted((each["n"], each["version"]) for each in self.alerts if each["n"] <= up_to)
        return hashlib.sha256(repr(seen).encode()).hexdigest()[:16]


def accounts_of(alert: Row) -> list[str]:
    return [alert["src"], alert["dst"]] if alert["kind"] == "edge" else [alert["id"]]


def read_case(cursor: SqlCursor, casebook: Casebook, id: str) -> Case | None:
    """The case that has an id, or into which that case has been merged."""
    id = casebook.survivor(id)
    numbers = cursor.table("SELECT n FROM placed WHERE case_id = $id", id=id)
    alerts = cursor.rows(
        f"""SELECT *, {MOVED} AS moved FROM labelled_alerts WHERE n IN (FROM numbers)
        ORDER BY time, "window", id""",
        numbers=numbers,
    )
    handling, actions = casebook.handling(id), casebook.history(id)
    if not (alerts or actions):
        return None
    add_authors(cursor, alerts)
    for alert in alerts:
        key = alert["shard"], alert["id"], alert["window"]
        alert["new"] = handling.state == "closed" and key not in handling.closed_with
        alert["key"] = f"{key_of(alert['shard'], alert['id'])}-{alert['window']}"
    parts = casebook.parts(id)
    events = [_event(action, parts) for action in actions] + _verdicts(cursor, alerts, actions)
    return Case(
        id=id,
        handling=handling,
        totals=cursor.row("FROM cases WHERE case_id = $id AND alerts > 0", id=id),
        alerts=alerts,
        events=sorted(events, key=lambda each: each.time),
        merges=cursor.rows(
            "FROM merges WHERE case_id IN $parts ORDER BY time, merged", parts=parts
        ),
        holds=holds_among(cursor, [each["n"] for each in alerts]),
    )


def _event(action: UserAction, parts: list[str]) -> CaseEvent:
    match action.action:
        case "assign" if action.text == action.who:
            what = "took the case"
        case "assign":
            what = f"gave the case to {action.text}" if action.text else "left it with no owner"
        case "set_state":
            what = f"marked it {action.text}"
        case "note":
            what = "wrote a note"
        case "report" if filing := action.filing:
            what = f"marked it to be reported by {filing.deadline}"
            what = (
                f"recorded its report as filed, as {filing.reference}" if filing.reference else what
            )
        case "report":
            what = "decided that it is not to be reported"
        case "settle":
            what = _settled(action)
        case "release" | "reject":
            what = (
                f"{'released' if action.action == 'release' else 'rejected'} {action.alerts[0].id}"
            )
        case _:
            what = _moved(action, parts)
    if action.subject in parts[1:]:
        what += f", in {action.subject}"
    note = action.text if action.action == "note" else ""
    time = action.time.replace(tzinfo=None)
    return CaseEvent(time, action.who, bool(action.verified_as), what, note)


def _settled(action: UserAction) -> str:
    ids = defaultdict(list)
    for id, verdict, _ in action.verdicts:
        ids[verdict].append(id)
    said = [
        f"{verdict.replace('_', ' ')} of {_listed(ids[verdict])}"
        for verdict in ("fraud", "not_fraud")
        if ids[verdict]
    ]
    return f"said {', and '.join(said)}"


def _moved(action: UserAction, parts: list[str]) -> str:
    if action.subject not in parts:
        ids = [each.id for each in action.alerts if each.case_id in parts]
        return f"moved {_listed(ids)} out, to {action.subject}"
    sources = ", ".join(dict.fromkeys(each.case_id or "no case" for each in action.alerts))
    return f"moved {_listed([each.id for each in action.alerts])} in, from {sources}"


def _listed(ids: list[str]) -> str:
    more = ", …" if len(ids) > _LISTED_IDS else ""
    return f"{counted(len(ids), 'alert')} ({', '.join(ids[:_LISTED_IDS])}{more})"


def _verdicts(cursor: SqlCursor, alerts: list[Row], actions: list[UserAction]) -> list[CaseEvent]:
    """The verdicts on the alerts that were given on their own pages, or in other cases."""
    settled = {(label.partition, label.offset) for a in actions for *_, label in a.verdicts}
    wanted = id_table(each["id"] for each in alerts)
    return [
        CaseEvent(row["time"], row["who"], row["verified"], f"{SAID[row['label']]}, on {row['id']}")
        for row in cursor.rows("FROM own_labels SEMI JOIN wanted USING (id)", wanted=wanted)
        if (row["partition"], row["offset"]) not in settled
    ]
