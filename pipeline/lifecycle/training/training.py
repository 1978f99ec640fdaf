"""Trains a model in an MLflow run, and registers it."""

import hashlib
import logging
import tempfile
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import cache
from importlib import resources
from importlib.metadata import version
from pathlib import Path
from typing import Any

import msgspec

from ....models.core import Epoch, Example, FitJob, OnEpoch, choose_device, correct_labels
from ...config import Config
from ...engine import Model, ModelMetadata, TrainingRows
from ...labels import horizon_warning
from ..registry import Registry
from .examples import Accounts, Examples, prepare
from .fitting import Fitted, ModelFitting
from .sources import TrainingSource, with_delay_of

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Trained:
    """A registered model, with the run that records it. `by_account` is how it was validated."""

    model: Model
    run_id: str
    split: str
    device: str
    by_account: bool


def job_for(
    train: Sequence[Example], validation: Sequence[Example], validated: range, config: Config
) -> FitJob:
    """What a scorer is to be fitted on. `validated` has the windows of `validation`."""
    return FitJob(
        task=config.task,
        train=train,
        validation=validation,
        deft=config.model,
        fit=config.train,
        trees=config.trees,
        device=config.runtime.device,
        validation_days=config.days_in(len(validated)),
    )


def fit_model(examples: Examples, config: Config, on_epoch: OnEpoch = lambda _: None) -> Model:
    """Fit and calibrate a model. It is not registered."""
    learnt = range(examples.fitted.start, examples.validated.stop)
    pool = Accounts(examples.accounts["validation"]).highest if examples.accounts else None
    job = job_for(examples.train, examples.validation, examples.validated, config)
    corrected = correct_labels(job, presumed=config.labels.presumes_licit)
    fitting = ModelFitting(corrected, config, examples.evidence, examples.arrival, pool=pool)
    seen = TrainingRows.learnt(corrected.job, examples.keys, learnt.start)
    metadata = ModelMetadata.of(config, learnt, usual_fields=examples.usual_fields)
    return model_of(fitting.finish(fitting.candidate(on_epoch)), metadata, seen)


def model_of(fitted: Fitted, metadata: ModelMetadata, seen: TrainingRows) -> Model:
    return Model(
        fitted.detector,
        msgspec.structs.replace(metadata, arrival_reads_suspicion=fitted.reads_suspicion),
        training_rows=seen,
        arrival=fitted.arrival,
        second_stage=fitted.second_stage,
    )


def train(source: TrainingSource, config: Config, registry: Registry, on_epoch: OnEpoch) -> Trained:
    """Fit a model on a source, record that in an MLflow run, and register it."""
    config, device = with_delay_of(source, config), str(choose_device(config.runtime.device))
    if warning := horizon_warning(config):
        log.warning("%s", warning)
    with tempfile.TemporaryDirectory(prefix="deftstream-") as folder:
        examples = prepare(source, config, Path(folder))
        about = {"source": source.name, "split": str(examples.split), "scorer": config.train.scorer}
        with registry.run(f"train {source.name}", about | parameters(config)) as run:

            def report(epoch: Epoch) -> None:
                run.log_metrics(
                    {"loss": epoch.loss, "epoch_validation": epoch.validation}, epoch.number
                )
                on_epoch(epoch)

            model = fit_model(examples, config, report)
            quality = validation_figures(model)
            run.log_metrics(quality | {"threshold": model.detector.threshold})
            tags = about | {name: f"{value:.4f}" for name, value in quality.items()}
            model = replace(model, version=registry.register(run, model, tags))
    return Trained(model, run.id, str(examples.split), device, examples.accounts is not None)


def validation_figures(model: Model) -> dict[str, float]:
    """The model's validation figures, under their names as metrics and tags."""
    detectors = {"validation": model.detector, "arrival_validation": model.arrival}
    return {
        f"{prefix}_{name}": value
        for prefix, detector in detectors.items()
        if detector
        for name, value in detector.operating_point.validation.items()
    }


def parameters(config: Config) -> dict[str, Any]:
    """What a run records of the settings. No address or path is among them."""
    sections = {
        name: asdict(getattr(config, name))
        for name in ("model", "trees", "arrival", "lookback", "train", "history")
    }
    flat = {
        f"{name}.{key}": value for name, keys in sections.items() for key, value in keys.items()
    }
    window = {key: value for key, value in config.fingerprint.items() if key.startswith("window.")}
    return (
        flat
        | window
        | {f"aggregates.{name}": each.key for name, each in config.aggregate_definitions.items()}
        | {f"labels.{key}": getattr(config.labels, key) for key in ("mature_after", "unlabelled")}
        | {"task": config.stream.task, "device": str(choose_device(config.runtime.device))}
        | {"deftstream": version("deftstream"), "code_sha256": _code_digest()}
    )


@cache
def _code_digest() -> str:
    """A hash of the source, which tells apart two checkouts with one version number."""
    digest = hashlib.sha256()
    for folder in ("streams", "models", "pipeline"):
        root = Path(str(resources.files(f"deftstream.{folder}")))
        for path in sorted(root.rglob("*.py")):
            digest.update(path.read_bytes())
    return digest.hexdigest()
