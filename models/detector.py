"""A fitted scorer with its calibration and its threshold: all that is needed to raise alerts."""

import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError

from .calibration import Calibration
from .deft.layer import State
from .errors import ModelError
from .metrics import best_f1_threshold, minority_f1, pr_auc
from .scorers.base import Job, Scorer
from .scorers.deft import DeftScorer
from .snapshot import UNLABELLED, Example, Snapshot

FORMAT_VERSION = 1
SCORERS: dict[str, type[Scorer]] = {"deft": DeftScorer}


@dataclass(frozen=True, slots=True)
class Detector:
    kind: str
    scorer: Scorer
    calibration: Calibration
    threshold: float
    validation: dict[str, float]

    @classmethod
    def fit(cls, kind: str, job: Job) -> "Detector":
        """Fit on the training windows; stop, calibrate and set the threshold on validation."""
        _require_both_classes("training", job.train)
        _require_both_classes("validation", job.validation)
        scorer = SCORERS[kind].fit(job)

        state: State = {}
        for example in job.train:
            _, state = scorer.logits(example.snapshot, state)
        parts = []
        for example in job.validation:
            logits, state = scorer.logits(example.snapshot, state)
            parts.append((example.y, logits))
        labels, logits = map(np.concatenate, zip(*parts, strict=True))
        labels, logits = labels[labels != UNLABELLED], logits[labels != UNLABELLED]

        calibration = Calibration.fit(labels, logits)
        scores = calibration(logits)
        threshold = best_f1_threshold(labels, scores)
        validation = {
            "pr_auc": pr_auc(labels, scores),
            "minority_f1": minority_f1(labels, scores >= threshold),
            "base_rate": float(labels.mean()),
        }
        return cls(kind, scorer, calibration, threshold, validation)

    def score(self, snapshot: Snapshot, state: State) -> tuple[NDArray[np.float64], State]:
        """Return the probability that each edge or node is illicit, and the next state."""
        logits, state = self.scorer.logits(snapshot, state)
        return self.calibration(logits), state

    def save(self, folder: Path) -> None:
        self.scorer.save(folder)
        saved = {
            "v": FORMAT_VERSION,
            "scorer": self.kind,
            "calibration": asdict(self.calibration),
            "threshold": self.threshold,
            "validation": self.validation,
        }
        (folder / "detector.json").write_text(json.dumps(saved, indent=2))

    @classmethod
    def load(cls, folder: Path, device: str = "auto") -> "Detector":
        try:
            saved = json.loads((folder / "detector.json").read_text())
            if saved["v"] != FORMAT_VERSION:
                raise ModelError(f"its format is version {saved['v']}; upgrade deftstream")
            scorer = SCORERS[saved["scorer"]].load(folder, device)
            calibration = Calibration(**saved["calibration"])
            return cls(
                saved["scorer"], scorer, calibration, saved["threshold"], saved["validation"]
            )
        except (OSError, ValueError, KeyError, TypeError, RuntimeError, SafetensorError) as error:
            raise ModelError(f"its files are damaged ({type(error).__name__}: {error})") from error


def _require_both_classes(part: str, examples: Iterable[Example]) -> None:
    licit = illicit = 0
    for example in examples:
        licit += int((example.y == 0).sum())
        illicit += int((example.y == 1).sum())
    if not licit or not illicit:
        raise ModelError(
            f"The {part} windows hold {illicit} illicit and {licit} licit labels, and need both. "
            "Choose another --split, or wait for more labels."
        )
