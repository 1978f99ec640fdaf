"""The queue of held payments, and their release or rejection."""

from typing import Any

from flask import Blueprint, abort, flash, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from ..backend import AppContext
from ..holds import HoldFilters, read_holds
from ..resolving import Resolver
from ..security import Role, current_actor, flash_errors, requires


def blueprint(context: AppContext) -> Blueprint:
    """The routes under `/held`. An answer leads back to the `case`, or to the queue's own page."""
    pages, resolver = Blueprint("holds", __name__), Resolver(context)

    @pages.get("/held")
    @requires(Role.VIEWER)
    def queue() -> ResponseReturnValue:
        filters, errors = HoldFilters.parse(request.args)
        with context.index.transaction() as cursor:
            found = read_holds(cursor, filters)
        page = render_template("holds.html", filters=filters, errors=errors, queue=found)
        return page, 400 if errors else 200

    @pages.post("/held/answer")
    @requires(Role.ANALYST)
    def answer() -> ResponseReturnValue:
        chosen: Any = request.form.get("answer")
        if chosen not in ("release", "reject"):
            abort(400, "A held payment's answer is release or reject.")
        shard, id = request.form.get("shard", 0, type=int), request.form.get("id", "")
        with flash_errors():
            flash(resolver.resolve(current_actor(), min(abs(shard), 2**31), id, chosen))
        if case := request.args.get("case"):
            return redirect(url_for("case.page", id=case), 303)
        return redirect(url_for(".queue", **HoldFilters.parse(request.args)[0].arguments), 303)

    return pages
