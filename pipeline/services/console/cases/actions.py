"""What an analyst can do to a case."""

import secrets
from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal

from msgspec.structs import replace

from .....streams.errors import ConfigError
from ....archive import VERDICTS, CaseAlert, Filing, UserAction, Verdict
from ....cases import STATES
from ....features import counted, moment
from ..audit import Actor, AuditLog
from ..backend import AppContext
from ..queries import Row
from ..security import LONGEST_NAME
from ..verdicts import StalePage, Verdicts, verdicts_for
from .case import Case, read_case

LONGEST_NOTE = 10_000  # characters
LONGEST_NARRATIVE = 20_000
MOST_ALERTS = 2_000  # in a case into which more are moved

_OPPOSITES: dict[Verdict, Verdict] = {"fraud": "not_fraud", "not_fraud": "fraud"}


@dataclass(frozen=True, slots=True)
class ShownCase:
    """What a case's page showed: its `Case.latest` and `Case.version`, its owner and its state."""

    case_id: str
    latest: int
    version: str
    owner: str
    state: str


class CaseActions:
    """The actions on cases. Each returns a message for the user, or raises our own errors.

    An action that rests on what its page showed is refused if a colleague has changed that.
    """

    def __init__(self, context: AppContext, verdicts: Verdicts) -> None:
        self._context, self._verdicts, self._audit = context, verdicts, AuditLog(context)
        self._lock = verdicts.lock

    def add_note(self, actor: Actor, case_id: str, text: str) -> str:
        if not (text := text.replace("\r\n", "\n").strip()):
            raise ConfigError("The note is empty.")
        if len(text) > LONGEST_NOTE:
            raise ConfigError(f"A note may have {LONGEST_NOTE:,} characters, not {len(text):,}.")
        case = self._read(case_id)
        return self._audit.record(actor, "note", case.id, "The note has been added.", text=text)

    def assign(self, actor: Actor, seen: ShownCase, owner: str) -> str:
        """Give the case to somebody or, with "", to nobody."""
        if len(owner := owner.strip()) > LONGEST_NAME:
            raise ConfigError(f"An owner's name may have {LONGEST_NAME} characters.")
        with self._lock:
            case = self._read(seen.case_id)
            if case.handling.owner != seen.owner:
                raise StalePage(
                    f"the case has gone to {case.handling.owner or 'nobody'} meanwhile."
                )
            detail = f"The case is with {owner or 'nobody'}."
            return self._audit.record(actor, "assign", case.id, detail, text=owner)

    def set_state(self, actor: Actor, seen: ShownCase, state: str) -> str:
        if state not in STATES:
            raise ConfigError(f"A case's state is one of: {', '.join(STATES)}.")
        with self._lock:
            case = self._read(seen.case_id)
            _require_state(case, seen)
            alerts = self._as_seen(case, seen) if state == "closed" else []
            return self._record_state(actor, case, state, alerts)

    def settle(
        self,
        actor: Actor,
        seen: ShownCase,
        verdict: Verdict,
        exceptions: Collection[str],
        *,
        exceptions_get: Literal["opposite", "nothing"],
        close: bool,
    ) -> str:
        """Give one verdict to the alerts that the page showed.

        Those whose keys are in `exceptions` get the opposite verdict or none, by `exceptions_get`.
        """
        with self._lock:
            case = self._read(seen.case_id)
            alerts = self._as_seen(case, seen)
            _ticked(alerts, exceptions)
            if close:
                _require_state(case, seen)
            wanted: list[tuple[Row, Verdict]] = [
                (alert, _OPPOSITES[verdict] if alert["key"] in exceptions else verdict)
                for alert in alerts
                if alert["key"] not in exceptions or exceptions_get == "opposite"
            ]
            _require_one_verdict_each(alerts, exceptions)
            message = self._publish(actor, case, wanted)
            if close:
                message += f" {self._record_state(actor, case, 'closed', alerts)}"
            return message

    def move_out(self, actor: Actor, seen: ShownCase, keys: Collection[str], target: str) -> str:
        """Move some of a case's alerts to the `target` or, with "", to a new case."""
        with self._lock:
            case = self._read(seen.case_id)
            if not keys:
                raise ConfigError("Tick the alerts to move.")
            return self.move(actor, _ticked(case.alerts, keys), target)

    def move_one(self, actor: Actor, alert: Row, source: str, target: str) -> str:
        """Move an alert whose page showed it in the case `source` or, with "", in none."""
        with self._lock:
            now = self._cases_of([alert]).get(alert["n"], "")
            if now != self._context.index.cases.casebook.survivor(source):
                raise StalePage(f"the alert has been moved to {now} meanwhile.")
            return self.move(actor, [alert], target)

    def move(self, actor: Actor, alerts: list[Row], target: str) -> str:
        """Move alerts, from whichever cases they are in, to the `target` or to a new case."""
        with self._lock:
            sources = self._cases_of(alerts)
            if target := target.strip().upper():
                target = (case := self._read(target)).id
                if not (alerts := [each for each in alerts if sources.get(each["n"]) != target]):
                    raise ConfigError(f"That is in {target} already.")
                if len(case.alerts) + len(alerts) > MOST_ALERTS:
                    raise ConfigError(f"A case may have {MOST_ALERTS:,} alerts.")
            target = target or f"M-{secrets.token_hex(5).upper()}"
            moved = [replace(_named(each), case_id=sources.get(each["n"])) for each in alerts]
            detail = f"Moved {counted(len(moved), 'alert')} to {target}."
            said = self._audit.record(actor, "move", target, detail, alerts=moved)
            left = {sources[each["n"]] for each in alerts if each["n"] in sources}
            return " ".join([said, *filter(None, map(self._left_behind, sorted(left)))])

    def report(self, actor: Actor, case_id: str, seen: str, filing: Filing | None) -> str:
        """Say how a case's report stands, if its `report_version` is still the one `seen`."""
        if filing and len(filing.narrative) > LONGEST_NARRATIVE:
            raise ConfigError(f"A narrative may have {LONGEST_NARRATIVE:,} characters.")
        if filing and len(filing.reference) > LONGEST_NAME:
            raise ConfigError(f"A reference may have {LONGEST_NAME} characters.")
        with self._lock:
            if (case := self._read(case_id)).report_version != seen:
                raise StalePage("a colleague has changed the report meanwhile.")
            if filing == (before := case.handling.filing):
                return "The report is as it was."
            if before and before.reference and not (filing and filing.reference):
                raise ConfigError(
                    f"It has been filed, as {before.reference}. That cannot be undone."
                )
            detail = "The case is not to be reported."
            if filing:
                detail = (
                    f"The report is {'filed' if filing.reference else f'due by {filing.deadline}'}."
                )
            part = case.handling.filed_under or case.id
            return self._audit.record(actor, "report", part, detail, filing=filing)

    def _left_behind(self, case_id: str) -> str:
        """What somebody who has taken alerts from a case should know of it, if anything."""
        case = self._read(case_id)
        whose = f"{case.id}, which is {owner}'s," if (owner := case.handling.owner) else case.id
        if not case.alerts:
            return f"{whose} has no alert left. Its notes and its history stay, under All."
        return f"They came from {whose[:-1]}." if owner else ""

    def _publish(self, actor: Actor, case: Case, wanted: list[tuple[Row, Verdict]]) -> str:
        """Publish the verdicts that change a label. An account gets one for all its alerts."""
        changes = {}
        for alert, verdict in wanted:
            if alert["label"] != VERDICTS[verdict]:
                changes.setdefault(alert["id"], (alert, verdict))
        steps = [(a, each) for a, verdict in changes.values() for each in verdicts_for(a, verdict)]
        if not steps:
            return "Those alerts had these verdicts already."

        def publish(action: UserAction) -> UserAction:
            settled = [
                replace(_named(alert), verdict=verdict, label=label)
                for (alert, verdict), label in zip(
                    steps, self._verdicts.publish(steps), strict=True
                )
            ]
            topic = self._context.config.own_labels_topic
            detail = f"Published {counted(len(changes), 'verdict')} to {topic}."
            return replace(action, detail=detail, alerts=settled)

        return self._audit.do(actor, "settle", case.id, publish)

    def _record_state(self, actor: Actor, case: Case, state: str, alerts: list[Row]) -> str:
        detail, named = f"The case is {state}.", list(map(_named, alerts))
        return self._audit.record(actor, "set_state", case.id, detail, text=state, alerts=named)

    def _as_seen(self, case: Case, seen: ShownCase) -> list[Row]:
        """The alerts that the page showed, provided that they and their labels are the same."""
        if case.version(seen.latest) != seen.version:
            last = case.events[-1] if case.events else None
            lately = (
                f" The last to act was {last.who}, who {last.what}, at {moment(last.time)}."
                if last
                else ""
            )
            raise StalePage(f"the case's alerts or their verdicts have changed meanwhile.{lately}")
        return [each for each in case.alerts if each["n"] <= seen.latest]

    def _cases_of(self, alerts: list[Row]) -> dict[int, str]:
        """The case that holds each of some alerts, by the alert's number."""
        with self._context.index.transaction() as cursor:
            placed = cursor.rows("FROM placed WHERE n IN $all", all=[each["n"] for each in alerts])
        return {each["n"]: each["case_id"] for each in placed}

    def _read(self, case_id: str) -> Case:
        index = self._context.index
        with index.transaction() as cursor:
            if case := read_case(cursor, index.cases.casebook, case_id):
                return case
        raise ConfigError(f"There is no case {case_id[:100]!r}.")


def _require_state(case: Case, seen: ShownCase) -> None:
    if case.handling.state != seen.state:
        raise StalePage(f"the case has been marked {case.handling.state} meanwhile.")


def _ticked(alerts: list[Row], keys: Collection[str]) -> list[Row]:
    if len(found := [each for each in alerts if each["key"] in keys]) < len(keys):
        raise StalePage("some of those alerts have left this case meanwhile.")
    return found


def _require_one_verdict_each(alerts: list[Row], exceptions: Collection[str]) -> None:
    excepted = {each["id"] for each in alerts if each["key"] in exceptions}
    if both := [a["id"] for a in alerts if a["id"] in excepted and a["key"] not in exceptions]:
        raise ConfigError(f"A verdict holds for every alert on {both[0]!r}. Tick all, or none.")


def _named(alert: Row) -> CaseAlert:
    return CaseAlert(alert["shard"], alert["id"], alert["window"])
