"""The `Detector`: a scorer, found by its name and fitted, with its calibration and thresholds."""

import json
import math
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from importlib import import_module
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError

from ..core import (
    SCORERS,
    CorrectedLabels,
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
_CLASSES = SCORERS | {ARRIVAL: "trees.LowLatencyTrees"}


def scorer_class(name: str) -> type[Scorer]:
    """The class that `SCORERS` lists under `name`, or that of `ARRIVAL`.

    Its module is imported only here, since XGBoost brings a second OpenMP runtime with it.
    """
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
        """Fit on the training windows; stop, calibrate and set the threshold on validation.

        Args:
            job: The examples and settings. Biased labels are corrected first: see `label_bias`.
            pool: Turns the labels or logits of all validation rows into those to calibrate on,
                such as one for each account.
        """
        return cls.fit_corrected(correct_labels(job), pool)

    @classmethod
    def fit_corrected(cls, corrected: CorrectedLabels, pool: Pooling | None = None) -> "Detector":
        """As `fit`, for a job whose labels have been corrected."""
        job = corrected.job
        scorer = scorer_class(job.fit.scorer).fit(job)
        scored = score_sequence(scorer, chain(job.train, job.validation))
        parts = [
            (each.y[each.scored], logits[each.scored], each.at_stake[each.scored])
            for each, logits, _ in islice(scored, len(job.train), None)
        ]
        labels, logits, amounts = map(np.concatenate, zip(*parts, strict=True))
        if pool:
            labels, logits, amounts = pool(labels), pool(logits), pool(amounts)
        point = OperatingPoint.fit(labels, logits, job.fit.targets, amounts, job.validation_days)
        point = replace(point, validation=point.validation | corrected.figures)
        return cls(job.fit.scorer, scorer, point, typical_row(job.validation, job.task))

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
