"""Gives a model other thresholds without training it, and keeps that choice through retraining."""

from collections.abc import Collection, Mapping
from dataclasses import asdict, replace
from typing import Any

import msgspec

from ....models.core import ModelError, OperatingPoint, ScoreCurve, Targets
from ....models.scorers import Detector
from ....streams.errors import ConfigError
from ...config import MOMENTS, Config, Moment
from ...engine import Model
from ...labels import presumes_licit
from ..registry import Registry
from ..training import validation_figures
from .dataset import RetrainingDataset

_FIELDS: dict[Moment, str] = {"close": "detector", "arrival": "arrival"}  # of a `Model`


def detectors_of(model: Model) -> dict[Moment, Detector]:
    """The model's detectors, by the moment at which each scores."""
    found: dict[Moment, Detector | None] = {at: getattr(model, _FIELDS[at]) for at in MOMENTS}
    return {at: detector for at, detector in found.items() if detector}


def with_targets(
    model: Model,
    changes: Mapping[str, Any],
    moments: Collection[Moment],
    config: Config,
    live: RetrainingDataset | None = None,
) -> Model:
    """A copy of a model with the same weights and calibration, and other thresholds.

    Args:
        changes: New values for some fields of the model's `Targets`.
        moments: Whose thresholds to change.
        live: The stream's mature windows, to choose on instead of the model's validation.

    Raises:
        UnreachableTarget: If no threshold meets a target.
    """
    for at, detector in detectors_of(model).items():
        if at not in moments:
            continue
        point = detector.operating_point
        targets = _changed(point.targets or config.train.targets, changes)
        curve = _live_curve(model, at, live, config) if live else point.curve
        if curve is None:
            raise ModelError(
                f"Model version {model.version} has no record of its validation scores. Choose its "
                "thresholds on the stream's own windows with --live, or train it again."
            )
        model = _with_point(model, at, point.aimed_at(targets, curve), config)
    return model


def register_with_targets(registry: Registry, model: Model) -> str:
    """Register what `with_targets` made of a registered model, and return the new version."""
    [parent] = [each for each in registry.versions() if each.version == model.version]
    tags = {key: parent.tags[key] for key in ("source", "scorer", "split") if key in parent.tags}
    tags["weights_of"] = model.version
    figures = validation_figures(model)
    targets = {at: each.operating_point.targets for at, each in detectors_of(model).items()}
    with registry.run("threshold", tags | {f"targets.{at}": v for at, v in targets.items()}) as run:
        run.log_metrics(figures | {"threshold": model.detector.threshold})
        return registry.register(run, model, tags | {k: f"{v:.4f}" for k, v in figures.items()})


def standing_targets(champion: Model, at: Moment, config: Config) -> Targets:
    """The targets that the champion's successor is to have.

    They are those that `models threshold` gave the champion, if it did, and else the config's. A
    setting that has changed in the config since then is the later word, and holds.
    """
    then, detector = champion.metadata.overrides, detectors_of(champion).get(at)
    if not (then and detector and (own := detector.operating_point.targets)):
        return config.train.targets
    now = asdict(config.train.targets)
    return _changed(own, {name: new for name, new in now.items() if new != getattr(then, name)})


def inherit_targets(candidate: Model, champion: Model | None, config: Config) -> Model:
    """Give a candidate that has just been fitted the `standing_targets`."""
    if not champion or not champion.metadata.overrides:
        return candidate
    for at, detector in detectors_of(candidate).items():
        point, targets = detector.operating_point, standing_targets(champion, at, config)
        assert point.curve
        candidate = _with_point(candidate, at, point.aimed_near(targets, point.curve), config)
    return candidate


def _changed(targets: Targets, changes: Mapping[str, Any]) -> Targets:
    try:
        return replace(targets, **changes)
    except ValueError as error:
        raise ConfigError(f"The thresholds cannot be chosen: {error}.") from None


def _with_point(model: Model, at: Moment, point: OperatingPoint, config: Config) -> Model:
    metadata = msgspec.structs.replace(model.metadata, overrides=config.train.targets)
    if at == "close" and (stage := model.second_stage):  # revisions follow the same targets
        later = stage.operating_point
        assert point.targets and later.curve
        later = later.aimed_near(point.targets, later.curve)
        stage = replace(stage, operating_point=later)
        model, point = replace(model, second_stage=stage), stage.sharing_budget(point)
    detector = replace(detectors_of(model)[at], operating_point=point)
    return replace(model, metadata=metadata, **{_FIELDS[at]: detector})


def _live_curve(model: Model, at: Moment, dataset: RetrainingDataset, config: Config) -> ScoreCurve:
    """The curve of all the dataset's windows that the model has not seen."""
    dataset.gate_windows([model])  # raises if their labels are too few
    unseen = range(max(model.metadata.fitted.stop, dataset.windows.start), dataset.windows.stop)
    rows = dataset.score(model.require_arrival() if at == "arrival" else model, unseen)
    if presumes_licit([rows.census], dataset.config, model.label_figures):
        rows = rows.presumed_licit()
    return rows.curve(config.days_in(len(unseen)))
