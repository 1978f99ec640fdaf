"""The alert queue, an alert's own page, and verdicts."""

from typing import Any

from flask import Blueprint, abort, flash, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from ..account_activity import read_activity
from ..actions import Actions
from ..bulkhead import Bulkhead
from ..context import AppContext
from ..explainer import Explainer
from ..index import VERDICTS
from ..neighbourhood import lay_out
from ..queue import Filters, read_queue
from ..security import current_actor
from ..sql import Row, SqlCursor
from .flashes import flash_errors

# The open alert with the next lower score or, after the lowest, the one with the highest.
_NEXT_OPEN = """
SELECT id, "window", shard FROM labelled_alerts WHERE label IS NULL AND id != $id
ORDER BY score < $score OR (score = $score AND n > $n) DESC, score DESC, n LIMIT 1
"""


def blueprint(context: AppContext, actions: Actions) -> Blueprint:
    """The routes `/` and those under `/alert`."""
    pages, explainer = Blueprint("alerts", __name__), Explainer(context)

    @pages.get("/")
    def queue() -> ResponseReturnValue:
        filters = Filters.parse(request.args)
        with context.index.transaction() as cursor:
            models = cursor.rows(
                """SELECT DISTINCT model FROM windows WHERE alerts > 0 AND model != ''
                ORDER BY len(model), model"""
            )
            return render_template(
                "queue.html",
                filters=filters,
                queue=read_queue(cursor, filters, context.config.axis),
                models=[(each["model"], f"Version {each['model']}") for each in models],
                stream=cursor.row(
                    """SELECT count(*) AS windows, count(*) FILTER (model != '') AS scored,
                        coalesce(sum(alerts), 0) AS alerts,
                        (FROM alerts SELECT count(amount)) AS amounts
                    FROM windows"""
                ),
            )

    @pages.get("/alert")
    def alert() -> ResponseReturnValue:
        with context.index.transaction() as cursor:
            found = _find(cursor)
            labels = context.index.labels[found["shard"]].listed(cursor, found)
            next_open = cursor.row(_NEXT_OPEN, **found)
        return render_template("alert.html", alert=found, labels=labels, next_open=next_open)

    @pages.get("/alert/accounts")
    @Bulkhead("the archive", 6).slot()
    def accounts() -> ResponseReturnValue:
        with context.index.transaction() as cursor:
            found, names = _find(cursor), context.config.edge_features
            labels = context.index.labels[found["shard"]]
            activity = read_activity(cursor, context.archive, labels, found, names)
        layout = lay_out([each.id for each in activity.accounts], activity.links)
        return render_template("parts/accounts.html", alert=found, activity=activity, layout=layout)

    @pages.get("/alert/explanation")
    def explanation() -> ResponseReturnValue:
        with context.index.transaction() as cursor:
            found = _find(cursor)
        return render_template("parts/explanation.html", explanation=explainer.explain(found))

    @pages.post("/alert/verdict")
    @Bulkhead("Kafka to take a verdict", 8).slot()
    def verdict() -> ResponseReturnValue:
        with context.index.transaction() as cursor:
            found = _find(cursor)
        chosen: Any = request.form.get("verdict")
        if chosen not in VERDICTS:
            abort(400, f"A verdict is one of: {', '.join(VERDICTS)}.")
        with flash_errors():
            flash(actions.publish_verdict(current_actor(), found, chosen))
        return redirect(url_for(".alert", **{k: found[k] for k in ("id", "window", "shard")}), 303)

    return pages


def _find(cursor: SqlCursor) -> Row:
    """The alert with the request's `id` and, if it gives them, `window` and `shard`."""
    place = {name: request.args.get(name) for name in ("id", "window", "shard")}
    return cursor.row(
        """FROM labelled_alerts WHERE id = $id AND coalesce("window"::TEXT = $window, true)
            AND coalesce(shard::TEXT = $shard, true) ORDER BY "window" DESC LIMIT 1""",
        **place,
    ) or abort(404, "The archive holds no such alert. Retention may have removed it.")
