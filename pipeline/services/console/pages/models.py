"""The page of model versions, the trainer's jobs, and the latest actions of the console's users."""

from urllib.parse import urlsplit

from flask import Blueprint, flash, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from .....streams.errors import DeftstreamError, without_secrets
from ....archive import SERVERS, SHARDS, TRAINERS
from ....config import Config
from ....lifecycle.registry import ASKED_BY
from ....lifecycle.retraining import SchedulerState
from ..backend import AppContext
from ..background import OnProgress
from ..explainer import Bulkhead
from ..model_actions import IN_PLACE_OF, ModelActions
from ..security import Role, current_actor, flash_errors, requires

_LATEST = 20
# A report is one file, with its own styles and pictures. Whoever can write to MLflow can replace
# it, so it runs nothing, and is of no origin.
_REPORT_HEADERS = {
    "Content-Security-Policy": "sandbox; default-src 'none'; style-src 'unsafe-inline'; "
    "img-src data:; frame-ancestors 'none'"
}
_DEFAULT_MLFLOW_URL = "http://127.0.0.1:5000"


def blueprint(context: AppContext) -> Blueprint:
    """The routes under `/models`."""
    pages, bulkhead = Blueprint("models", __name__), Bulkhead("MLflow", 6)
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
            servers=[each.state for each in SERVERS.running(context.archive.store)],
            asked_by={
                each.version: each.tags.get(ASKED_BY)
                for each in versions
                if each.tags.get(IN_PLACE_OF) == (champion or "none")
            },
            experiment=experiment,
            registry_error=registry_error,
            mlflow=mlflow_url or _DEFAULT_MLFLOW_URL,
            mlflow_store=None
            if mlflow_url
            else without_secrets(context.home.mlflow_uri(context.config)),
        )

    @pages.get("/models/serving")
    @requires(Role.VIEWER)
    def serving() -> ResponseReturnValue:
        """It asks nothing of MLflow, and so tells what is in service while that is away."""
        store = context.archive.store
        shown = {"workers": SHARDS.running(store), "servers": SERVERS.running(store)}
        return render_template("parts/serving.html", **shown)

    @pages.get("/models/report")
    @requires(Role.VIEWER)
    @bulkhead.slot()
    def report() -> ResponseReturnValue:
        from ....lifecycle.validation import latest_report

        registry = context.registry()
        version = request.args.get("version") or registry.aliases().get("champion", "")
        return latest_report(registry, version, context.config), _REPORT_HEADERS

    @pages.post("/models/report")
    @requires(Role.ANALYST)
    def measure() -> ResponseReturnValue:
        version = request.form.get("version", "")[:20]

        def write(on_progress: OnProgress) -> None:
            from ....lifecycle.training import ArchiveTrainingSource
            from ....lifecycle.validation import write_report

            sources = ArchiveTrainingSource.of_shards(context.archive, context.config)
            alarms = context.metadata_store.alarms()
            write_report(context.registry(), version, context.config, sources, alarms, on_progress)

        with flash_errors():
            flash(
                context.background.start(
                    f"model {version}", f"The report of version {version}", write
                )
            )
        return redirect(url_for(".models"), 303)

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
    @Bulkhead("Kafka", 2).slot()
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

    @pages.post("/models/request")
    @requires(Role.ADMINISTRATOR)
    @bulkhead.slot()
    def request_promotion() -> ResponseReturnValue:
        version, champion = request.form["version"], request.form["champion"]
        with flash_errors():
            flash(actions.request_promotion(current_actor(), version, champion))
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
