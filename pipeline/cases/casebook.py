"""Cases as they stand: what the worker has gathered, with what analysts have done since.

The worker's part is in the table `case_log`, and the analysts' among the console's actions. Neither
writes the other's, so this is where the two are put together, for the console and for `query`.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Literal, get_args

import pyarrow as pa
import pyarrow.compute as pc

from ...streams.records import CaseUpdate
from ..archive import CaseActionName, Filing, UserAction
from ..engine import raised_in


def updates_in(log: pa.Table) -> list[CaseUpdate]:
    """The records for the topic `cases`: one for each case that has changed in each window.

    An alert is `added` to the case that it joined, even if that is merged in the same window.
    """
    added, merged, totals, into = defaultdict(list), defaultdict(list), {}, {}
    log = log.set_column(log.column_names.index("window"), "window", raised_in(log))
    wanted = ["shard", "window", "case_id", "id", "merged", "case_alerts", "case_amount"]
    alerts = log.filter(log["alert"]).select(wanted).to_pydict()
    for shard, window, case_id, id, others, count, amount in zip(*alerts.values(), strict=True):
        for other in others:
            totals[other, shard, window], into[other, shard, window] = (0, 0.0), case_id
        key = case_id, shard, window
        added[key].append(id)
        merged[key] += others
        totals[key] = count, round(amount, 6)
    updates = []
    for key, (count, amount) in totals.items():
        case_id, shard, window = key
        change = added[key], merged[key], count, amount, into.get(key)
        updates.append(CaseUpdate(case_id, shard, window, *change))
    return updates


class Merges:
    """The merges of cases, which may be added in any order, or twice.

    A case that has been merged lives on in its *survivor*, which takes over its alerts.
    """

    def __init__(self) -> None:
        self._survivors: dict[str, str] = {}
        self._parts: dict[str, list[str]] = {}  # the cases that each survivor has taken in

    def add_merges(self, log: pa.Table) -> list[str]:
        """Take in the merges among some rows of `case_log`, and return the merged cases."""
        merges = log.filter(pc.greater(pc.list_value_length(log["merged"]), pa.scalar(0)))
        found = []
        for row in merges.select(["case_id", "merged"]).to_pylist():
            found += row["merged"]
            survivor = self.survivor(row["case_id"])
            for merged in {self.survivor(each) for each in row["merged"]} - {survivor}:
                parts = [merged, *self._parts.pop(merged, [])]
                self._parts.setdefault(survivor, []).extend(parts)
                self._survivors |= dict.fromkeys(parts, survivor)
        return found

    def survivor(self, case_id: str) -> str:
        """The case that holds a case's alerts now: itself, unless it has been merged."""
        return self._survivors.get(case_id, case_id)

    def parts(self, case_id: str) -> list[str]:
        """A survivor's id, and then those of the cases that have been merged into it."""
        return [case_id, *self._parts.get(case_id, [])]

    def survivors(self, cases: Iterable[str] | None = None) -> pa.Table:
        """The `case_id` and the `survivor` of some cases, or of all that have been merged."""
        ids = list(self._survivors if cases is None else set(cases))
        columns = {"case_id": ids, "survivor": list(map(self.survivor, ids))}
        return pa.table(columns, pa.schema(dict.fromkeys(columns, pa.string())))


AlertKey = tuple[int, str, int]  # its shard, id and window
State = Literal["open", "investigating", "escalated", "closed"]
STATES: tuple[State, ...] = get_args(State)

_PLACES = pa.schema(
    {"shard": pa.int64(), "id": pa.string(), "window": pa.int64(), "case_id": pa.string()}
)


@dataclass(frozen=True, slots=True)
class Handling:
    """Who has a case, and how far they have got.

    Attributes:
        closed_with: The alerts that a closed case had when it was closed. Any other is new.
        filing: The case's report, if it is to have one. Of merged cases' reports, it is the one
            that is due first or, once all are filed, the last.
        filed_under: The part of the case whose report that is.
    """

    owner: str = ""
    state: str = "open"
    closed_with: frozenset[AlertKey] = frozenset()
    filing: Filing | None = None
    filed_under: str | None = None


class Casebook(Merges):
    """The merges of cases, and the actions on them. Either may be added in any order, or twice.

    A survivor takes over the history of its parts too. So the owner and the state of a case are
    those that were set last on any part of it.
    """

    def __init__(self) -> None:
        super().__init__()
        self._actions: dict[str, dict[str, UserAction]] = defaultdict(dict)  # by case, then by id
        self._moves: dict[AlertKey, UserAction] = {}

    def add_action(self, action: UserAction) -> set[str]:
        """Take in any action, and return the cases that it has changed."""
        if action.outcome != "done" or action.action not in get_args(CaseActionName):
            return set()
        cases = {action.subject, *(each.case_id for each in action.alerts if each.case_id)}
        for case_id in cases:
            self._actions[case_id][action.id] = action
        for alert in action.alerts if action.action == "move" else ():
            self._moves[alert.key] = max(action, self._moves.get(alert.key, action), key=_by_time)
        return set(map(self.survivor, cases))

    def history(self, case_id: str) -> list[UserAction]:
        """The actions on a survivor and on its parts, oldest first."""
        actions = {}
        for part in self.parts(case_id):
            actions |= self._actions.get(part, {})
        return sorted(actions.values(), key=_by_time)

    def handling(self, case_id: str) -> Handling:
        handling, filings = Handling(), dict[str, Filing | None]()
        for action in self.history(case_id):
            if action.action == "assign":
                handling = replace(handling, owner=action.text)
            elif action.action == "set_state":
                closed_with = frozenset(each.key for each in action.alerts)
                handling = replace(handling, state=action.text, closed_with=closed_with)
            elif action.action == "report":
                filings[action.subject] = action.filing
        reports = [(part, each) for part, each in filings.items() if each]
        due = [(part, each) for part, each in reports if not each.reference]
        if not reports:
            return handling
        part, filing = min(due, key=lambda each: each[1].deadline) if due else reports[-1]
        return replace(handling, filing=filing, filed_under=part)

    def handled(self) -> set[str]:
        """The survivors on which anybody has acted."""
        return set(map(self.survivor, self._actions))

    def moves(self, alerts: Iterable[AlertKey] | None = None) -> pa.Table:
        """The key and the present `case_id` of the alerts that have been moved, among any given."""
        keys = self._moves if alerts is None else self._moves.keys() & set(alerts)
        return places((*key, self.survivor(self._moves[key].subject)) for key in keys)

    def handlings(self, cases: Iterable[str]) -> pa.Table:
        """The `case_id`, `owner` and `state` of some survivors, and how any report stands."""
        found = {case_id: self.handling(case_id) for case_id in cases}
        filings = [each.filing for each in found.values()]
        columns = {
            "case_id": list(found),
            "owner": [each.owner or None for each in found.values()],
            "state": [each.state for each in found.values()],
            "report_due": [each and each.deadline for each in filings],
            "report_reference": [(each and each.reference) or None for each in filings],
        }
        types = dict.fromkeys(columns, pa.string()) | {"report_due": pa.date32()}
        return pa.table(columns, pa.schema(types))


def places(rows: Iterable[tuple[int, str, int, str]]) -> pa.Table:
    """A table of alerts' keys, each with a case's id."""
    return pa.Table.from_pylist([dict(zip(_PLACES.names, r, strict=True)) for r in rows], _PLACES)


def _by_time(action: UserAction) -> str:
    return action.id
