"""The payments around a case that its page draws, and the user's own fields for its exports."""

from collections.abc import Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from ..backend import AppContext
from ..queries import Row, SqlCursor, id_table
from ..window_range import WindowRange, payments_in
from .case import Case

MOST_FOLLOWED = 10
_OF_A_FOLLOWED, _AMONG_PARTIES = 40, 30  # payments
_MARGIN_DAYS = 14  # before the first alert and after the last, in which an account is followed
_LISTS = ["links", "categories", "numbers"]

# Those during the case come first, the largest first, and then the nearest to it.
_CHOSEN = """
FROM found WHERE NOT list_contains($alerted::TEXT[], id) AND {}
ORDER BY greatest($first - "window", "window" - $last, 0), abs(amount) DESC NULLS LAST, time, id
LIMIT {}
"""


@dataclass(frozen=True, slots=True)
class OtherPayments:
    """Payments that are not a case's alerts.

    Attributes:
        left_out: How many more there are in the windows that were `searched`.
    """

    payments: Sequence[Row] = ()
    left_out: int = 0
    searched: WindowRange | None = None


def other_payments(
    cursor: SqlCursor, context: AppContext, case: Case, followed: Sequence[str]
) -> OtherPayments:
    """Those among a case's parties during it, and those of the `followed` accounts around it."""
    if not case.alerts:
        return OtherPayments()
    during, parties = _windows_of(case.alerts), [each.account for each in case.parties]
    margin = context.config.spec.count(_MARGIN_DAYS * context.config.axis.day) if followed else 0
    reach = WindowRange.within(cursor, during.first - margin, during.last + margin)
    if reach.first > during.first:  # on a busy stream, the margin must not crowd the case out
        reach = WindowRange.within(cursor, during.first, during.last)
    src, dst = pc.field("src"), pc.field("dst")
    wanted = src.isin(parties) & dst.isin(parties) & during.rows
    if followed:
        wanted |= src.isin(followed) | dst.isin(followed)
    found = payments_in(cursor, context.archive, reach, wanted)
    alerted = [each["id"] for each in case.alerts if each["kind"] == "edge"]
    values = {"found": found, "alerted": alerted, "first": during.first, "last": during.last}
    among = _CHOSEN.format("src IN $parties AND dst IN $parties", _AMONG_PARTIES)
    rows = cursor.rows(among, parties=parties, **values)
    for account in followed:
        own = _CHOSEN.format("$account IN (src, dst)", _OF_A_FOLLOWED)
        rows += [each | {"followed": True} for each in cursor.rows(own, account=account, **values)]
    chosen = {(each["id"], each["window"]): each for each in rows}
    every = len(found.filter(~pc.field("id").isin(pa.array(alerted, pa.string()))))
    return OtherPayments(with_alerts(cursor, list(chosen.values())), every - len(chosen), reach)


def with_alerts(cursor: SqlCursor, payments: list[Row]) -> list[Row]:
    """Some payments. Those that are alerts `elsewhere` get their alert's columns and `case_id`."""
    alerts = cursor.rows(
        """SELECT *, true AS elsewhere FROM labelled_alerts LEFT JOIN placed USING (n)
        WHERE kind = 'edge' AND id IN (FROM wanted)""",
        wanted=id_table(each["id"] for each in payments),
    )
    by_key = {(each["id"], each["window"]): each for each in alerts}
    return [each | by_key.get((each["id"], each["window"]), {}) for each in payments]


def own_fields(
    cursor: SqlCursor, context: AppContext, case: Case, others: Sequence[Row] = ()
) -> dict[tuple[str, int], Row]:
    """The links, categories and features of a case's payments and some others, by id and window."""
    names = context.config.edge_features
    every = [*names.links, *names.categories, *names.numbers]
    payments = [*(each for each in case.alerts if each["kind"] == "edge"), *others]
    if not (every and payments):
        return {}
    wanted = pc.field("id").isin([each["id"] for each in payments])
    archived = _windows_of(payments).select(
        cursor, context.archive, "edges", ["id", "window", *_LISTS], wanted
    )
    # A held payment's window may still be open.
    return {
        (row["id"], row["window"]): dict(zip(every, _values_of(row), strict=True))
        for row in (*case.holds, *archived.to_pylist())
    }


def _values_of(row: Row) -> list[str | None]:
    numbers = (None if n is None or n != n else f"{n:.7g}" for n in row["numbers"])
    return [*(row["links"] or ()), *row["categories"], *numbers]


def _windows_of(rows: Sequence[Row]) -> WindowRange:
    windows = [each["window"] for each in rows]
    return WindowRange(min(windows), max(windows))
