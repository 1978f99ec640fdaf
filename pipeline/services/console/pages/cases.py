"""The queue of cases, a case's page with its exports and actions, and the search."""

import logging
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

from flask import Blueprint, abort, flash, g, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from .....streams.errors import ConfigError
from .....streams.windowing import FOREVER
from ....archive import ACCOUNT_VERDICTS, archived_forms
from ....cases import STATES
from ....features import moment
from ..accounts import AccountFilters, read_accounts
from ..audit import Actor
from ..backend import AppContext
from ..cases import flow
from ..cases.actions import LONGEST_NOTE, CaseActions, ShownCase
from ..cases.case import Case, as_csv, read_case
from ..cases.index import CaseFilters, read_cases
from ..explainer import Bulkhead
from ..queries import Row, SqlCursor
from ..search import search
from ..security import Role, current_actor, flash_errors, requires
from ..verdicts import Verdicts

log = logging.getLogger(__name__)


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
    ids = [filters.q, *archived_forms(filters.q, context.config)] if filters.q else []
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

    def find(cursor: SqlCursor) -> Case:
        return read_case(cursor, context.index.cases.casebook, _case_id()) or abort(
            404, "The archive holds no such case. Retention may have removed its alerts."
        )

    def drawn(case: Case, others: list[Row]) -> flow.Flow:
        def format_time(ticks: int) -> str:
            return moment(context.config.axis.format_one(ticks))[:16].removesuffix(" 00:00")

        return flow.lay_out(case, others, format_time)

    def render_with_others(template: str, **more: Any) -> str:
        with archive_reads.slot(), context.index.transaction() as cursor:
            case, followed = find(cursor), _followed()
            others = flow.other_payments(cursor, context, case, followed)
        shown = {"case": case, "flow": drawn(case, others), "followed": followed}
        return render_template(template, **shown, **more)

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
            case=case,
            flow=drawn(case, []),
            followed=_followed(),
            owners=sorted({g.user.name, *(each["owner"] for each in owners)}),
            states=STATES,
            longest_note=LONGEST_NOTE,
        )

    @pages.get("/case/flow")
    @requires(Role.VIEWER)
    def whole_flow() -> ResponseReturnValue:
        return render_with_others("parts/money_flow.html")

    @pages.get("/case/print")
    @requires(Role.VIEWER)
    def printable() -> ResponseReturnValue:
        log.info("%r exported the case %r", g.user.name, request.args.get("id"))
        return render_with_others("case_print.html", now=datetime.now(UTC))

    @pages.get("/case/csv")
    @requires(Role.VIEWER)
    def csv() -> ResponseReturnValue:
        with context.index.transaction() as cursor:
            case = find(cursor)
        log.info("%r exported the case %r", g.user.name, case.id)
        return as_csv(case, context.config.axis), {
            "Content-Type": "text/csv; charset=utf-8",
            "Content-Disposition": f'attachment; filename="{case.id}.csv"',
        }

    @pages.post("/case/note")
    @requires(Role.ANALYST)
    def note() -> ResponseReturnValue:
        return act(lambda actor: actions.add_note(actor, _case_id(), request.form.get("text", "")))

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
    return list(dict.fromkeys(request.args.getlist("follow")))[-flow.MOST_FOLLOWED :]


def _ticked() -> set[int]:
    return set(request.form.getlist("ticked", type=int))


def _seen() -> ShownCase:
    form = request.form
    return ShownCase(
        case_id=_case_id(),
        latest=form.get("latest", 0, type=int),
        version=form.get("version", ""),
        owner=form.get("owner_was", ""),
        state=form.get("state_was", ""),
    )


def search_blueprint(context: AppContext, verdicts: Verdicts) -> Blueprint:
    """The routes under `/search`, and the queue `/accounts`. Both take verdicts on accounts."""
    pages = Blueprint("search", __name__)

    @pages.get("/search")
    @requires(Role.VIEWER)
    def page() -> ResponseReturnValue:
        text = request.args.get("q", "").strip()
        case_id = context.index.cases.casebook.survivor(text.upper())
        with context.index.transaction() as cursor:
            case = cursor.row("FROM cases WHERE case_id = $id", id=case_id)
        return render_template("search.html", text=text, case=case)

    @pages.get("/search/results")
    @requires(Role.VIEWER)
    @Bulkhead("the archive", 4).slot()
    def results() -> ResponseReturnValue:
        text = request.args.get("q", "").strip()
        by: Any = request.args.get("only")
        by = by if by in ("payment", "link") else "account"
        before = request.args.get("before", type=int)
        before = None if before is None else min(max(before, -FOREVER), FOREVER)
        skip = min(max(request.args.get("skip", 0, type=int), 0), FOREVER)
        with context.index.transaction() as cursor:
            found = search(cursor, context, by, text, before, skip)
        return render_template("parts/search.html", text=text, by=by, found=found)

    @pages.post("/account/verdict")
    @requires(Role.ANALYST)
    @Bulkhead("Kafka to take a verdict", 8).slot()
    def verdict() -> ResponseReturnValue:
        id, seen = (request.form.get(name, "") for name in ("id", "seen"))
        chosen: Any = request.form.get("verdict")
        if chosen not in ACCOUNT_VERDICTS:
            abort(400, f"A verdict on an account is one of: {', '.join(ACCOUNT_VERDICTS)}.")
        with context.index.transaction() as cursor:
            known = search(cursor, context, "account", id).accounts
        if id not in [each["id"] for each in known]:
            abort(404, "The archive holds no recent payment of such an account.")
        with flash_errors():
            flash(verdicts.give_on_account(current_actor(), id, chosen, seen))
        if "view" in request.args:
            return redirect(
                url_for(".accounts", **AccountFilters.parse(request.args)[0].arguments), 303
            )
        return redirect(url_for(".page", q=id, only="account"), 303)

    @pages.get("/accounts")
    @requires(Role.VIEWER)
    def accounts() -> ResponseReturnValue:
        (filters, errors), table = AccountFilters.parse(request.args), context.account_table()
        with context.index.transaction() as cursor:
            found = read_accounts(cursor, filters, table)
        page = render_template("accounts.html", filters=filters, errors=errors, queue=found)
        return page, 400 if errors else 200

    return pages
