"""What a second stage makes of a model's first scores, at each window's close and some days on."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ....models.core import OperatingPoint
from ....models.scorers import Correcting
from ...suspects import Evidence, Reviser
from ..training import SecondStageTraining

Scores = NDArray[np.float64]


class Corrected(NamedTuple):
    """The scores of consecutive examples' rows."""

    at_close: Scores
    revised: Scores


def corrected_scores(
    training: SecondStageTraining,
    corrector: Correcting,
    point: OperatingPoint,
    validation: Sequence[Scores],
    first: Sequence[Scores],
    evidence: Sequence[Evidence],
    after: int,
) -> tuple[Corrected, Corrected]:
    """Calibrate a second stage as `train` does, and score as a worker would.

    Args:
        point: The first stage's.
        validation: Its scores of each example of validation, from before it had learnt them.
        first: Its scores as it is served, of each example of validation and of the test.
        evidence: That of the same examples.
        after: The windows after its own by which a row's `revised` score stands.

    Returns:
        What comes of `validation`, and of `first`.
    """
    point, stage = training.calibrated(corrector, point, validation)
    reviser = stage and Reviser.of(stage, point)
    # The test's own first scores follow, for validation's last rows to be revised by.
    judged = [*validation, *first[len(validation) : len(validation) + after]]
    of_validation, as_served = (
        _replayed(training, reviser, each, evidence, after) for each in (judged, first)
    )
    return of_validation, as_served


def _replayed(
    training: SecondStageTraining,
    reviser: Reviser | None,
    first: Sequence[Scores],
    brought: Sequence[Evidence],
    after: int,
) -> Corrected:
    at_close, revised = np.concatenate(first), np.concatenate(first)
    if reviser:
        replay = training.after_training(reviser)
        replay.revises = bool(reviser.stage.later.slope)
        for evidence, scores in zip(brought, first, strict=False):
            seen, rows = replay.step(0, evidence, scores)
            records = seen.graph.records
            at_close[rows[seen.own]] = records["score"][seen.own]
            young = (records["window"] >= evidence.window - after) & (rows >= 0)
            revised[rows[young]] = records["score"][young]
    return Corrected(at_close, revised)
