"""A report's plots, each as the address of a picture that is within the address itself."""

import base64
import io
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from ....models.core import ScoreCurve
from .figures import Group

_POINTS = 400  # of a curve


def precision_and_recall(curves: Mapping[str, ScoreCurve]) -> str:
    figure, axes = _figure()
    for name, curve in curves.items():
        hits, labelled = _thinned(curve, curve.illicit, curve.illicit + curve.licit)
        axes.step(hits / curve.illicit[-1], hits / labelled.clip(min=1), where="pre", label=name)
    axes.set(xlabel="recall", ylabel="precision", xlim=(0, 1), ylim=(0, 1.02))
    return _address(figure)


def money_by_alerts(curves: Mapping[str, ScoreCurve]) -> str:
    """The share of the fraud money that is caught or, where there is none, of the frauds."""
    figure, axes = _figure()
    has_money = all(each.money[-1] for each in curves.values())
    for name, curve in curves.items():
        rows, caught = _thinned(curve, curve.rows, curve.money if has_money else curve.illicit)
        axes.semilogx(rows / curve.days, caught / caught[-1], label=name)
    what = "fraud money" if has_money else "frauds"
    axes.set(xlabel="alerts a day", ylabel=f"share of the {what} caught", ylim=(0, 1.02))
    return _address(figure)


def calibration(bands: Mapping[str, Sequence[tuple[float, float, float, int]]]) -> str:
    figure, axes = _figure()
    axes.plot([0, 1], [0, 1], ":", color="grey", label="calibrated")
    for name, own in bands.items():
        axes.plot([each[1] for each in own], [each[2] for each in own], "o-", label=name)
    axes.set(xlabel="mean score", ylabel="share that were frauds")
    return _address(figure)


def stability(periods: Sequence[Group], dates: Sequence[str], usual_rate: float) -> str:
    figure, axes = _figure()
    axes.plot(dates, [100 * each.alert_rate for each in periods], "o-", label="since training")
    axes.axhline(100 * usual_rate, linestyle=":", color="grey", label="in validation")
    axes.set(ylabel="alerts, in % of all rows", ylim=(0, None))
    figure.autofmt_xdate()
    return _address(figure)


def _figure() -> tuple[Figure, Any]:
    figure = Figure((5.4, 3.6), layout="constrained")
    return figure, figure.subplots()


def _thinned(curve: ScoreCurve, *totals: Any) -> list[Any]:
    points = np.unique(np.geomspace(1, len(curve.rows) - 1, _POINTS).round().astype(int))
    return [each[points] for each in totals]


def _address(figure: Figure) -> str:
    figure.axes[0].legend()
    figure.savefig(file := io.BytesIO(), format="svg", metadata={"Date": None, "Creator": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(file.getvalue()).decode()}"
