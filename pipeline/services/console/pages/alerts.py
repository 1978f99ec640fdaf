"""The alert queue, an alert's own page, and verdicts."""

from typing import Any
from urllib.parse import parse_qsl, urlencode

from flask import Blueprint, abort, flash, g, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from ....archive import VERDICTS
from ..account_activity import read_activity
from ..backend import AppContext
from ..cases.actions import CaseActions
from ..drawing import lay_out
from ..explainer import Bulkhead, Explainer
from ..holds import holds_among
from ..labels import add_authors
from ..queries import Errors, Row, SqlCursor
from ..queue import Filters, next_open, next_open_in_case, read_queue
from ..security import Role, current_actor, flash_errors, requires
from ..verdicts import Verdicts
from .cases import case_queue

_STREAM = """
SELECT count(*) AS windows, count(*) FILTER (model != '') AS scored,
    coalesce(sum(alerts), 0) AS alerts, (FROM alerts SELECT count(amount)) AS amounts
FROM windows
"""


def blueprint(context: AppContext, verdicts: Verdicts, case_actions: CaseActions) -> Blueprint:
    """The routes `/`, `/alerts` and those under `/alert`.

    An alert's address carries the analyst's place: as `queue`, the queue's own query string, and
    as `rank`, that of the alert's account there. Or else it has the `case` that they came from.
    """
    pages, explainer = Blueprint("alerts", __name__), Explainer(context)

    def checked(cursor: SqlCursor, arguments: Any) -> tuple[Filters, Errors]:
        filters, errors = Filters.parse(arguments)
        return filters, filters.mistakes(context.config.axis, _models(cursor)) | errors

    def requested() -> Row:
        with context.index.transaction() as cursor:
            return _find(cursor)

    def back_to(alert: Row) -> ResponseReturnValue:
        return redirect(_address(alert, **_place()), 303)

    @pages.get("/")
    @requires(Role.VIEWER)
    def first_page() -> ResponseReturnValue:
        """The cases, once there are any. With filters, it is the alerts."""
        with context.index.transaction() as cursor:
            has_cases = cursor.row("FROM cases LIMIT 1")
        shows_cases = has_cases and not request.args
        g.queue_endpoint = "cases.queue" if shows_cases else "alerts.queue"
        return case_queue(context) if shows_cases else queue()

    @pages.get("/alerts")
    @requires(Role.VIEWER)
    def queue() -> ResponseReturnValue:
        with context.index.transaction() as cursor:
            filters, errors = checked(cursor, request.args)
            page = render_template(
                "queue.html",
                filters=filters,
                errors=errors,
                queue=None if errors else read_queue(cursor, filters, context.config),
                models=[(each, f"Version {each}") for each in _models(cursor)],
                stream=cursor.row(_STREAM),
            )
        return page, 400 if errors else 200

    @pages.get("/alert")
    @requires(Role.VIEWER)
    def alert() -> ResponseReturnValue:
        with context.index.transaction() as cursor:
            found = _find(cursor)
            add_authors(cursor, [found])
            labels = context.index.labels[found["shard"]].listed(cursor, found)
            case = cursor.row(
                "FROM cases SEMI JOIN (FROM placed WHERE n = $n) USING (case_id)", **found
            )
            holds = holds_among(cursor, [found["n"]])
        place = Filters.parse(_queue_arguments())[0].arguments
        back = url_for(".queue", **place, _anchor=f"alert-{found['n']}")
        shown = {"labels": labels, "case": case, "holds": holds, "back": back, "place": _place()}
        return render_template("alert.html", alert=found, **shown)

    @pages.get("/alert/next")
    @requires(Role.VIEWER)
    def next() -> ResponseReturnValue:
        if case_id := context.index.cases.casebook.survivor(request.args.get("case", "")):
            with context.index.transaction() as cursor:
                if found := next_open_in_case(cursor, case_id, _find(cursor)):
                    return redirect(_address(found, case=case_id))
            flash("No other alert is open in this case.")
            return redirect(url_for("case.page", id=case_id))
        with context.index.transaction() as cursor:
            filters, errors = checked(cursor, _queue_arguments())
            filters, rank = Filters() if errors else filters, request.args.get("rank", type=float)
            found = next_open(cursor, filters, context.config, _find(cursor), rank)
        if not found:
            flash("No other alert is open in this queue.")
            return redirect(url_for(".queue", **filters.arguments))
        place = filters.arguments | ({"page": found["page"]} if filters.account is None else {})
        return redirect(_address(found, queue=urlencode(place), rank=found["rank"]))

    @pages.get("/alert/accounts")
    @requires(Role.VIEWER)
    @Bulkhead("the archive", 6).slot()
    def accounts() -> ResponseReturnValue:
        with context.index.transaction() as cursor:
            found, names = _find(cursor), context.config.edge_features
            labels = context.index.labels[found["shard"]]
            activity = read_activity(cursor, context.archive, labels, found, names)
        main, parties = (
            [found | {"subject": True}] * (found["kind"] == "edge"),
            [a.id for a in activity.accounts],
        )
        flow = lay_out(main, activity.around, parties, context.config.axis)
        shown = {"activity": activity, "flow": flow, "place": _place()}
        return render_template("parts/accounts.html", alert=found, **shown)

    @pages.get("/alert/explanation")
    @requires(Role.VIEWER)
    def explanation() -> ResponseReturnValue:
        return render_template("parts/explanation.html", explanation=explainer.explain(requested()))

    @pages.post("/alert/verdict")
    @requires(Role.ANALYST)
    @Bulkhead("Kafka to take a verdict", 8).slot()
    def verdict() -> ResponseReturnValue:
        found = requested()
        chosen: Any = request.form.get("verdict")
        if chosen not in VERDICTS:
            abort(400, f"A verdict is one of: {', '.join(VERDICTS)}.")
        with flash_errors():
            flash(verdicts.give(current_actor(), found, chosen, request.form.get("seen")))
        return back_to(found)

    @pages.post("/alert/move")
    @requires(Role.ANALYST)
    def move() -> ResponseReturnValue:
        found = requested()
        source, target = (request.form.get(name, "") for name in ("case_was", "target"))
        with flash_errors():
            flash(case_actions.move_one(current_actor(), found, source, target))
        return back_to(found)

    return pages


def _address(alert: Row, **place: Any) -> str:
    return url_for(".alert", **{name: alert[name] for name in ("id", "window", "shard")}, **place)


def _place() -> dict[str, str | None]:
    return {name: request.args.get(name) for name in ("queue", "rank", "case")}


def _queue_arguments() -> dict[str, str]:
    return dict(parse_qsl(request.args.get("queue", "")))


def _models(cursor: SqlCursor) -> list[str]:
    """The versions that have raised alerts."""
    rows = cursor.rows(
        """SELECT DISTINCT model FROM windows WHERE alerts > 0 AND model != ''
        ORDER BY len(model), model"""
    )
    return [each["model"] for each in rows]


def _find(cursor: SqlCursor) -> Row:
    """The alert with the request's `id` and, if it gives them, `window` and `shard`."""
    place = {name: request.args.get(name) for name in ("id", "window", "shard")}
    return cursor.row(
        """FROM labelled_alerts WHERE id = $id AND coalesce("window"::TEXT = $window, true)
            AND coalesce(shard::TEXT = $shard, true) ORDER BY "window" DESC LIMIT 1""",
        **place,
    ) or abort(404, "The archive holds no such alert. Retention may have removed it.")
