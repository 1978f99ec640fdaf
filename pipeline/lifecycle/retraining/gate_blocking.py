"""The gate's tests of blocking: a candidate must go on blocking, and block the right payments."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ....models.core import Bootstrap, OperatingPoint, Target, Weights
from ...config import Config
from ...engine import Model, reaches_threshold
from ..monitoring import LabelledScores
from .thresholds import detectors_of, standing_targets


@dataclass(frozen=True, slots=True)
class Blocks:
    """What a model would block among some labelled rows.

    Attributes:
        target: What its threshold for blocking was chosen for.
        illicit: Whether each row is illicit.
        blocked: Whether each row reaches that threshold.
    """

    target: Target
    illicit: NDArray[np.bool_]
    blocked: NDArray[np.bool_]

    @classmethod
    def of(cls, point: OperatingPoint, rows: LabelledScores) -> "Blocks | None":
        """What a model blocks among some rows, or None if it blocks from no score."""
        if point.block_threshold is None or point.targets is None:
            return None
        blocked = reaches_threshold(rows.scores, point.block_threshold)
        return cls(Target.parse(point.targets.block), rows.labels == 1, blocked)

    def precision(self, weights: Weights | None = None) -> float:
        """The illicit share of what is blocked. It is 1 if nothing is."""
        if not self.blocked.any():
            return 1
        of_blocked = None if weights is None else weights[self.blocked]
        return float(np.average(self.illicit[self.blocked], weights=of_blocked))

    def recall(self) -> float:
        return float(self.blocked[self.illicit].mean())

    def f1(self, weights: Weights) -> float:
        caught = weights[self.blocked & self.illicit].sum()
        return float(2 * caught / (weights[self.blocked].sum() + weights[self.illicit].sum()))

    def __str__(self) -> str:
        frauds = int((self.blocked & self.illicit).sum())
        licit = int(self.blocked.sum()) - frauds
        return f"{frauds:,} of {int(self.illicit.sum()):,} illicit rows and {licit:,} licit ones"


def lost_blocking(candidate: Model, champion: Model | None, config: Config) -> str:
    """Why promoting the candidate would switch blocking off though nobody asked for that, or ""."""
    if champion is None:
        return ""
    ours, lost = detectors_of(candidate), []
    for at, detector in detectors_of(champion).items():
        wanted = standing_targets(champion, at, config).block
        if detector.operating_point.block_threshold is None or Target.parse(wanted).kind == "never":
            continue
        if at in ours and ours[at].operating_point.block_threshold is None:
            lost.append(f'"{wanted}" at {at}')
    if not lost:
        return ""
    return (
        f"It would switch blocking off: version {champion.version} blocks for {' and '.join(lost)}"
        ", and it has no threshold that does. `deftstream models threshold VERSION --block TARGET "
        "--promote` serves it with another target."
    )


def poor_blocking(
    candidate: Blocks, champion: Blocks | None, bootstrap: Bootstrap, needed: float
) -> str:
    """How a candidate's blocks fall short, with the confidence `needed`, or "".

    They must not be less precise than both their target and the champion's blocks. Nor must they
    have a lower F1 than the champion's, if those have the same target and still meet it.
    """
    least = candidate.target.value if candidate.target.kind == "precision" else 0
    blocks = f"it would block {candidate}"
    if champion:
        blocks += f", where the champion blocks {champion}"

    def is_imprecise(weights: Weights) -> bool:
        bar = min(least, champion.precision(weights)) if champion else least
        return candidate.precision(weights) < bar

    if least and bootstrap.confidence(is_imprecise) >= needed:
        return f"{blocks}. That is short of a precision of {least:g}."
    if not champion or champion.target != candidate.target or champion.precision() < least:
        return ""
    if bootstrap.confidence(lambda weights: candidate.f1(weights) < champion.f1(weights)) >= needed:
        return f"{blocks}. That is plainly worse."
    return ""
