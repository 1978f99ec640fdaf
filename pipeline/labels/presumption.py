"""The one rule for whether a mature row that nobody has labelled counts as licit.

Chargebacks and verdicts are a selection of suspicious rows. Measured on those rows alone, a rule
that blocks everything would have a precision of 1. Fraud is rare, so the other rows are presumed
licit. Labels that are a fair sample are measured as they are.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray
from scipy.special import bdtrc

from ...models.core import UNLABELLED, LabelCounts
from ..config import Config

# Labels follow alerts if alerts have them so many times as often as all rows do, and not by chance.
_MIN_SELECTION_FACTOR, _SIGNIFICANCE = 2, 0.001


@dataclass(frozen=True, slots=True)
class LabelCensus:
    """The labels of some mature `rows`, and of the `alerts` among them."""

    rows: LabelCounts = field(default_factory=LabelCounts)
    alerts: LabelCounts = field(default_factory=LabelCounts)

    @classmethod
    def of(
        cls, labels: NDArray[np.int8], withheld: NDArray[np.bool_], alerts: NDArray[np.bool_]
    ) -> "LabelCensus":
        """Count what `GroundTruth.targets_and_withheld` gave, by whether each row alerted."""
        missing = (labels == UNLABELLED) & ~withheld
        return cls(
            LabelCounts.among(labels, int(missing.sum())),
            LabelCounts.among(labels[alerts], int(missing[alerts].sum())),
        )

    def __add__(self, other: "LabelCensus") -> "LabelCensus":
        return LabelCensus(self.rows + other.rows, self.alerts + other.alerts)


def presumes_licit(
    periods: Iterable[LabelCensus], config: Config, validation: Mapping[str, float]
) -> bool:
    """Whether unlabelled rows count as licit: by the setting, or as the labels are a selection.

    Args:
        periods: The labels of each window or day. A fully labelled export may be followed by days
            that have only verdicts, so the periods with few labels are also judged by themselves.
        config: The stream's settings.
        validation: The `label_figures` of the model that is being measured, if there is one.
    """
    if config.labels.presumes_licit:
        return True
    every = list(periods)
    return any(
        _is_selection(sum(pool, LabelCensus()), config, validation)
        for pool in (every, [each for each in every if each.rows.is_sparse])
    )


def _is_selection(census: LabelCensus, config: Config, validation: Mapping[str, float]) -> bool:
    rows, alerts = census.rows, census.alerts
    if not (rows.labelled and rows.is_sparse):
        return False
    # A fit sees the rows' features, so it finds a selection that counts do not show.
    if validation.get("presumed_licit") or rows.base_rate == 1:
        return True
    if not rows.has_few_licit:
        return False
    # For the same reason, a share of fraud that the fit took for fair is plausible, however high.
    if rows.base_rate > max(config.gate.max_base_rate, 2 * validation.get("base_rate", 0)):
        return True
    if alerts.labelled_share <= _MIN_SELECTION_FACTOR * rows.labelled_share:
        return False
    raised = alerts.labelled + alerts.missing
    return bool(bdtrc(alerts.labelled - 1, raised, rows.labelled_share) < _SIGNIFICANCE)
