"""A case as one CSV file, whose column `record` says what each row is."""

import io
from collections.abc import Iterator

import pyarrow as pa
from pyarrow import csv

from ....streams.records.spreadsheets import inert
from ....streams.records.times import TimeAxis
from ...features.formatting import moment
from ..sql import Row
from .case import Case

_TEXT, _REAL = pa.string(), pa.float64()
_COLUMNS = pa.schema(
    {
        **dict.fromkeys(("case_id", "record", "id", "time", "payer", "payee"), _TEXT),
        **dict.fromkeys(("amount", "paid", "received", "score"), _REAL),
        **dict.fromkeys(("verdict", "who"), _TEXT),
        "verified": pa.bool_(),
        "text": _TEXT,
    }
)
_VERDICTS = {1: "fraud", 0: "not fraud", None: "open"}


def as_csv(case: Case, axis: TimeAxis) -> bytes:
    """UTF-8 with a byte order mark, which spreadsheets need. No text in it runs as a formula."""
    rows = pa.Table.from_pylist([{"case_id": case.id} | r for r in _rows(case, axis)], _COLUMNS)
    safe = [inert(column) if column.type == _TEXT else column for column in rows.columns]
    file = io.BytesIO()
    file.write("\ufeff".encode())
    csv.write_csv(pa.table(safe, schema=_COLUMNS), file)
    return file.getvalue()


def _rows(case: Case, axis: TimeAxis) -> Iterator[Row]:
    owner, state, at_risk = case.handling.owner, case.handling.state, case.totals.get("at_risk")
    yield {"record": "case", "id": case.id, "amount": at_risk, "who": owner, "text": state}
    for party in case.parties:
        money = {"paid": round(party.paid, 6), "received": round(party.received, 6)}
        yield {"record": "party", "id": party.account, **(money if case.has_amounts else {})}
    for alert in case.alerts:
        author = alert["latest"] or {}
        yield {
            "record": "transaction" if alert["kind"] == "edge" else "account",
            "id": alert["id"],
            "time": moment(axis.format_one(alert["time"])),
            "payer": alert["src"],
            "payee": alert["dst"],
            "amount": alert["amount"],
            "score": alert["score"] if alert["model"] else None,
            "verdict": _VERDICTS[alert["label"]],
            "who": author.get("who"),
            "verified": author.get("verified"),
        }
    for alert in case.alerts:
        for reason in alert["reasons"]:
            yield {"record": "reason", "id": alert["id"], "text": reason["text"]}
    for merge in case.merges:
        yield {
            "record": "merge",
            "id": merge["merged"],
            "time": moment(axis.format_one(merge["time"])),
            "text": f"became part of {merge['case_id']}, through {merge['id']}",
        }
    for event in case.events:
        yield {
            "record": "note" if event.note else "action",
            "time": moment(event.time),
            "who": event.who,
            "verified": event.verified,
            "text": event.note or event.what,
        }
