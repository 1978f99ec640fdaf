"""Prints a model's thresholds, and what they did in validation."""

from typing import TYPE_CHECKING, Any

from .terminal import table

if TYPE_CHECKING:
    from ...models.core.operating_point import OperatingPoint
    from ..scoring.model import Model

# The figures that are shown if any is above 0, with their names and formats.
_FIGURES = {
    "pr_auc": ("PR-AUC", ".3f"),
    "precision": ("Precision", ".3f"),
    "recall": ("Recall", ".3f"),
    "alerts_per_day": ("Alerts a day", ",.1f"),
    "blocks_per_day": ("  of which blocked", ",.1f"),
    "false_declines_per_day": ("  of which licit", ",.1f"),
    "money_caught_per_day": ("Fraud money caught a day", ",.2f"),
    "money_missed_per_day": ("Fraud money missed a day", ",.2f"),
    "loss_per_day": ("Loss a day, with costs", ",.2f"),
}


def as_fields(model: "Model") -> dict[str, Any]:
    """The keys that `--json` has for a model's operating points."""

    def fields(point: "OperatingPoint") -> dict[str, Any]:
        names = ("threshold", "block_threshold", "targets", "validation")
        return {name: getattr(point, name) for name in names}

    arrival = model.arrival and fields(model.arrival.operating_point)
    return fields(model.detector.operating_point) | {"arrival": arrival}


def as_table(model: "Model") -> str:
    """A column for the window's model, and one for any arrival model."""
    points = [each.operating_point for each in (model.detector, model.arrival) if each]
    rows = [
        ["Review from the score", *(_threshold(each.threshold) for each in points)],
        ["Block from the score", *(_threshold(each.block_threshold) for each in points)],
    ]
    for key, (name, form) in _FIGURES.items():
        values = [each.validation.get(key, 0) for each in points]
        if any(values):
            rows.append([name, *(format(value, form) for value in values)])
    return table(["", "at close", "at arrival"][: 1 + len(points)], rows)


def _threshold(score: float | None) -> str:
    from ..features.formatting import probability

    return "never" if score is None or score > 1 else probability(score)
