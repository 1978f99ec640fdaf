"""An evaluation's pictures."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from numpy.polynomial.chebyshev import chebval
from numpy.typing import NDArray

from .names import METRICS
from .results import Trials


def draw(trials: Trials, title: str, folder: Path) -> list[str]:
    """Write the plots that apply, and return their files' names."""
    first = [each[0] for each in trials.by_model.values()]
    figures = {"quality_per_window.png": _quality(trials)}
    if first[0].curve:
        figures["precision_recall.png"] = _curves(trials)
    if (
        filters := next((each.filters for each in first if each.filters is not None), None)
    ) is not None:
        figures["filters.png"] = _filters(filters)
    for name, figure in figures.items():
        figure.suptitle(title)
        figure.savefig(folder / name, dpi=120)
    return list(figures)


def _quality(trials: Trials) -> Figure:
    figure = Figure((9, 4.5), layout="constrained")
    axes = figure.subplots()
    for n, (name, seeds) in enumerate(trials.by_model.items()):
        values = np.array([each.by_window for each in seeds])
        [line] = axes.plot(trials.windows, values.mean(0), ".-", label=name, **_style(n))
        if not n:
            axes.fill_between(
                trials.windows, values.min(0), values.max(0), color=line.get_color(), alpha=0.2
            )
    axes.set(
        xlabel="test window", ylabel=f"{METRICS[trials.leading]}, mean over seeds", ylim=(0, None)
    )
    figure.legend(loc="outside right center")
    return figure


def _curves(trials: Trials) -> Figure:
    figure = Figure((7, 5), layout="constrained")
    axes = figure.subplots()
    for n, (name, seeds) in enumerate(trials.by_model.items()):
        if curve := seeds[0].curve:
            recall, precision = curve
            axes.step(
                [*recall, 0], [*precision, precision[-1]], where="post", label=name, **_style(n)
            )
    axes.set(xlabel="recall", ylabel="precision, first seed", xlim=(0, 1), ylim=(0, 1.02))
    figure.legend(loc="outside right center")
    return figure


def _filters(coefficients: NDArray[Any]) -> Figure:
    """Each head's response `g(λ)`, window by window, from coefficients [windows, heads, order]."""
    eigenvalues, heads = np.linspace(0, 2, 101), coefficients.shape[1]
    response = chebval(eigenvalues - 1, coefficients.T)  # [heads, windows, eigenvalues]
    figure = Figure((10, 1 + 1.6 * heads), layout="constrained")
    grid = figure.subplots(heads, 2, squeeze=False, sharex="col", width_ratios=(1, 3))
    for head, (shape, drift) in enumerate(grid):
        shape.plot(eigenvalues, response[head].T, color="C0", alpha=0.15, linewidth=0.7)
        shape.set_ylabel(f"head {head}: g(λ)")
        change = (response[head] - response[head].mean(0)).T
        limit = max(np.quantile(np.abs(change), 0.99), 1e-6)
        extent = (0, len(coefficients), 0, 2)
        image = drift.imshow(
            change, "RdBu_r", vmin=-limit, vmax=limit, aspect="auto", origin="lower", extent=extent
        )
        drift.set_ylabel("λ")
        figure.colorbar(image, ax=drift, label="g − its mean")
    grid[-1, 0].set_xlabel("λ, for every window")
    grid[-1, 1].set_xlabel("windows with data, from the first of training")
    return figure


def _style(place: int) -> dict[str, Any]:
    """The model under test stands out."""
    return {
        "linewidth": 1 if place else 2,
        "alpha": 0.7 if place else 1,
        "zorder": 2 if place else 3,
    }
