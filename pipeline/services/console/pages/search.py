"""The search, and the queue of accounts."""

from typing import Any

from flask import Blueprint, abort, flash, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from .....streams.windowing import FOREVER
from ....archive import ACCOUNT_VERDICTS
from ..accounts import AccountFilters, read_accounts
from ..backend import AppContext
from ..drawing import lay_out
from ..explainer import Bulkhead
from ..search import ids_meant_by, search
from ..security import Role, current_actor, flash_errors, requires
from ..verdicts import Verdicts


def blueprint(context: AppContext, verdicts: Verdicts) -> Blueprint:
    """The routes under `/search`, and the queue `/accounts`. Both take verdicts on accounts."""
    pages = Blueprint("search", __name__)

    @pages.get("/search")
    @requires(Role.VIEWER)
    def page() -> ResponseReturnValue:
        text = request.args.get("q", "")
        case_id = context.index.cases.casebook.survivor(text.strip().upper())
        with context.index.transaction() as cursor:
            case = cursor.row("FROM cases WHERE case_id = $id", id=case_id)
        return render_template("search.html", text=text, case=case)

    @pages.get("/search/results")
    @requires(Role.VIEWER)
    @Bulkhead("the archive", 4).slot()
    def results() -> ResponseReturnValue:
        text = request.args.get("q", "")
        by: Any = request.args.get("only")
        by = by if by in ("payment", "link") else "account"
        before = request.args.get("before", type=int)
        before = None if before is None else min(max(before, -FOREVER), FOREVER)
        skip = min(max(request.args.get("skip", 0, type=int), 0), FOREVER)
        with context.index.transaction() as cursor:
            found = search(cursor, context, by, text, before, skip)
        drawn = [each | (each["alert"] or {}) for each in found.payments if by != "payment"]
        flow = lay_out(drawn, [], ids_meant_by(text, context.config), context.config.axis)
        return render_template("parts/search.html", text=text, by=by, found=found, flow=flow)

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
