"""The plots of a retraining job and of a backtest."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray
from sklearn.metrics import precision_recall_curve

from ....models.core import Epoch
from ..monitoring import LabelledScores


def draw_job(
    curves: Mapping[str, list[Epoch]], scores: Mapping[str, LabelledScores], folder: Path
) -> None:
    """Write `training.png`, of each starting point's epochs, and `gate.png`, of the gate."""
    if any(curves.values()):  # trees have no epochs
        figure = Figure((9, 4), layout="constrained")
        loss, quality = figure.subplots(1, 2)
        for name, epochs in curves.items():
            numbers = [each.number for each in epochs]
            loss.plot(numbers, [each.loss for each in epochs], label=f"from {name}")
            quality.plot(numbers, [each.validation for each in epochs])
        loss.set(xlabel="epoch", ylabel="training loss")
        quality.set(xlabel="epoch", ylabel="validation PR-AUC")
        loss.legend()
        figure.savefig(folder / "training.png", dpi=120)

    figure = Figure((6, 4.5), layout="constrained")
    axes = figure.subplots()
    for name, rows in scores.items():
        precision, recall, _ = precision_recall_curve(
            rows.labels, rows.scores, drop_intermediate=True
        )
        axes.step(recall[:-1], precision[:-1], where="post", label=name)
    axes.axhline(scores["candidate"].labels.mean(), color="grey", linestyle=":", label="guessing")
    axes.set(xlabel="recall", ylabel="precision", title="The gate's windows", ylim=(0, 1.02))
    axes.legend()
    figure.savefig(folder / "gate.png", dpi=120)


def draw_backtest(
    title: str,
    windows: Sequence[int],
    quality: Mapping[str, NDArray[np.float64]],
    events: Mapping[str, Sequence[int]],
    path: Path,
) -> None:
    """Plot PR-AUC over the windows, with marks where alarms and promotions came.

    Args:
        title: The plot's title.
        windows: The windows' numbers.
        quality: Each curve's PR-AUC, as [seeds, windows].
        events: The windows of the first seed's alarms, and those of its promotions.
        path: The PNG file to write.
    """
    figure = Figure((10, 4.5), layout="constrained")
    axes = figure.subplots()
    for name, values in quality.items():
        [line] = axes.plot(windows, values.mean(0), ".-", label=name)
        axes.fill_between(windows, values.min(0), values.max(0), color=line.get_color(), alpha=0.2)
    for (name, at), marker, colour in zip(
        events.items(), "v^", ("tab:red", "tab:green"), strict=True
    ):
        axes.scatter(at, [1.05] * len(at), marker=marker, color=colour, label=f"{name}, first seed")
    axes.set(
        xlabel="window", ylabel="PR-AUC: the seeds' mean and range", ylim=(0, 1.1), title=title
    )
    figure.legend(loc="outside right center")
    figure.savefig(path, dpi=120)
