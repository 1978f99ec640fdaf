"""The registry's versions, the trainer's jobs, and what has been asked of the console."""

from urllib.parse import urlsplit

from flask import Blueprint, flash, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from ....streams.errors import DeftstreamError, without_secrets
from ...config.config import Config
from ...retraining.heartbeat import Heartbeat
from ...retraining.scheduler import SchedulerState
from ..actions import Actions
from ..bulkhead import Bulkhead
from ..context import AppContext
from ..guard import actor
from .outcomes import reporting

_LATEST = 20
_MLFLOW_UI = "http://127.0.0.1:5000"


def blueprint(desk: AppContext, actions: Actions) -> Blueprint:
    pages, lane = Blueprint("models", __name__), Bulkhead("MLflow or Kafka", 6)

    @pages.get("/models")
    @lane.taken()
    def models() -> ResponseReturnValue:
        versions, lineage, experiment, trouble = [], [], None, ""
        try:
            registry = desk.registry()
            versions, lineage = registry.versions()[::-1], registry.lineage()
            experiment = registry.experiment_id()
        except DeftstreamError as error:
            trouble = without_secrets(str(error))
        served = _mlflow_url(desk.config)
        return render_template(
            "models.html",
            versions=versions,
            champion=next((each.version for each in versions if each.champion), ""),
            can_roll_back=len(set(lineage)) > 1,
            serving={each.scoring.model for each in desk.index.last.values() if each.scoring},
            experiment=experiment,
            trouble=trouble,
            mlflow=served or _MLFLOW_UI,
            mlflow_store=None if served else without_secrets(desk.home.mlflow_uri(desk.config)),
            has_trainer=Heartbeat.is_trainer_alive(desk.logbook),
            actions=desk.logbook.actions(last=_LATEST)[::-1],
        )

    @pages.get("/models/jobs")
    def jobs() -> ResponseReturnValue:
        return render_template(
            "parts/jobs.html",
            agenda=SchedulerState.load(desk.logbook),  # first, or an ending job could be missed
            jobs=desk.logbook.jobs(last=_LATEST)[::-1],
            has_trainer=Heartbeat.is_trainer_alive(desk.logbook),
        )

    @pages.post("/models/retrain")
    @lane.taken()
    def retrain() -> ResponseReturnValue:
        with reporting():
            flash(actions.retrain(actor(), request.form.get("reason", "")))
        return redirect(url_for(".models"), 303)

    @pages.post("/models/promote")
    @lane.taken()
    def promote() -> ResponseReturnValue:
        with reporting():
            flash(actions.promote(actor(), request.form["version"], request.form["champion"]))
        return redirect(url_for(".models"), 303)

    @pages.post("/models/rollback")
    @lane.taken()
    def roll_back() -> ResponseReturnValue:
        with reporting():
            flash(actions.roll_back(actor(), request.form["champion"]))
        return redirect(url_for(".models"), 303)

    return pages


def _mlflow_url(config: Config) -> str | None:
    """Without any password that the tracking URI holds."""
    url = urlsplit(config.console.mlflow_url or config.storage.mlflow)
    if url.scheme not in ("http", "https"):
        return None
    return f"{url.scheme}://{url.netloc.rpartition('@')[2]}{url.path.rstrip('/')}"
