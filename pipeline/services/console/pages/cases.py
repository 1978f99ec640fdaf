"""The queue of cases, a case's page with its exports and actions."""

import logging
from collections.abc import Callable
from datetime import UTC, date, datetime, timedelta
from typing import Any

from flask import Blueprint, abort, flash, g, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from .....streams.errors import ConfigError
from ....archive import Filing
from ....cases import STATES
from ....policies import Entry
from ..audit import Actor
from ..backend import AppContext
from ..cases.actions import LONGEST_NARRATIVE, LONGEST_NOTE, CaseActions, ShownCase
from ..cases.case import Case, read_case
from ..cases.exports import CaseFile, first_narrative
from ..cases.index import CaseFilters, read_cases
from ..cases.payments import MOST_FOLLOWED, OtherPayments, other_payments, own_fields
from ..drawing import lay_out
from ..explainer import Bulkhead
from ..queries import SqlCursor
from ..rules.actions import RuleActions
from ..search import ids_meant_by
from ..security import Role, current_actor, flash_errors, requires

log = logging.getLogger(__name__)

_TO_FILE = timedelta(days=30)  # the deadline that a report's form suggests


def queue_blueprint(context: AppContext) -> Blueprint:
    """The route `/cases`."""
    pages = Blueprint("cases", __name__)

    @pages.get("/cases")
    @requires(Role.VIEWER)
    def queue() -> ResponseReturnValue:
        return case_queue(context)

    return pages


def case_queue(context: AppContext) -> ResponseReturnValue:
    """The page of the queue that the request's query string selects."""
    filters, errors = CaseFilters.parse(request.args)
    case_id = context.index.cases.casebook.survivor((filters.q or "").strip().upper())
    ids = [case_id, *ids_meant_by(filters.q, context.config)] if filters.q else []
    with context.index.transaction() as cursor:
        found = read_cases(cursor, filters, g.user.name, ids)
        stream = cursor.row(
            """SELECT count(*) AS cases, count(at_risk) AS amounts,
                (SELECT count(*) FROM alerts) - (SELECT count(*) FROM placed) AS ungathered
            FROM cases"""
        )
    shown = {"filters": filters, "errors": errors, "queue": found, "stream": stream}
    return render_template("cases.html", **shown), 400 if errors else 200


def case_blueprint(context: AppContext, actions: CaseActions) -> Blueprint:
    """The routes under `/case`.

    Each takes the case's `id`, the accounts to `follow`, and as `queue` the queue's query string.
    """
    pages, archive_reads = Blueprint("case", __name__), Bulkhead("the archive", 4)
    axis = context.config.axis

    def find(cursor: SqlCursor) -> Case:
        return read_case(cursor, context.index.cases.casebook, _case_id()) or abort(
            404, "The archive holds no such case. Retention may have removed its alerts."
        )

    def drawn(case: Case, others: OtherPayments) -> dict[str, Any]:
        alerts = [each for each in case.alerts if each["kind"] == "edge"]
        flow = lay_out(alerts, others.payments, [each.account for each in case.parties], axis)
        return {"case": case, "flow": flow, "others": others, "followed": _followed()}

    def exported() -> tuple[CaseFile, OtherPayments]:
        with archive_reads.slot(), context.index.transaction() as cursor:
            others = other_payments(cursor, context, case := find(cursor), _followed())
            payments = sorted(others.payments, key=lambda each: (each["time"], each["id"]))
            file = CaseFile(case, payments, own_fields(cursor, context, case, payments))
        log.info("%r exported the case %r", g.user.name, case.id)
        return file, others

    def act(action: Callable[[Actor], str]) -> ResponseReturnValue:
        with flash_errors():
            flash(action(current_actor()))
        queue = request.args.get("queue")
        return redirect(url_for(".page", id=_case_id(), queue=queue, follow=_followed()), 303)

    @pages.get("/case")
    @requires(Role.VIEWER)
    def page() -> ResponseReturnValue:
        with context.index.transaction() as cursor:
            case = find(cursor)
            owners = cursor.rows("SELECT DISTINCT owner FROM cases WHERE owner NOTNULL LIMIT 200")
        return render_template(
            "case.html",
            **drawn(case, OtherPayments()),
            owners=sorted({g.user.name, *(each["owner"] for each in owners)}),
            states=STATES,
            longest_note=LONGEST_NOTE,
            longest_narrative=LONGEST_NARRATIVE,
            new_filing=Filing(datetime.now(UTC).date() + _TO_FILE, first_narrative(case, axis)),
        )

    @pages.get("/case/flow")
    @requires(Role.VIEWER)
    def whole_flow() -> ResponseReturnValue:
        with archive_reads.slot(), context.index.transaction() as cursor:
            others = other_payments(cursor, context, case := find(cursor), _followed())
        return render_template("parts/case_flow.html", **drawn(case, others))

    @pages.get("/case/print")
    @requires(Role.VIEWER)
    def printable() -> ResponseReturnValue:
        file, others = exported()
        shown = drawn(file.case, others)
        return render_template("case_print.html", file=file, now=datetime.now(UTC), **shown)

    @pages.get("/case/csv")
    @requires(Role.VIEWER)
    def csv() -> ResponseReturnValue:
        file, _ = exported()
        return file.as_csv(axis), {
            "Content-Type": "text/csv; charset=utf-8",
            "Content-Disposition": f'attachment; filename="{file.case.id}.csv"',
        }

    @pages.post("/case/note")
    @requires(Role.ANALYST)
    def note() -> ResponseReturnValue:
        return act(lambda actor: actions.add_note(actor, _case_id(), request.form.get("text", "")))

    @pages.post("/case/report")
    @requires(Role.ANALYST)
    def report() -> ResponseReturnValue:
        seen = request.form.get("report_was", "")
        return act(lambda actor: actions.report(actor, _case_id(), seen, _filing()))

    @pages.get("/case/lists")
    @requires(Role.ANALYST)
    def lists() -> ResponseReturnValue:
        """What of the case could go on a list: its payers, its payees and each kind of link."""
        with archive_reads.slot(), context.index.transaction() as cursor:
            suspect = find(cursor).without_cleared()
            fields = own_fields(cursor, context, suspect)
        kinds = {"accounts": [each.account for each in suspect.parties]}
        if context.config.task == "edge":
            ends = (("payees", "dst"), ("payers", "src"))
            kinds = {kind: [each[end] for each in suspect.alerts] for kind, end in ends}
            own = [fields.get((each["id"], each["window"]), {}) for each in suspect.alerts]
            kinds |= {n: [each.get(n) for each in own] for n in context.config.edge_features.links}
        found = {kind: list(dict.fromkeys(filter(None, ids))) for kind, ids in kinds.items()}
        shown = {"kinds": found, "changes": context.rule_changes}
        return render_template("parts/case_lists.html", case=suspect, **shown)

    @pages.post("/case/list")
    @requires(Role.ANALYST)
    def propose_for_list() -> ResponseReturnValue:
        name, ids = request.form.get("list", "").strip(), request.form.getlist("value")
        entry = Entry(f"Part of the case {_case_id()[:100]}")
        return act(lambda actor: RuleActions(context).propose_entries(actor, name, ids, entry))

    @pages.post("/case/assign")
    @requires(Role.ANALYST)
    def assign() -> ResponseReturnValue:
        owner = g.user.name if "take" in request.form else request.form.get("owner", "")
        return act(lambda actor: actions.assign(actor, _seen(), owner))

    @pages.post("/case/state")
    @requires(Role.ANALYST)
    def set_state() -> ResponseReturnValue:
        return act(lambda actor: actions.set_state(actor, _seen(), request.form.get("state", "")))

    @pages.post("/case/settle")
    @requires(Role.ANALYST)
    @Bulkhead("Kafka to take a verdict", 4).slot()
    def settle() -> ResponseReturnValue:
        verdict: Any = request.form.get("verdict")
        if verdict not in ("fraud", "not_fraud"):
            abort(400, "A case's verdict is fraud or not_fraud.")
        others = "nothing" if request.form.get("exceptions") == "nothing" else "opposite"
        close = "close" in request.form
        return act(
            lambda actor: actions.settle(
                actor, _seen(), verdict, _ticked(), exceptions_get=others, close=close
            )
        )

    @pages.post("/case/move-out")
    @requires(Role.ANALYST)
    def move_out() -> ResponseReturnValue:
        target = request.form.get("target", "")
        return act(lambda actor: actions.move_out(actor, _seen(), _ticked(), target))

    @pages.post("/case/move-in")
    @requires(Role.ANALYST)
    def move_in() -> ResponseReturnValue:
        def move(actor: Actor) -> str:
            id = request.form.get("alert", "").strip()
            with context.index.transaction() as cursor:
                alerts = cursor.rows("FROM alerts WHERE id = $id", id=id)
            if not alerts:
                raise ConfigError(f"No alert has the id {id[:100]!r}.")
            return actions.move(actor, alerts, _case_id() or "?")

        return act(move)

    return pages


def _case_id() -> str:
    return request.args.get("id", "").strip().upper()


def _followed() -> list[str]:
    return list(dict.fromkeys(request.args.getlist("follow")))[-MOST_FOLLOWED:]


def _ticked() -> set[str]:
    return set(request.form.getlist("ticked"))


def _filing() -> Filing | None:
    if "none" in request.form:
        return None
    try:
        deadline = date.fromisoformat(request.form.get("deadline", ""))
    except ValueError:
        raise ConfigError("Give the deadline as a date, such as 2025-01-31.") from None
    narrative, reference = (request.form.get(n, "").strip() for n in ("narrative", "reference"))
    return Filing(deadline, narrative.replace("\r\n", "\n"), reference)


def _seen() -> ShownCase:
    form = request.form
    return ShownCase(
        case_id=_case_id(),
        latest=form.get("latest", 0, type=int),
        version=form.get("version", ""),
        owner=form.get("owner_was", ""),
        state=form.get("state_was", ""),
    )
