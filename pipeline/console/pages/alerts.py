"""The queue, and an alert's page."""

from typing import Any

from flask import Blueprint, abort, flash, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from ..actions import Actions
from ..desk import Desk
from ..dossier import read_dossier
from ..explainer import Explainer
from ..guard import actor
from ..index import VERDICTS, Reader, Row
from ..neighbourhood import lay_out
from ..queue import Filters, read_queue
from .outcomes import reporting


def blueprint(desk: Desk, actions: Actions) -> Blueprint:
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
            return render_template(
                "alert.html",
                alert=found,
                verdicts=reader.rows("FROM own_labels WHERE id = $id ORDER BY rowid DESC", **found),
                following=reader.row(
                    "FROM judged WHERE label IS NULL AND id != $id ORDER BY score DESC, n LIMIT 1",
                    **found,
                ),
            )

    @pages.get("/alert/accounts")
    def accounts() -> ResponseReturnValue:
        with desk.index.reading() as reader:
            dossier = read_dossier(reader, desk.archive, found := _find(reader))
        drawing = lay_out([each.id for each in dossier.accounts], dossier.links)
        return render_template("parts/accounts.html", alert=found, dossier=dossier, drawing=drawing)

    @pages.get("/alert/explanation")
    def explanation() -> ResponseReturnValue:
        with desk.index.reading() as reader:
            found = _find(reader)
        if (result := explainer.explain(found)) is None:
            return "", 202  # the page asks again, for as long as it is open
        return render_template("parts/explanation.html", explanation=result)

    @pages.post("/alert/verdict")
    def verdict() -> ResponseReturnValue:
        with desk.index.reading() as reader:
            found = _find(reader)
        chosen: Any = request.form.get("verdict")
        if chosen not in VERDICTS:
            abort(400, f"A verdict is one of: {', '.join(VERDICTS)}.")
        with reporting():
            flash(actions.judge(actor(), found["id"], chosen))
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
