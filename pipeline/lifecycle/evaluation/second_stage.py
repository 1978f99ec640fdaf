"""What a second stage makes of a model's first scores, at each window's close and some days on."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ....models.core import FitJob, OperatingPoint
from ....models.scorers import Correcting
from ...suspects import Reviser
from ..training import Examples, SecondStageTraining


class Corrected(NamedTuple):
    """The scores of all validation and test rows."""

    at_close: NDArray[np.float64]
    revised: NDArray[np.float64]


def corrected_scores(
    training: SecondStageTraining,
    corrector: Correcting,
    logits: Sequence[NDArray[np.float32]],
    job: FitJob,
    examples: Examples,
    after: int,
) -> Corrected:
    """Calibrate both stages as `train` does, and score as a worker would.

    Args:
        logits: The first stage's, for each example of validation and of the test.
        after: The windows after its own by which a row's `revised` score stands.
    """
    count = len(job.validation)
    labels = np.concatenate([each.y for each in job.validation])
    amounts = np.concatenate([each.at_stake for each in job.validation])
    point = OperatingPoint.fit(
        labels, np.concatenate(logits[:count]), job.fit.targets, amounts, job.validation_days
    )
    first = list(map(point.probabilities, logits))
    point, stage = training.calibrated(corrector, point, first[:count])
    at_close, revised = np.concatenate(first), np.concatenate(first)
    if stage:
        replay = training.after_training(Reviser.of(stage, point))
        replay.revises = bool(stage.later.slope)
        for evidence, scores in zip(examples.evidence[len(job.train) :], first, strict=True):
            seen, rows = replay.step(0, evidence, scores)
            records = seen.graph.records
            at_close[rows[seen.own]] = records["score"][seen.own]
            young = (records["window"] >= evidence.window - after) & (rows >= 0)
            revised[rows[young]] = records["score"][young]
    return Corrected(at_close, revised)
