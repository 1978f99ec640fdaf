"""What leaves the console with a case: its exports, and the first draft of its report."""

import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import pyarrow as pa
from pyarrow import csv

from .....streams.records import PAYMENT_DETAILS, TimeAxis, inert
from ....features import counted, moment, money
from ..queries import Row
from .case import Case

_TEXT, _REAL = pa.string(), pa.float64()
_COLUMNS = {
    **dict.fromkeys(("case_id", "record", "id", "time", "payer", "payee"), _TEXT),
    **dict.fromkeys(("amount", "paid", "received", "score"), _REAL),
    **dict.fromkeys(("verdict", "who"), _TEXT),
    "verified": pa.bool_(),
    "text": _TEXT,
    **PAYMENT_DETAILS,
}
_VERDICTS = {1: "fraud", 0: "not fraud", None: "open"}


@dataclass(frozen=True, slots=True)
class CaseFile:
    """All that a case's page shows, which both of its exports hold.

    Attributes:
        others: The payments that are drawn beside its alerts, in the order of time.
        fields: The user's own fields of each payment, by its id and its window.
    """

    case: Case
    others: Sequence[Row]
    fields: dict[tuple[str, int], Row]

    @property
    def other_parties(self) -> list[str]:
        """The accounts that only the `others` name."""
        ends = {each[end] for each in self.others for end in ("src", "dst")}
        return sorted(ends - {each.account for each in self.case.parties})

    def fields_of(self, payment: Row) -> Row:
        return self.fields.get((payment["id"], payment["window"]), {})

    def as_csv(self, axis: TimeAxis) -> bytes:
        """UTF-8 with a byte order mark, which spreadsheets need. No text runs as a formula."""
        own = {_column(name): _TEXT for name in next(iter(self.fields.values()), ())}
        schema = pa.schema(_COLUMNS | own)
        rows = pa.Table.from_pylist(
            [{"case_id": self.case.id} | r for r in self._rows(axis)], schema
        )
        safe = [inert(column) if column.type == _TEXT else column for column in rows.columns]
        file = io.BytesIO()
        file.write("\ufeff".encode())
        csv.write_csv(pa.table(safe, schema=schema), file)
        return file.getvalue()

    def _rows(self, axis: TimeAxis) -> Iterator[Row]:
        case, handling = self.case, self.case.handling
        about = {"amount": case.totals.get("at_risk"), "who": handling.owner}
        yield {"record": "case", "id": case.id, "text": handling.state, **about}
        if filing := handling.filing:
            about = {"id": filing.reference, "time": str(filing.deadline)}
            yield {"record": "report", "text": filing.narrative, **about}
        for party in case.parties:
            sums = {"paid": round(party.paid, 6), "received": round(party.received, 6)}
            yield {"record": "party", "id": party.account, **(sums if case.has_amounts else {})}
        for account in self.other_parties:
            yield {"record": "other_party", "id": account}
        for alert in case.alerts:
            author = alert["latest"] or {}
            yield self._payment(alert, axis) | {
                "record": "transaction" if alert["kind"] == "edge" else "account",
                "who": author.get("who"),
                "verified": author.get("verified"),
            }
        for payment in self.others:
            text = f"an alert of {payment['case_id'] or 'no case'}" if "n" in payment else None
            yield self._payment(payment, axis) | {"record": "other_transaction", "text": text}
        yield from _story(case, axis)

    def _payment(self, payment: Row, axis: TimeAxis) -> Row:
        is_edge = payment["src"] is not None
        return {
            "id": payment["id"],
            "time": moment(axis.format_one(payment["time"])),
            "payer": payment["src"],
            "payee": payment["dst"],
            "amount": payment["amount"],
            "score": payment["score"] if payment.get("model") else None,
            "verdict": _VERDICTS[payment["label"]] if "n" in payment else None,
            **{name: payment[name] for name in PAYMENT_DETAILS},
            "status": payment["status"] or ("completed" if is_edge else None),
            **{_column(name): value for name, value in self.fields_of(payment).items()},
        }


def _column(field: str) -> str:
    """A user's field may have the name of one of ours, or begin like a formula."""
    return f"field.{field}"


def _story(case: Case, axis: TimeAxis) -> Iterator[Row]:
    """The rows for the holds, the reasons, the merges, and what people have done."""
    for hold in case.holds:
        yield {
            "record": "hold",
            "id": hold["id"],
            "time": moment(hold["decided_at"]),
            "score": hold["score"],
            "verdict": hold["outcome"] or "waiting",
            "who": hold["who"],
            "text": "; ".join([hold["action"], *(each["text"] for each in hold["reasons"])]),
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


_NAMED = 5  # parties, and reasons


def first_narrative(case: Case, axis: TimeAxis) -> str:
    """A case's facts in sentences, without its cleared alerts. `forget` finds ids by the quotes."""
    suspect = case.without_cleared()
    if not (alerts := suspect.alerts):
        return ""
    first, last = (moment(axis.format_one(alerts[n]["time"])) for n in (0, -1))
    span = f"At {first}" if first == last else f"From {first} to {last}"
    confirmed, parties = sum(each["label"] == 1 for each in alerts), suspect.parties
    lines = [
        f"{span}{'' if axis.stepped else ' UTC'}, monitoring raised "
        f"{counted(len(alerts), 'alert')} on {counted(len(parties), 'account')}. "
        f"Confirmed as fraud: {confirmed:,}."
    ]
    if suspect.has_amounts:
        asked = sum(abs(each["amount"] or 0) for each in alerts)
        moved = sum(each["moved"] or 0 for each in alerts)
        lines.append(f"The payments were for {money(asked)} in all, of which {money(moved)} moved.")
    for party in parties[:_NAMED] if alerts[0]["kind"] == "edge" else ():
        sides = (("made", party.made, party.paid), ("received", party.got, party.received))
        did = (
            f"{verb} {counted(count, 'payment')}" + (f", moving {money(total)}" if total else "")
            for verb, count, total in sides
            if count
        )
        lines.append(f"The account {party.account!r} {', and '.join(did)}.")
    if alerts[0]["kind"] == "node":
        lines.append(
            f"The accounts include {', '.join(repr(p.account) for p in parties[:_NAMED])}."
        )
    strongest = sorted(alerts, key=lambda each: -each["score"])
    reasons = {r["code"]: r["text"] for each in reversed(strongest) for r in each["reasons"][:1]}
    if reasons:
        lines += ["", "What drew attention:", *(f"• {t}" for t in list(reasons.values())[:_NAMED])]
    return "\n".join(lines)
