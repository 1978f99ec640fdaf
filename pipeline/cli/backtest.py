"""The `backtest` command."""

from typing import Annotated

import typer

from .options import (
    DEFAULT_HOME,
    HomeOption,
    JsonOption,
    ScorerOption,
    Source,
    SplitOption,
    open_with_source,
    require_two_classes,
)
from .terminal import show, table


def backtest(
    source: Source,
    split: SplitOption = None,
    scorer: ScorerOption = None,
    seeds: Annotated[int, typer.Option(metavar="N", min=1, help="How many seeds.")] = 1,
    home_dir: HomeOption = DEFAULT_HOME,
    as_json: JsonOption = False,
) -> None:
    """Run alarms, retraining and the gate over a source, beside a model left frozen."""
    overrides = {"train": {"split": split, "scorer": scorer}}
    home, recording, config = open_with_source(home_dir, source, overrides)
    require_two_classes(recording)

    from ..registry.registry import Registry
    from ..retraining.backtest import backtest as run

    result = run(recording, config, Registry(home, config), seeds)
    periods = {"all unseen windows": result.unseen, "the last quarter": result.last_quarter}
    figures = [
        [name, f"{period.frozen:.3f}", f"{period.retrained:.3f}"]
        for name, period in periods.items()
    ]
    events = [
        [
            each.seed,
            " ".join(str(alarm.window) for alarm in each.alarms),
            len(each.jobs),
            " ".join(str(job.window) for job in each.jobs if job.outcome == "promoted"),
        ]
        for each in result.seeds
    ]
    conclusion = "It has lost little or none of that by the last quarter."
    if result.won_back is not None:
        conclusion = f"Of its loss by the last quarter, retraining wins back {result.won_back:.0%}."
    text = f"""\
{result.source}, first model from the split {result.split}. Seeds averaged: {seeds}.

{table(["PR-AUC over", "frozen", "retrained"], figures)}

In validation the frozen model had {result.validation:.3f}. {conclusion}

{table(["seed", "alarms at", "jobs", "promotions at"], events)}

Plot: {result.plot}"""
    show(result, as_json, text)
