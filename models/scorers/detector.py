"""A fitted scorer with its calibration and its threshold: all that is needed to raise alerts."""

import json
import math
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError

from ..core.errors import ModelError
from ..core.label_bias import correct_labels
from ..core.operating_point import OperatingPoint
from ..core.scorer import FitJob, Scorer, score_sequence
from ..core.snapshot import GraphSnapshot, Rows
from ..core.state import State
from ..deft.attribution import typical_row
from ..deft.classifier import Classifier
from .catalogue import scorer_class

FORMAT_VERSION = 1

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
        corrected = correct_labels(job)
        job = corrected.job
        scorer = scorer_class(job.fit.scorer).fit(job)
        scored = score_sequence(scorer, chain(job.train, job.validation))
        parts = [(each.y, logits) for each, logits, _ in islice(scored, len(job.train), None)]
        labels, logits = map(np.concatenate, zip(*parts, strict=True))
        if pool:
            labels, logits = pool(labels), pool(logits)
        point = OperatingPoint.fit(labels, logits, job.fit)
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
        saved = {"v": FORMAT_VERSION, "scorer": self.kind, "point": asdict(self.operating_point)}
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
            return cls(saved["scorer"], scorer, OperatingPoint(**saved["point"]), typical)
        except (OSError, ValueError, KeyError, TypeError, RuntimeError, SafetensorError) as error:
            cause = f"{type(error).__name__}: {error}".splitlines()[0]
            raise ModelError(f"its files are damaged ({cause})") from error
