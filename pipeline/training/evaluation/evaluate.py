"""Runs an evaluation, and records it in MLflow."""

import math
import re
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec
import numpy as np

from ....models.core.fit import OnEpoch
from ....streams.datasets.source import Source
from ....streams.errors import ConfigError
from ...config.config import Config
from ...registry.registry import Registry
from ...registry.tracking import Run
from ..sources import RecordedTrainingSource, with_delay_of
from ..train import parameters
from . import classification, link_prediction
from .plan import Plan
from .plots import draw
from .results import Figure, Trials, summarise
from .users_column import UsersColumn


@dataclass(frozen=True, slots=True)
class Evaluation:
    """The report of `deftstream evaluate`.

    Attributes:
        test: How many windows, and labels or links, the test had.
        presumed_licit: Whether the rows that nobody has labelled count as licit.
        leading_metric: The metric that models are ranked by.
        papers_metric: The metric that the DEFT paper reports for this task.
        results: Each model's figures, by metric.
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
    results: dict[str, dict[str, Figure]]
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
    scorer, known = config.train.scorer, task.MODELS
    models = list(dict.fromkeys([scorer, *(known if baselines is None else baselines)]))
    if unknown := [name for name in models if name not in known]:
        raise ConfigError(
            f"{unknown[0]!r} is no model for the task {config.stream.task!r}. "
            f"Choose from: {', '.join(known)}."
        )
    if seeds < 1:
        raise ConfigError("seeds must be 1 or more.")
    plan = Plan(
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
                run_id=run.id,
                artifacts=run.artifact_uri("evaluation"),
                plots=draw(trials, f"{source.name}, split {trials.split}", folder),
            )
            (folder / "results.json").write_bytes(
                msgspec.json.format(msgspec.json.encode(evaluation))
            )
        _log_metrics(run, trials, evaluation.results)
    return evaluation


def _log_metrics(run: Run, trials: Trials, results: dict[str, dict[str, Figure]]) -> None:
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
