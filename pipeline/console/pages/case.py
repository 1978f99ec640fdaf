"""A case's page, its exports, and the actions on it."""

import logging
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

from flask import Blueprint, abort, flash, g, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from ....streams.errors import ConfigError
from ...archive.casebook import STATES
from ...features.formatting import moment
from ..audit import Actor
from ..bulkhead import Bulkhead
from ..cases import flow
from ..cases.actions import LONGEST_NOTE, CaseActions, Seen
from ..cases.case import Case, read_case
from ..cases.export import as_csv
from ..context import AppContext
from ..security import current_actor
from ..sql import Row, SqlCursor
from ..users import Role, requires
from .flashes import flash_errors

log = logging.getLogger(__name__)


def blueprint(context: AppContext, actions: CaseActions) -> Blueprint:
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


def _seen() -> Seen:
    form = request.form
    return Seen(
        case_id=_case_id(),
        latest=form.get("latest", 0, type=int),
        version=form.get("version", ""),
        owner=form.get("owner_was", ""),
        state=form.get("state_was", ""),
    )
