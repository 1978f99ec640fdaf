"""The page of model versions, the trainer's jobs, and the latest actions of the console's users."""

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
from ..security import current_actor
from .flashes import flash_errors

_LATEST = 20
_DEFAULT_MLFLOW_URL = "http://127.0.0.1:5000"


def blueprint(context: AppContext, actions: Actions) -> Blueprint:
    """The routes under `/models`."""
    pages, bulkhead = Blueprint("models", __name__), Bulkhead("MLflow or Kafka", 6)

    @pages.get("/models")
    @bulkhead.slot()
    def models() -> ResponseReturnValue:
        versions, lineage, experiment, registry_error = [], [], None, ""
        try:
            registry = context.registry()
            versions, lineage = registry.versions()[::-1], registry.lineage()
            experiment = registry.experiment_id()
        except DeftstreamError as error:
            registry_error = without_secrets(str(error))
        mlflow_url = _mlflow_url(context.config)
        return render_template(
            "models.html",
            versions=versions,
            champion=next((each.version for each in versions if each.champion), ""),
            can_roll_back=len(set(lineage)) > 1,
            serving={each.scoring.model for each in context.index.last.values() if each.scoring},
            experiment=experiment,
            registry_error=registry_error,
            mlflow=mlflow_url or _DEFAULT_MLFLOW_URL,
            mlflow_store=None
            if mlflow_url
            else without_secrets(context.home.mlflow_uri(context.config)),
            has_trainer=Heartbeat.is_trainer_alive(context.metadata_store),
            actions=context.metadata_store.actions(last=_LATEST)[::-1],
        )

    @pages.get("/models/jobs")
    def jobs() -> ResponseReturnValue:
        return render_template(
            "parts/jobs.html",
            # Read before the jobs, or one that is just ending could be missed.
            scheduler=SchedulerState.load(context.metadata_store),
            jobs=context.metadata_store.jobs(last=_LATEST)[::-1],
            has_trainer=Heartbeat.is_trainer_alive(context.metadata_store),
        )

    @pages.post("/models/retrain")
    @bulkhead.slot()
    def retrain() -> ResponseReturnValue:
        with flash_errors():
            flash(actions.retrain(current_actor(), request.form.get("reason", "")))
        return redirect(url_for(".models"), 303)

    @pages.post("/models/promote")
    @bulkhead.slot()
    def promote() -> ResponseReturnValue:
        with flash_errors():
            flash(
                actions.promote(current_actor(), request.form["version"], request.form["champion"])
            )
        return redirect(url_for(".models"), 303)

    @pages.post("/models/rollback")
    @bulkhead.slot()
    def roll_back() -> ResponseReturnValue:
        with flash_errors():
            flash(actions.roll_back(current_actor(), request.form["champion"]))
        return redirect(url_for(".models"), 303)

    return pages


def _mlflow_url(config: Config) -> str | None:
    """The address of MLflow's web pages, without credentials, or None if it has no server."""
    url = urlsplit(config.console.mlflow_url or config.storage.mlflow)
    if url.scheme not in ("http", "https"):
        return None
    return f"{url.scheme}://{url.netloc.rpartition('@')[2]}{url.path.rstrip('/')}"
