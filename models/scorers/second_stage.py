"""The second stage as it is calibrated, stored and served."""

import json
from dataclasses import asdict, dataclass, replace
from typing import Any, NamedTuple, Protocol, Self

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError
from scipy.special import expit

from ..core import (
    ModelError,
    OperatingPoint,
    ScoreCurve,
    State,
    Target,
    Targets,
    Thresholds,
    pr_auc,
)
from ..deft import Surroundings

Column = NDArray[np.float64]

_PRIOR_WEIGHT = 10.0  # of a calibration that changes nothing, in the units of the summed log loss
_PREFIX = "second."  # begins the names of its files, and of its part of a model's state


class Correcting(Protocol):
    """Anything that corrects first logits by their surroundings."""

    def corrections(self, around: Surroundings, state: State) -> tuple[Column, State]:
        """Return what to add to each payment's logit, and the next state."""
        ...


class Calibration(NamedTuple):
    """Turns a correction δ into `slope·δ + bias`. With both 0, the first score stands."""

    slope: float = 0
    bias: float = 0

    @classmethod
    def fit(cls, labels: NDArray[np.int8], first: Column, corrections: Column) -> "Calibration":
        """Fit to labelled validation rows. Corrections that rank them no better are dropped."""
        from scipy.optimize import minimize  # which scoring has no use for

        if not 0 < labels.sum() < len(labels):
            return cls()
        inputs, unchanged = np.column_stack([corrections, np.ones(len(labels))]), np.array([1, 0])

        def loss(fitted: Column) -> tuple[float, Column]:
            logits, drift = first + inputs @ fitted, fitted - unchanged
            value = np.logaddexp(0, logits).sum() - logits @ labels
            gradient = (expit(logits) - labels) @ inputs
            return value + _PRIOR_WEIGHT * drift @ drift / 2, gradient + _PRIOR_WEIGHT * drift

        fitted = cls(*minimize(loss, unchanged, jac=True).x.tolist())
        gain = pr_auc(labels, first + fitted.applied_to(corrections)) - pr_auc(labels, first)
        return fitted if fitted.slope > 0 and gain > 0 else cls()

    def applied_to(self, corrections: Column) -> Column:
        return self.slope * corrections + self.bias


@dataclass(frozen=True, slots=True)
class SecondStage:
    """A corrector with its calibrations, and the threshold of revised scores.

    Attributes:
        over: For how many windows after its own a payment was looked at again in training.
        at_close: For a payment's score as its window closes.
        later: For its revisions.
        operating_point: That of each payment's highest score. Only its threshold is used.
    """

    corrector: Correcting
    over: int
    at_close: Calibration
    later: Calibration
    operating_point: OperatingPoint

    def correct(
        self, around: Surroundings, is_later: NDArray[np.bool_], state: State
    ) -> tuple[Column, State]:
        """Return what to add to each first logit, and this stage's part of the model's state."""
        own = {k.removeprefix(_PREFIX): v for k, v in self.part_of(state).items()}
        corrections, own = self.corrector.corrections(around, own)
        calibrated = (each.applied_to(corrections) for each in (self.later, self.at_close))
        return np.where(is_later, *calibrated), {_PREFIX + k: v for k, v in own.items()}

    def sharing_budget(self, at_close: OperatingPoint) -> OperatingPoint:
        """A model's operating point, with room for revisions if its target counts alerts.

        Both then alert from the threshold at which payments' highest scores meet that target.
        """
        targets, curve = at_close.targets, at_close.curve
        assert targets and curve
        if not self.later.slope or Target.parse(targets.review).kind not in ("budget", "per_day"):
            return at_close
        review = max(at_close.threshold, self.operating_point.threshold)
        block = at_close.block_threshold
        thresholds = Thresholds(min(review, block or review), block)
        figures = at_close.validation | curve.figures(thresholds, targets)
        return replace(at_close, threshold=thresholds.review, validation=figures)

    @staticmethod
    def part_of(state: State) -> State:
        """A second stage's part of a model's state."""
        return {name: each for name, each in state.items() if name.startswith(_PREFIX)}

    def files(self) -> dict[str, bytes]:
        """What `load` takes. Only a stage with a `BlendedCorrector` can be stored."""
        corrector: Any = self.corrector
        point = self.operating_point
        assert point.curve
        saved: dict[str, Any] = {
            "over": self.over,
            "at_close": self.at_close,
            "later": self.later,
            "threshold": point.threshold,
            "validation": point.validation,
            "targets": point.targets and asdict(point.targets),
        }
        files = {
            "json": json.dumps(saved, indent=2).encode(),
            "curve.safetensors": point.curve.encode(),
        }
        return {_PREFIX + name: data for name, data in (files | corrector.files()).items()}

    @classmethod
    def load(cls, files: dict[str, bytes]) -> Self | None:
        """The second stage among a model's files, if any. Raises `ModelError` if it is damaged."""
        own = {k.removeprefix(_PREFIX): v for k, v in files.items() if k.startswith(_PREFIX)}
        if not own:
            return None
        from .correctors import BlendedCorrector  # which imports this module

        try:
            saved = json.loads(own["json"])
            point = OperatingPoint(
                slope=1,
                bias=0,
                threshold=saved["threshold"],
                validation=saved["validation"],
                targets=Targets(**saved["targets"]),
                curve=ScoreCurve.decode(own["curve.safetensors"]),
            )
            at_close, later = (Calibration(*saved[name]) for name in ("at_close", "later"))
            return cls(BlendedCorrector.load(own), saved["over"], at_close, later, point)
        except (ValueError, KeyError, TypeError, RuntimeError, SafetensorError) as error:
            cause = f"{type(error).__name__}: {error}".splitlines()[0]
            raise ModelError(f"the files of its second stage are damaged ({cause})") from error
