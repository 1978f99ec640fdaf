"""One retraining job, in one MLflow run: build the dataset, fit, run the gate, and promote."""

import logging
import tempfile
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from ...models.core.fit import Epoch
from ...models.core.label_bias import correct_labels
from ...models.scorers.detector import Detector
from ..archive.archive import Archive
from ..archive.metadata_store import JobOutcome, Trigger
from ..config.config import Config
from ..registry.registry import CHAMPION, Registry
from ..registry.tracking import Run
from ..scoring.model import Model, ModelMetadata
from ..scoring.training_rows import TrainingRows
from ..training.arrival import arrival_job
from ..training.train import job_for, parameters, validation_figures
from . import plots
from .dataset import RetrainingDataset, TooFewLabels
from .gate import run_gate
from .monitoring.late_labels import count_late_labels
from .thresholds import inherit_targets

log = logging.getLogger(__name__)

# A version's tags: the state of its shadow test, and the window in which that began.
SHADOW_TAG, SHADOW_SINCE_TAG = "shadow", "shadow.since"


@dataclass(frozen=True, slots=True)
class JobResult:
    """How a job or a shadow test ended. `version` is the candidate's, if one was registered."""

    outcome: JobOutcome
    detail: str
    version: str | None = None


@dataclass(frozen=True, slots=True)
class JobRunner:
    """Runs retraining jobs on one stream's archive and registry."""

    archive: Archive
    config: Config
    registry: Registry

    def run(self, triggers: list[Trigger], on_start: Callable[[str], None]) -> JobResult:
        """Run one job. `on_start` is called with the id of its MLflow run."""
        config = self.config
        tags = {"source": "the archive", "scorer": config.train.scorer}
        tags["trigger"] = ", ".join(dict.fromkeys(each.kind for each in triggers))
        settings = parameters(config)
        for section in ("retrain", "gate"):
            settings |= {f"{section}.{k}": v for k, v in asdict(getattr(config, section)).items()}
        settings["reasons"] = " ".join(each.reason for each in triggers)[:5_000]
        with (
            self.registry.run("retrain", tags | settings) as run,
            tempfile.TemporaryDirectory(prefix="deftstream-") as scratch,
        ):
            on_start(run.id)
            try:
                result = self._retrain(run, Path(scratch), tags)
            except TooFewLabels as error:
                result = JobResult("skipped", str(error))
            run.tag({"outcome": result.outcome, "detail": result.detail})
        return result

    def promote(self, version: str, compared_alias: str | None, detail: str) -> JobResult:
        """Promote a version that has passed, unless that is left to a person.

        Args:
            version: The version that has passed.
            compared_alias: Where the alias `champion` pointed when the comparison began. If it has
                moved since, the version is not promoted.
            detail: The gate's figures, for the result.
        """
        if self.config.retrain.promote == "manual":
            return JobResult("passed", detail, version)
        if (champion := self.registry.aliases().get(CHAMPION)) != compared_alias:
            return JobResult("passed", f"{detail} But version {champion} is champion now.", version)
        self.registry.promote(version)
        return JobResult("promoted", detail, version)

    def _retrain(self, run: Run, scratch: Path, tags: dict[str, str]) -> JobResult:
        config, registry = self.config, self.registry
        alias, champion = registry.aliases().get(CHAMPION), registry.serving()
        dataset = RetrainingDataset(self.archive, config, scratch)
        gate_windows = dataset.gate_windows([champion] if champion else [])
        train, validation = dataset.split_before(gate_windows)
        parts = {"train": train, "validation": validation, "gate": gate_windows}
        run.log_parameters(
            {f"windows.{name}": f"{each.start}:{each.stop}" for name, each in parts.items()}
            | {"data_sha256": dataset.digest, "champion": champion and champion.version}
        )
        log.info("Training on windows %d to %d", train.start, train.stop - 1)
        models, curves = self._fit(run, dataset, train, validation, champion)
        start = max(
            models, key=lambda name: models[name].detector.operating_point.validation["pr_auc"]
        )
        candidate = models[start]

        gate, scores = run_gate(dataset, candidate, champion, config)
        figures = validation_figures(candidate)
        gate_figures = {
            f"gate_{k}": v for k, v in asdict(gate).items() if isinstance(v, int | float)
        }
        run.log_metrics(figures | gate_figures | {"threshold": candidate.detector.threshold})
        late = count_late_labels(self.archive, config, config.periods.job)
        run.log_metrics({"late_labels": late.count})
        with run.folder("plots") as folder:
            plots.draw_job(curves, scores, folder)
        tags = tags | {"start": start, "split": f"{len(train)}/{len(validation)}"}
        tags |= {name: f"{value:.4f}" for name, value in figures.items()} | gate.tags("gate")
        version = registry.register(run, candidate, {k: str(v) for k, v in tags.items()})

        if not gate.passed:
            return JobResult("refused", str(gate), version)
        if champion and config.periods.shadow:
            registry.tag(version, {SHADOW_TAG: "pending", SHADOW_SINCE_TAG: dataset.now})
            registry.challenge(version)
            return JobResult("shadow", str(gate), version)
        return self.promote(version, alias, str(gate))

    def _fit(
        self,
        run: Run,
        dataset: RetrainingDataset,
        train: range,
        validation: range,
        champion: Model | None,
    ) -> tuple[dict[str, Model], dict[str, list[Epoch]]]:
        """Fit a model from each starting point. Return the models and their epochs, by its name."""
        config = dataset.config
        job = job_for(
            dataset.training_examples(train), dataset.examples(validation), validation, config
        )
        corrected, arrival = correct_labels(job, presumed=config.labels.presumes_licit), None
        rows = TrainingRows.learnt(corrected.job, dataset.row_keys(train, validation), train.start)
        if examples := dataset.arrival_examples(train, validation):
            arrival = Detector.fit_corrected(arrival_job(corrected, *examples, config))
        models, curves = {}, {}
        for name, parent in self._starting_points(champion).items():
            epochs = curves[name] = []
            network = parent.detector.network if parent else None
            job = replace(corrected.job, start=network, on_epoch=epochs.append)
            detector = Detector.fit_corrected(replace(corrected, job=job))
            fitted = range(train.start, validation.stop)
            model = self._model(detector, fitted, rows, parent, dataset.usual_fields)
            models[name] = inherit_targets(replace(model, arrival=arrival), champion, config)
            run.log_series(f"{name}/loss", {each.number: each.loss for each in epochs})
            run.log_series(f"{name}/validation", {each.number: each.validation for each in epochs})
        return models, curves

    def _starting_points(self, champion: Model | None) -> dict[str, Model | None]:
        """The models to start from, by `retrain.start`. A champion of another shape is left out."""
        config, network = self.config, champion and champion.detector.network
        if not network or network.settings != config.model or config.train.scorer == "trees":
            return {"scratch": None}
        if champion and champion.feature_set != config.feature_set:
            return {"scratch": None}
        both = {"champion": champion, "scratch": None}
        return {name: each for name, each in both.items() if config.retrain.start in (name, "best")}

    def _model(
        self,
        detector: Detector,
        fitted: range,
        rows: TrainingRows,
        parent: Model | None,
        usual_fields: list[str],
    ) -> Model:
        """Add the metadata. A model that began with a parent's weights has seen its rows too."""
        lagging = {}
        if parent:
            earlier = parent.metadata.fitted
            rows, lagging = rows.after(parent.training_rows, earlier.stop), parent.metadata.lagging
            fitted = range(min(fitted.start, earlier.start), max(fitted.stop, earlier.stop))
        metadata = ModelMetadata.of(self.config, fitted, lagging, usual_fields)
        return Model(detector, metadata, training_rows=rows)
