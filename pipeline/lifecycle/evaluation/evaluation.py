"""Runs an evaluation, and records it in MLflow with its plots."""

import math
import re
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from matplotlib.figure import Figure
from numpy.polynomial.chebyshev import chebval
from numpy.typing import NDArray

from ....models.core import OnEpoch
from ....streams.errors import ConfigError
from ....streams.windowing import Source
from ...cases import Tally
from ...config import Config
from ..registry import Registry, TrackedRun
from ..training import RecordedTrainingSource, parameters, with_delay_of
from . import classification, link_prediction
from .names import METRICS
from .plan import EvaluationPlan, UsersColumn
from .results import Estimate, Trials, summarise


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


@dataclass(frozen=True, slots=True)
class Evaluation:
    """The report of `deftstream evaluate`.

    Attributes:
        test: How many windows, and labels or links, the test had.
        presumed_licit: Whether the rows that nobody has labelled count as licit.
        leading_metric: The metric that models are ranked by.
        papers_metric: The metric that the DEFT paper reports for this task.
        results: Each model's figures, by metric.
        outcomes: What the scorer made of the test's fraudulent payments, by their `Outcome`.
        artifacts: Where MLflow keeps this report and the `plots`.
    """

    source: str
    task: str
    split: str
    features: str
    scorer: str
    seeds: list[int]
    alert_budget: float
    test: dict[str, int]
    by_account: bool
    presumed_licit: bool
    leading_metric: str
    papers_metric: str
    results: dict[str, dict[str, Estimate]]
    outcomes: dict[str, Tally]
    run_id: str
    artifacts: str
    plots: list[str]


def evaluate(
    source: Source,
    config: Config,
    registry: Registry,
    seeds: int,
    baselines: Sequence[str] | None,
    on_start: Callable[[str, int], None],
    on_epoch: OnEpoch,
    compare: UsersColumn | None = None,
) -> Evaluation:
    """Test `train.scorer` beside `baselines`, by default all that suit the task, and `compare`."""
    task = link_prediction if config.stream.task == "link" else classification
    if task is link_prediction and config.train.scorer == "deft+trees":  # links have no trees
        config = replace(config, train=replace(config.train, scorer="deft"))
    scorer, known = config.train.scorer, task.MODELS
    models = list(dict.fromkeys([scorer, *(known if baselines is None else baselines)]))
    if unknown := [name for name in models if name not in known]:
        raise ConfigError(
            f"{unknown[0]!r} is no model for the task {config.stream.task!r}. "
            f"Choose from: {', '.join(known)}."
        )
    if seeds < 1:
        raise ConfigError("seeds must be 1 or more.")
    plan = EvaluationPlan(
        models, range(config.train.seed, config.train.seed + seeds), on_start, on_epoch, compare
    )
    config = with_delay_of(RecordedTrainingSource(source, config.spec), config)
    about = parameters(config)
    about |= {"source": source.name, "seeds": seeds, "models": ",".join(models)}

    with registry.run(f"evaluate {source.name}", about) as run:
        with tempfile.TemporaryDirectory(prefix="deftstream-") as scratch:
            trials = task.run_trials(source, config, plan, Path(scratch))
        with run.folder("evaluation") as folder:
            evaluation = Evaluation(
                source=source.name,
                task=config.stream.task,
                split=trials.split,
                features=config.history.features,
                scorer=scorer,
                seeds=list(plan.seeds),
                alert_budget=config.train.alert_budget,
                test={"windows": len(trials.windows), **trials.counts},
                by_account=trials.account_groups is not None,
                presumed_licit=trials.presumed_licit,
                leading_metric=trials.leading,
                papers_metric=trials.paper_metric,
                results=summarise(trials),
                outcomes=trials.mean_outcomes,
                run_id=run.id,
                artifacts=run.artifact_uri("evaluation"),
                plots=draw(trials, f"{source.name}, split {trials.split}", folder),
            )
            (folder / "results.json").write_bytes(
                msgspec.json.format(msgspec.json.encode(evaluation))
            )
        _log_metrics(run, trials, evaluation.results)
    return evaluation


def _log_metrics(run: TrackedRun, trials: Trials, results: dict[str, dict[str, Estimate]]) -> None:
    # MLflow allows few signs in a metric's name.
    keys = {name: re.sub(r"[^\w-]", "_", name.replace("+", "_and_"))[:100] for name in results}
    for name, figures in results.items():
        metrics = {}
        for metric, figure in figures.items():
            bounds = dict(zip(("_low", "_high"), figure.interval or (), strict=False))
            values = {"": figure.mean, "_std": figure.std, **bounds}
            metrics |= {f"{keys[name]}/{metric}{suffix}": value for suffix, value in values.items()}
        run.log_metrics(metrics)
        means = np.mean([each.by_window for each in trials.by_model[name]], axis=0).tolist()
        series = {
            window: mean
            for window, mean in zip(trials.windows, means, strict=True)
            if math.isfinite(mean)
        }
        run.log_series(f"{keys[name]}/window_{trials.leading}", series)
