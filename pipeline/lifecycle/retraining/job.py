"""One retraining job, in one MLflow run: build the dataset, fit, run the gate, and promote.

A shadow test may follow. It is the gate again, on scores that the challenger and the champion gave
live.
"""

import logging
import tempfile
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from ....models.core import Epoch, ModelError, correct_labels
from ....streams.errors import ConfigError, ModelUnavailableError
from ...archive import Archive, JobOutcome, Trigger
from ...config import Config
from ...engine import Model, ModelMetadata, TrainingRows
from ...labels import Maturity
from ..monitoring import LabelledScores, as_labels_show, count_late_labels, read_mature_scores
from ..registry import CHAMPION, REFUSED, Registry, TrackedRun, Version
from ..training import ModelFitting, job_for, model_of, parameters, validation_figures
from ..validation import write_report
from .dataset import LabelRequirement, LabelsByWindow, RetrainingDataset, TooFewLabels
from .gate import ChampionScores, GateResult, ScoredBy, decide, run_gate, with_blocking
from .gate_blocking import lost_blocking
from .plots import draw_job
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
        if self.config.gate.second_person:
            return JobResult("passed", f"{detail} Its promotion takes two people.", version)
        if (champion := self.registry.aliases().get(CHAMPION)) != compared_alias:
            return JobResult("passed", f"{detail} But version {champion} is champion now.", version)
        self.registry.promote(version)
        return JobResult("promoted", detail, version)

    def _retrain(self, run: TrackedRun, scratch: Path, tags: dict[str, str]) -> JobResult:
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
        start, candidate, curves = self._fit(run, dataset, train, validation, champion)

        gate, scores = run_gate(dataset, candidate, champion, config)
        figures = validation_figures(candidate)
        gate_figures = {
            f"gate_{k}": v for k, v in asdict(gate).items() if isinstance(v, int | float)
        }
        run.log_metrics(figures | gate_figures | {"threshold": candidate.detector.threshold})
        late = count_late_labels(self.archive, config, config.periods.job)
        run.log_metrics({"late_labels": late.count})
        with run.folder("plots") as folder:
            draw_job(curves, scores, folder)
        tags = tags | {"start": start, "split": f"{len(train)}/{len(validation)}"}
        tags |= {name: f"{value:.4f}" for name, value in figures.items()} | gate.tags("gate")
        version = registry.register(run, candidate, {k: str(v) for k, v in tags.items()})
        write_report(registry, version, config)

        if not gate.passed:
            return JobResult("refused", str(gate), version)
        if champion and config.periods.shadow:
            registry.tag(version, {SHADOW_TAG: "pending", SHADOW_SINCE_TAG: dataset.now})
            registry.challenge(version)
            return JobResult("shadow", str(gate), version)
        return self.promote(version, alias, str(gate))

    def _fit(
        self,
        run: TrackedRun,
        dataset: RetrainingDataset,
        train: range,
        validation: range,
        champion: Model | None,
    ) -> tuple[str, Model, dict[str, list[Epoch]]]:
        """Fit from each starting point. Return the best one's name and model, and all epochs."""
        config = dataset.config
        job = job_for(
            dataset.training_examples(train), dataset.examples(validation), validation, config
        )
        corrected = correct_labels(job, presumed=config.labels.presumes_licit)
        following = range(validation.stop, dataset.windows.stop)
        fitting = ModelFitting(
            corrected,
            config,
            dataset.evidence(train, validation, following),
            dataset.arrival_rows(train, validation, following),
            every_window=dataset.examples(train),
            following=dataset.examples(following),
        )
        parents, candidates, curves = self._starting_points(champion), {}, {}
        for name, parent in parents.items():
            epochs = curves[name] = []
            network = parent.detector.network if parent else None
            candidates[name] = fitting.candidate(epochs.append, network)
            run.log_series(f"{name}/loss", {each.number: each.loss for each in epochs})
            run.log_series(f"{name}/validation", {each.number: each.validation for each in epochs})
        start = max(candidates, key=lambda name: candidates[name].pr_auc)
        rows = TrainingRows.learnt(corrected.job, dataset.row_keys(train, validation), train.start)
        fitted = range(train.start, validation.stop)
        described = self._described(fitted, rows, parents[start], dataset.usual_fields)
        model = model_of(fitting.finish(candidates[start]), *described)
        return start, inherit_targets(model, champion, config), curves

    def _starting_points(self, champion: Model | None) -> dict[str, Model | None]:
        """The models to start from, by `retrain.start`. A champion of another shape is left out."""
        config, network = self.config, champion and champion.detector.network
        if not network or network.settings != config.model or config.train.scorer == "trees":
            return {"scratch": None}
        if champion and champion.feature_set != config.feature_set:
            return {"scratch": None}
        both = {"champion": champion, "scratch": None}
        return {name: each for name, each in both.items() if config.retrain.start in (name, "best")}

    def _described(
        self, fitted: range, rows: TrainingRows, parent: Model | None, usual_fields: list[str]
    ) -> tuple[ModelMetadata, TrainingRows]:
        """A model that began with a parent's weights has seen its rows too."""
        lagging = {}
        if parent:
            earlier = parent.metadata.fitted
            rows, lagging = rows.after(parent.training_rows, earlier.stop), parent.metadata.lagging
            fitted = range(min(fitted.start, earlier.start), max(fitted.stop, earlier.stop))
        return ModelMetadata.of(self.config, fitted, lagging, usual_fields), rows


def challenger_under_test(registry: Registry) -> Version | None:
    """The challenger, if a job made it so. One that a person chose is left to that person."""
    challengers = (each for each in registry.versions() if each.challenger and not each.champion)
    return next((each for each in challengers if each.tags.get(SHADOW_TAG) == "pending"), None)


def conclude_shadow_test(runner: JobRunner, challenger: Version, now: int) -> JobResult | None:
    """Promote or dismiss the challenger, or return None if the test has to go on.

    It goes on while labels are too few or a model cannot be fetched. It holds up other jobs, so
    it fails at a deadline. `now` is the first window that has not closed.
    """
    config = as_labels_show(runner.archive, runner.config)
    registry, version = runner.registry, challenger.version
    max_windows = max(config.periods.job, 3 * config.periods.shadow)
    alias = registry.aliases().get(CHAMPION)
    try:
        if REFUSED in challenger.tags:
            raise ModelError(f"A worker refused it. {challenger.tags[REFUSED]}")
        gate = _run_gate(runner, config, version, max_windows)
    except (TooFewLabels, ModelUnavailableError, ConfigError, ModelError) as error:
        if isinstance(error, ModelUnavailableError):
            log.warning("The shadow test of version %s cannot be decided. %s", version, error)
        since = int(challenger.tags[SHADOW_SINCE_TAG])
        deadline = since + Maturity.of(config).windows + max_windows
        if isinstance(error, TooFewLabels | ModelUnavailableError) and now < deadline:
            return None
        registry.tag(version, {SHADOW_TAG: "failed"})
        registry.challenge(None)
        return JobResult("failed", f"Version {version} could not be judged. {error}", version)

    result = JobResult("refused", f"In shadow: {gate}", version)
    if gate.passed:
        result = runner.promote(version, alias, result.detail)
    else:
        registry.challenge(None)
    registry.tag(version, gate.tags(SHADOW_TAG))
    return result


def _run_gate(runner: JobRunner, config: Config, version: str, max_windows: int) -> GateResult:
    """Decide on the mature windows that both the challenger and the champion have scored."""
    challenger, champion = runner.registry.load(version), runner.registry.serving()
    champion_version = champion.version if champion else ""
    scores = read_mature_scores(runner.archive, config, max_windows)
    shadow, live = scores.get((version, True), {}), scores.get((champion_version, False), {})
    # Shards take a model up at different windows, and only the same rows can be compared.
    shared = [
        window
        for window, rows in shadow.items()
        if window in live and np.array_equal(rows.labels, live[window].labels)
    ]
    counts = LabelsByWindow()
    for window in shared:
        counts.add(window, shadow[window].labels)
    windows = range(min(shared, default=0), max(shared, default=-1) + 1)
    required = LabelRequirement.of(config, config.retrain.shadow_windows, config.periods.shadow)
    counts.latest(windows, required, "in shadow")  # raises if they are too few
    point = challenger.detector.operating_point
    ours = ScoredBy(point, LabelledScores.pool([shadow[window] for window in shared]))
    rows = LabelledScores.pool([live[window] for window in shared])
    theirs = champion and ScoredBy(champion.detector.operating_point, rows)
    baseline = ChampionScores(champion_version, rows)
    result = decide(ours.rows, point.validation, baseline, windows, config)
    result = result.refused_for(lost_blocking(challenger, champion, config))
    return with_blocking(result, "close", ours, theirs, config)
