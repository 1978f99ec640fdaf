"""One retraining: from the archive to a registered version with its verdict, in an MLflow run."""

import logging
import tempfile
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from ...models.core.devices import choose_device
from ...models.core.fit import Epoch
from ...models.core.scorer import FitJob
from ...models.scorers.detector import Detector
from ..archive.archive import Archive
from ..archive.metadata_store import JobOutcome, Trigger
from ..config.config import Config
from ..registry.registry import CHAMPION, Registry
from ..registry.tracking import Run
from ..scoring.model import Model, ModelMetadata
from ..training.train import parameters, validation_figures
from . import plots
from .dataset import RetrainingDataset, TooFewLabels
from .gate import compare

log = logging.getLogger(__name__)

# A version's tags: the state of its trial as the challenger, and the window in which that began.
TRIAL, TRIAL_SINCE = "shadow", "shadow.since"


@dataclass(frozen=True, slots=True)
class Result:
    outcome: JobOutcome
    detail: str
    version: str | None = None


@dataclass(frozen=True, slots=True)
class Retraining:
    archive: Archive
    config: Config
    registry: Registry

    def run(self, triggers: list[Trigger], on_start: Callable[[str], None]) -> Result:
        """`on_start` is given the run's id."""
        config = self.config
        about = {"source": "the archive", "scorer": config.train.scorer}
        about["trigger"] = ", ".join(dict.fromkeys(each.kind for each in triggers))
        settings = parameters(config, str(choose_device(config.runtime.device)))
        settings |= {
            f"{s}.{k}": v
            for s in ("retrain", "gate")
            for k, v in asdict(getattr(config, s)).items()
        }
        settings["reasons"] = " ".join(each.reason for each in triggers)[:5_000]
        with (
            self.registry.run("retrain", about | settings) as run,
            tempfile.TemporaryDirectory(prefix="deftstream-") as folder,
        ):
            on_start(run.id)
            try:
                result = self._attempt(run, Path(folder), about)
            except TooFewLabels as error:
                result = Result("skipped", str(error))
            run.tag({"outcome": result.outcome, "detail": result.detail})
        return result

    def _attempt(self, run: Run, scratch: Path, about: dict[str, str]) -> Result:
        config, registry = self.config, self.registry
        alias, champion = registry.aliases().get(CHAMPION), registry.serving()
        evidence = RetrainingDataset(self.archive, config, scratch)
        gate = evidence.unseen_by([champion] if champion else [])
        train, validation = evidence.before(gate)
        used = {"train": train, "validation": validation, "gate": gate}
        run.log_parameters(
            {f"windows.{name}": f"{each.start}:{each.stop}" for name, each in used.items()}
            | {"data_sha256": evidence.digest, "champion": champion and champion.version}
        )
        log.info("Training on windows %d to %d", train.start, train.stop - 1)

        curves: dict[str, list[Epoch]] = {}
        job = FitJob(
            *(config.task, evidence.examples(train), evidence.examples(validation)),
            *(config.model, config.train, config.trees, config.runtime.device),
        )
        fitted = {}
        for name, parent in self._starts(champion).items():
            start, on_epoch = parent and parent.detector.network, curves.setdefault(name, []).append
            detector = Detector.fit(replace(job, start=start, on_epoch=on_epoch))
            fitted[name] = self._model(
                detector, range(train.start, validation.stop), evidence, parent
            )
            run.log_series(f"{name}/loss", {each.number: each.loss for each in curves[name]})
            run.log_series(f"{name}/validation", {e.number: e.validation for e in curves[name]})
        best = max(
            fitted, key=lambda name: fitted[name].detector.operating_point.validation["pr_auc"]
        )

        verdict, judged = compare(evidence, fitted[best], champion, config.gate)
        figures = validation_figures(fitted[best])
        gated = {f"gate_{k}": v for k, v in asdict(verdict).items() if isinstance(v, int | float)}
        run.log_metrics(figures | gated | {"threshold": fitted[best].detector.threshold})
        with tempfile.TemporaryDirectory(prefix="deftstream-") as folder:
            plots.draw_job(curves, judged, Path(folder))
            run.log_folder(Path(folder), "plots")
        tags = about | {"start": best, "split": f"{len(train)}/{len(validation)}"}
        tags |= {name: f"{value:.4f}" for name, value in figures.items()} | verdict.tags("gate")
        version = registry.register(run, fitted[best], {k: str(v) for k, v in tags.items()})

        if not verdict.passed:
            return Result("refused", str(verdict), version)
        if champion and config.retrain.shadow_windows:
            registry.tag(version, {TRIAL: "pending", TRIAL_SINCE: evidence.now})
            registry.challenge(version)
            return Result("shadow", str(verdict), version)
        return self.promote(version, alias, str(verdict))

    def promote(self, version: str, alias: str | None, detail: str) -> Result:
        """`alias` is where `champion` pointed when the comparison began."""
        if self.config.retrain.promote == "manual":
            return Result("passed", detail, version)
        if (champion := self.registry.aliases().get(CHAMPION)) != alias:
            return Result("passed", f"{detail} But version {champion} is champion now.", version)
        self.registry.promote(version)
        return Result("promoted", detail, version)

    def _model(
        self, detector: Detector, fitted: range, evidence: RetrainingDataset, parent: Model | None
    ) -> Model:
        """What a parent has seen, its child has seen too."""
        rows, lagging = evidence.rows(fitted), {}
        if parent:
            first, end = parent.metadata.windows
            rows, lagging = rows.after(parent.training_rows, end), parent.metadata.lagging
            fitted = range(min(fitted.start, first), max(fitted.stop, end))
        return Model(detector, ModelMetadata.of(self.config, fitted, lagging), training_rows=rows)

    def _starts(self, champion: Model | None) -> dict[str, Model | None]:
        config, network = self.config, champion and champion.detector.network
        if not network or network.settings != config.model or config.train.scorer == "trees":
            return {"scratch": None}
        if champion and champion.feature_set != config.feature_set:
            return {"scratch": None}
        both = {"champion": champion, "scratch": None}
        return {name: each for name, each in both.items() if config.retrain.start in (name, "best")}
