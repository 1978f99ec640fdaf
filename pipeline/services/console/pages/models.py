"""The page of model versions, the trainer's jobs, and the latest actions of the console's users."""

from urllib.parse import urlsplit

from flask import Blueprint, flash, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from .....streams.errors import DeftstreamError, without_secrets
from ....archive import SHARDS, TRAINERS
from ....config import Config
from ....lifecycle.retraining import SchedulerState
from ..audit import ModelActions
from ..backend import AppContext
from ..explainer import Bulkhead
from ..security import Role, current_actor, flash_errors, requires

_LATEST = 20
_DEFAULT_MLFLOW_URL = "http://127.0.0.1:5000"


def blueprint(context: AppContext) -> Blueprint:
    """The routes under `/models`."""
    pages, bulkhead = Blueprint("models", __name__), Bulkhead("MLflow or Kafka", 6)
    actions = ModelActions(context)

    @pages.get("/models")
    @requires(Role.VIEWER)
    def models() -> ResponseReturnValue:
        return render_template("models.html")

    @pages.get("/models/versions")
    @requires(Role.VIEWER)
    @bulkhead.slot()
    def versions() -> ResponseReturnValue:
        versions, lineage, experiment, registry_error = [], [], None, ""
        try:
            registry = context.registry()
            versions, lineage = registry.versions()[::-1], registry.lineage()
            experiment = registry.experiment_id()
        except DeftstreamError as error:
            registry_error = without_secrets(str(error))
        mlflow_url = _mlflow_url(context.config)
        champion = next((each.version for each in versions if each.champion), "")
        workers = [each.state for each in SHARDS.running(context.archive.store)]
        return render_template(
            "parts/versions.html",
            versions=versions,
            champion=champion,
            previous=next((each for each in reversed(lineage) if each != champion), None),
            workers=workers,
            experiment=experiment,
            registry_error=registry_error,
            mlflow=mlflow_url or _DEFAULT_MLFLOW_URL,
            mlflow_store=None
            if mlflow_url
            else without_secrets(context.home.mlflow_uri(context.config)),
        )

    @pages.get("/models/actions")
    @requires(Role.VIEWER)
    def latest_actions() -> ResponseReturnValue:
        latest = context.metadata_store.actions(last=_LATEST)[::-1]
        return render_template("parts/actions.html", actions=latest)

    @pages.get("/models/jobs")
    @requires(Role.VIEWER)
    def jobs() -> ResponseReturnValue:
        return render_template(
            "parts/jobs.html",
            # Read before the jobs, or one that is just ending could be missed.
            scheduler=SchedulerState.load(context.metadata_store),
            jobs=context.metadata_store.jobs(last=_LATEST)[::-1],
            has_trainer=bool(TRAINERS.running(context.archive.store)),
        )

    @pages.post("/models/retrain")
    @requires(Role.ADMINISTRATOR)
    @bulkhead.slot()
    def retrain() -> ResponseReturnValue:
        with flash_errors():
            flash(actions.retrain(current_actor(), request.form.get("reason", "")))
        return redirect(url_for(".models"), 303)

    @pages.post("/models/promote")
    @requires(Role.ADMINISTRATOR)
    @bulkhead.slot()
    def promote() -> ResponseReturnValue:
        with flash_errors():
            flash(
                actions.promote(current_actor(), request.form["version"], request.form["champion"])
            )
        return redirect(url_for(".models"), 303)

    @pages.post("/models/rollback")
    @requires(Role.ADMINISTRATOR)
    @bulkhead.slot()
    def roll_back() -> ResponseReturnValue:
        with flash_errors():
            champion, to = request.form["champion"], request.form.get("to")
            flash(actions.roll_back(current_actor(), champion, to))
        return redirect(url_for(".models"), 303)

    return pages


def _mlflow_url(config: Config) -> str | None:
    """The address of MLflow's web pages, without credentials, or None if it has no server."""
    url = urlsplit(config.console.mlflow_url or config.storage.mlflow)
    if url.scheme not in ("http", "https"):
        return None
    return f"{url.scheme}://{url.netloc.rpartition('@')[2]}{url.path.rstrip('/')}"
