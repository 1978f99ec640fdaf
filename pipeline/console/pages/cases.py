"""The queue of cases."""

from flask import Blueprint, g, render_template, request
from flask.typing import ResponseReturnValue

from ...archive.parties import archived_forms
from ..cases.queue import CaseFilters, read_cases
from ..context import AppContext
from ..users import Role, requires


def blueprint(context: AppContext) -> Blueprint:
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
