"""The search for any payment, account or case."""

from typing import Any

from flask import Blueprint, render_template, request
from flask.typing import ResponseReturnValue

from ....streams.windowing.spec import FOREVER
from ..bulkhead import Bulkhead
from ..context import AppContext
from ..search import search
from ..users import Role, requires


def blueprint(context: AppContext) -> Blueprint:
    """The routes under `/search`."""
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
        by: Any = "payment" if request.args.get("only") == "payment" else "account"
        before = request.args.get("before", type=int)
        before = None if before is None else min(max(before, -FOREVER), FOREVER)
        skip = min(max(request.args.get("skip", 0, type=int), 0), FOREVER)
        with context.index.transaction() as cursor:
            found = search(cursor, context, by, text, before, skip)
        return render_template("parts/search.html", text=text, by=by, found=found)

    return pages
