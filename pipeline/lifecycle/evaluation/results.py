"""From each seed's predictions to figures with their uncertainty."""

from collections.abc import Callable
from dataclasses import astuple, dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...cases import Tally

_RESAMPLES = 500


@dataclass(frozen=True, slots=True)
class Trial:
    """One model with one seed, on the test windows.

    `measure` gives every metric when each test window, or each group of accounts, counts a given
    number of times.
    """

    measure: Callable[[NDArray[Any]], dict[str, float]]
    by_window: NDArray[np.float64]  # the leading metric
    curve: tuple[NDArray[Any], NDArray[Any]] | None = None  # recall and precision
    filters: NDArray[Any] | None = None  # [all windows, heads, order]


@dataclass(frozen=True, slots=True)
class Trials:
    """Every model's trials in one evaluation.

    Attributes:
        counts: How many labels or links the test had.
        leading: The metric to rank by.
        paper_metric: The metric that the paper reports.
        account_groups: Where metrics are by account, they are resampled over so many groups of
            accounts, rather than over windows.
        presumed_licit: Whether the rows that nobody has labelled count as licit.
        outcomes: For each seed, what became of the test's fraudulent payments under the scorer.
    """

    split: str
    windows: list[int]  # those of the test that hold anything to judge
    counts: dict[str, int]
    leading: str
    paper_metric: str
    by_model: dict[str, list[Trial]] = field(default_factory=dict)
    account_groups: int | None = None
    presumed_licit: bool = False
    outcomes: list[dict[str, Tally]] = field(default_factory=list)

    @property
    def mean_outcomes(self) -> dict[str, Tally]:
        return {
            name: Tally(*np.mean([astuple(each[name]) for each in self.outcomes], 0).tolist())
            for name in next(iter(self.outcomes), ())
        }


@dataclass(frozen=True, slots=True)
class Estimate:
    """One metric of one model.

    Attributes:
        std: The standard deviation over the seeds.
        interval: Holds 95% of the means when the test windows are resampled.
        seeds: Each seed's value.
    """

    mean: float
    std: float
    interval: tuple[float, float] | None
    seeds: list[float]


def summarise(trials: Trials) -> dict[str, dict[str, Estimate]]:
    """Each model's metrics. A baseline's `lead` is by how much the first model is ahead of it.

    Whole windows are resampled, since the rows of one window are far from independent. All models
    meet the same resamplings, so a lead's interval is that of a paired difference.
    """
    count = trials.account_groups or len(trials.windows)
    resampled = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), _RESAMPLES)
    repeats = [np.ones(count), *(resampled if count > 1 else [])]
    values = {name: _measure(each, repeats) for name, each in trials.by_model.items()}
    first, *baselines = values
    for name in baselines:
        values[name]["lead"] = values[first][trials.leading] - values[name][trials.leading]
    return {
        name: {key: _figure(each) for key, each in metrics.items()}
        for name, metrics in values.items()
    }


def _measure(trials: list[Trial], repeats: list[NDArray[Any]]) -> dict[str, NDArray[np.float64]]:
    """Each metric as [seeds, resamplings]. The first counts each window or group once."""
    measured = [[trial.measure(each) for each in repeats] for trial in trials]
    return {
        key: np.array([[each[key] for each in row] for row in measured]) for key in measured[0][0]
    }


def _figure(values: NDArray[np.float64]) -> Estimate:
    seeds, means = values[:, 0], values[:, 1:].mean(0)
    means = means[np.isfinite(means)]
    bounds = np.quantile(means, [0.025, 0.975]).tolist() if len(means) else None
    spread = float(seeds.std(ddof=1)) if len(seeds) > 1 else 0.0
    return Estimate(
        float(seeds.mean()), spread, (bounds[0], bounds[1]) if bounds else None, seeds.tolist()
    )
