"""Which cases have been merged into which, by the rows of `case_log`."""

from collections.abc import Iterable

import pyarrow as pa
import pyarrow.compute as pc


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
