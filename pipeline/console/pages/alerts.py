"""The queue, and an alert's page."""

from typing import Any

from flask import Blueprint, abort, flash, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from ..account_activity import read_dossier
from ..actions import Actions
from ..bulkhead import Bulkhead
from ..context import AppContext
from ..explainer import Explainer
from ..guard import actor
from ..index import VERDICTS
from ..neighbourhood import lay_out
from ..queue import Filters, read_queue
from ..reader import Reader, Row
from .outcomes import reporting

# All that has been said of an alert, the last word first, and by whom if that was here.
_LABELS = """
SELECT label, known_at, own.who, own.time FROM (
    SELECT label, known_at, partition, "offset", max(rank) AS rank FROM labels WHERE id = $id
    GROUP BY ALL
) LEFT JOIN (SELECT partition, "offset", who, time FROM own_labels WHERE id = $id) AS own
    USING (partition, "offset")
ORDER BY rank DESC LIMIT 20
"""
# From the highest score down, and then round again.
_FOLLOWING = """
SELECT id, "window", shard FROM judged WHERE label IS NULL AND id != $id
ORDER BY score < $score OR (score = $score AND n > $n) DESC, score DESC, n LIMIT 1
"""


def blueprint(desk: AppContext, actions: Actions) -> Blueprint:
    pages, explainer = Blueprint("alerts", __name__), Explainer(desk)

    @pages.get("/")
    def queue() -> ResponseReturnValue:
        filters = Filters.parse(request.args)
        with desk.index.reading() as reader:
            models = reader.rows(
                "SELECT DISTINCT model FROM windows WHERE alerts > 0 ORDER BY len(model), model"
            )
            return render_template(
                "queue.html",
                filters=filters,
                queue=read_queue(reader, filters, desk.config.axis),
                models=[(each["model"], f"Version {each['model']}") for each in models],
                stream=reader.row(
                    """SELECT count(*) AS windows, count(*) FILTER (model != '') AS scored,
                        coalesce(sum(alerts), 0) AS alerts,
                        (FROM alerts SELECT count(amount)) AS amounts
                    FROM windows"""
                ),
            )

    @pages.get("/alert")
    def alert() -> ResponseReturnValue:
        with desk.index.reading() as reader:
            found = _find(reader)
            labels, following = reader.rows(_LABELS, **found), reader.row(_FOLLOWING, **found)
        return render_template("alert.html", alert=found, labels=labels, following=following)

    @pages.get("/alert/accounts")
    @Bulkhead("the archive", 6).taken()
    def accounts() -> ResponseReturnValue:
        with desk.index.reading() as reader:
            found, names = _find(reader), desk.config.edge_features
            dossier = read_dossier(reader, desk.archive, found, names)
        drawing = lay_out([each.id for each in dossier.accounts], dossier.links)
        return render_template("parts/accounts.html", alert=found, dossier=dossier, drawing=drawing)

    @pages.get("/alert/explanation")
    def explanation() -> ResponseReturnValue:
        with desk.index.reading() as reader:
            found = _find(reader)
        return render_template("parts/explanation.html", explanation=explainer.explain(found))

    @pages.post("/alert/verdict")
    @Bulkhead("Kafka to take a verdict", 8).taken()
    def verdict() -> ResponseReturnValue:
        with desk.index.reading() as reader:
            found = _find(reader)
        chosen: Any = request.form.get("verdict")
        if chosen not in VERDICTS:
            abort(400, f"A verdict is one of: {', '.join(VERDICTS)}.")
        with reporting():
            flash(actions.judge(actor(), found, chosen))
        return redirect(url_for(".alert", **{k: found[k] for k in ("id", "window", "shard")}), 303)

    return pages


def _find(reader: Reader) -> Row:
    """By the request's `id` and, if it has them, `window` and `shard`."""
    place = {name: request.args.get(name) for name in ("id", "window", "shard")}
    return reader.row(
        """FROM judged WHERE id = $id AND coalesce("window"::TEXT = $window, true)
            AND coalesce(shard::TEXT = $shard, true) ORDER BY "window" DESC LIMIT 1""",
        **place,
    ) or abort(404, "The archive holds no such alert. Retention may have removed it.")
