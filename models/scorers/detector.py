"""The `Detector`: a scorer, found by its name and fitted, with its calibration and thresholds."""

import json
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from importlib import import_module
from itertools import chain
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError

from ..core import (
    SCORERS,
    CorrectedLabels,
    Example,
    FitJob,
    GraphSnapshot,
    ModelError,
    OperatingPoint,
    Rows,
    ScoreCurve,
    Scorer,
    State,
    Targets,
    correct_labels,
    score_sequence,
)
from ..deft import Classifier, typical_row
from .deft import BASELINE_ENCODERS, DeftScorer

ARRIVAL = "arrival"  # the scorer of an arrival model, which is no choice of `train.scorer`
_CLASSES = SCORERS | {ARRIVAL: "arrival.ArrivalScorer"}


def scorer_class(name: str) -> type[Scorer]:
    """The class that `SCORERS` lists under `name`, or that of `ARRIVAL`."""
    module, _, class_name = _CLASSES[name].partition(".")
    return getattr(import_module(f".{module}", __package__), class_name)


def fit_scorer(name: str, job: FitJob) -> Scorer:
    """Fit one of `SCORERS`, or DEFT's head on one of `BASELINE_ENCODERS`."""
    if name in BASELINE_ENCODERS:
        return DeftScorer.fit(job, BASELINE_ENCODERS[name])
    return scorer_class(name).fit(job)


FORMAT_VERSION = 2
_CURVE = "curve.safetensors"

Pooling = Callable[[NDArray[Any]], NDArray[Any]]


@dataclass(frozen=True, slots=True)
class Detector:
    """A fitted scorer, its calibration and its threshold, as they are stored and served.

    Attributes:
        kind: The scorer's name in `SCORERS`.
        typical: [features]. The median validation row, against which a score is explained.
    """

    kind: str
    scorer: Scorer
    operating_point: OperatingPoint
    typical: Rows

    @classmethod
    def fit(cls, job: FitJob, pool: Pooling | None = None) -> "Detector":
        """Fit on the training windows, and judge on validation. See `Validated` for the rest.

        Args:
            job: The examples and settings. Biased labels are corrected first: see `label_bias`.
            pool: Turns the labels or logits of all validation rows into those to calibrate on,
                such as one for each account.
        """
        return Validated.fit(correct_labels(job), pool).refitted()

    @property
    def threshold(self) -> float:
        return self.operating_point.threshold

    @property
    def network(self) -> Classifier | None:
        """The scorer's DEFT classifier, if it has one."""
        network = self.scorer.network
        return network if isinstance(network, Classifier) else None

    def score(self, snapshot: GraphSnapshot, state: State) -> tuple[NDArray[np.float64], State]:
        """Return the probability that each edge or node is illicit, and the next state."""
        logits, state = self.scorer.logits(snapshot, state)
        return self.operating_point.probabilities(logits), state

    def save(self, folder: Path) -> None:
        self.scorer.save(folder)
        point = asdict(replace(self.operating_point, curve=None))
        del point["curve"]
        if curve := self.operating_point.curve:
            (folder / _CURVE).write_bytes(curve.encode())
        saved = {"v": FORMAT_VERSION, "scorer": self.kind, "point": point}
        saved["typical"] = [None if math.isnan(each) else each for each in self.typical.tolist()]
        (folder / "detector.json").write_text(json.dumps(saved, indent=2))

    @classmethod
    def load(cls, folder: Path, device: str = "auto") -> "Detector":
        """Read a saved detector. Raises `ModelError` if its files are damaged or too new."""
        try:
            saved = json.loads((folder / "detector.json").read_text())
            if saved["v"] != FORMAT_VERSION:
                raise ModelError(f"its format is version {saved['v']}; upgrade deftstream")
            scorer = scorer_class(saved["scorer"]).load(folder, device)
            typical = np.array(saved["typical"], np.float32)
            point = saved["point"]
            if point.get("targets"):
                point["targets"] = Targets(**point["targets"])
            if (folder / _CURVE).exists():
                point["curve"] = ScoreCurve.decode((folder / _CURVE).read_bytes())
            return cls(saved["scorer"], scorer, OperatingPoint(**point), typical)
        except (OSError, ValueError, KeyError, TypeError, RuntimeError, SafetensorError) as error:
            cause = f"{type(error).__name__}: {error}".splitlines()[0]
            raise ModelError(f"its files are damaged ({cause})") from error


_LARGEST_SHIFT = 0.5  # of a refitted scorer's calibrated logits


@dataclass(frozen=True, slots=True)
class Validated:
    """A detector that has learnt from the training windows alone, and has been judged on the rest.

    Attributes:
        logits: Its scorer's, for each example of validation, and then of any that follow.
    """

    detector: Detector
    job: FitJob
    logits: Sequence[NDArray[np.float32]]

    @classmethod
    def fit(
        cls,
        corrected: CorrectedLabels,
        pool: Pooling | None = None,
        following: Sequence[Example] = (),
    ) -> Self:
        """Fit a scorer. Stop, calibrate and set the thresholds on validation."""
        job = corrected.job
        scorer = scorer_class(job.fit.scorer).fit(job)
        logits = logits_after(scorer, job.train, chain(job.validation, following))
        parts = [
            (each.y[each.scored], own[each.scored], each.at_stake[each.scored])
            for each, own in zip(job.validation, logits, strict=False)
        ]
        labels, judged, amounts = map(np.concatenate, zip(*parts, strict=True))
        if pool:
            labels, judged, amounts = pool(labels), pool(judged), pool(amounts)
        point = OperatingPoint.fit(labels, judged, job.fit.targets, amounts, job.validation_days)
        point = replace(point, validation=point.validation | corrected.figures)
        typical = typical_row(job.validation, job.task)
        return cls(Detector(job.fit.scorer, scorer, point, typical), job, logits)

    def at(self, point: OperatingPoint) -> Self:
        """The same with other thresholds and figures."""
        return replace(self, detector=replace(self.detector, operating_point=point))

    def refitted(self) -> Detector:
        """The detector to serve: if the settings ask for it, one that has learnt validation too.

        Its thresholds and its figures stay those of the scorer that had not seen those rows.
        """
        detector, job = self.detector, self.job
        if not job.fit.refit:
            return detector
        scorer, point = detector.scorer.refit(job), detector.operating_point
        after = logits_after(scorer, job.train, job.validation)
        shift = shift_after_refit(point, job.validation, self.logits[: len(after)], after)
        point = replace(point, bias=point.bias + point.slope * shift)
        return replace(detector, scorer=scorer, operating_point=point)


def logits_after(
    scorer: Scorer, earlier: Iterable[Example], examples: Iterable[Example]
) -> list[NDArray[np.float32]]:
    """The logits of each of some examples, with the states that the `earlier` ones have left."""
    return [logits for _, logits, _ in score_sequence(scorer, examples, after=earlier)]


def shift_after_refit(
    point: OperatingPoint,
    validation: Iterable[Example],
    before: Sequence[NDArray[Any]],
    after: Sequence[NDArray[Any]],
) -> float:
    """What to add to a refitted scorer's logits, for its first fit's calibration to hold for them.

    That calibration made up for what the first fit had missed of the validation windows, and would
    now do so twice. So the mean score of those rows is kept. The shift is bounded, since a scorer
    is surer of the rows that it has learnt than it will be of new ones. But learning them explains
    neither lower scores for the illicit rows nor higher ones for the rest: such a drift is undone.

    Args:
        point: Of the first fit.
        before: That fit's logits for each example of `validation`.
        after: The refitted scorer's.
    """
    from scipy.optimize import brentq  # which scoring has no use for

    old, new = np.concatenate(before), np.concatenate(after).astype(np.float64)
    is_illicit = np.concatenate([each.y == 1 for each in validation])

    def keeping_the_mean_of(rows: NDArray[np.bool_] | slice) -> float:
        mean, logits = point.probabilities(old[rows]).mean(), new[rows]
        reach = float(np.abs(old[rows] - logits).max()) + 1
        found: Any = brentq(lambda s: point.probabilities(logits + s).mean() - mean, -reach, reach)
        return found

    bound = _LARGEST_SHIFT / point.slope
    shift = np.clip(keeping_the_mean_of(slice(None)), -bound, bound)
    least, most = sorted(map(keeping_the_mean_of, (is_illicit, ~is_illicit)))
    return float(np.clip(shift, least, most))
