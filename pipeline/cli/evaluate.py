"""The `evaluate` command."""

from typing import TYPE_CHECKING, Annotated

import typer

from ..training.evaluation.names import METRICS
from .logs import log
from .options import (
    DEFAULT_HOME,
    FeaturesOption,
    HomeOption,
    JsonOption,
    LabelsOption,
    ScorerOption,
    Source,
    SplitOption,
    open_with_source,
    with_labels,
)
from .terminal import show, show_epoch, table

if TYPE_CHECKING:
    from ..training.evaluation.evaluate import Evaluation
    from ..training.evaluation.results import Figure


def evaluate(
    source: Source,
    split: SplitOption = None,
    scorer: ScorerOption = None,
    seeds: Annotated[
        int, typer.Option(metavar="N", min=1, help="How many seeds to train with.")
    ] = 1,
    features: FeaturesOption = None,
    baselines: Annotated[
        str | None,
        typer.Option(
            metavar="A,B", help='Train only these beside the scorer, or "none". Left out: all.'
        ),
    ] = None,
    compare: Annotated[
        str | None,
        typer.Option(metavar="COLUMN", help="Also rank by a column, such as your present score."),
    ] = None,
    labels: LabelsOption = None,
    home_dir: HomeOption = DEFAULT_HOME,
    as_json: JsonOption = False,
) -> None:
    """Train, then report on the remaining windows beside the baselines.

    They are deft, deft+trees, trees, no-graph, evolvegcn and constant. For link prediction,
    past-contact takes the place of the trees. The arrival model is reported as "arrival".
    """
    overrides = {"train": {"split": split, "scorer": scorer}, "history": {"features": features}}
    home, recording, config = open_with_source(
        home_dir, source, overrides | with_labels(source, labels)
    )
    chosen = (
        None
        if baselines is None
        else [n for n in baselines.replace(",", " ").split() if n != "none"]
    )

    from ...streams.datasets.catalog import users_file
    from ..registry.registry import Registry
    from ..training.evaluation.evaluate import evaluate as run
    from ..training.evaluation.users_column import UsersColumn

    def announce(model: str, seed: int) -> None:
        log.info("Training %s with seed %d", model, seed)

    column = None if compare is None else UsersColumn.read(users_file(source), compare, config)
    registry = Registry(home, config)
    evaluation = run(recording, config, registry, seeds, chosen, announce, show_epoch, column)
    show(evaluation, as_json, _describe(evaluation))


def _describe(evaluation: "Evaluation") -> str:
    results = evaluation.results
    leading = evaluation.leading_metric
    metrics = list(results[evaluation.scorer])
    several = len(evaluation.seeds) > 1

    def cell(figure: "Figure", metric: str) -> str:
        form = ",.0f" if metric.startswith("money") else ".3f"
        return f"{figure.mean:{form}}" + (f" ±{figure.std:{form}}" if several else "")

    def interval(figure: "Figure | None", sign: str = "") -> str:
        return (
            " to ".join(f"{bound:{sign}.3f}" for bound in figure.interval or ()) if figure else ""
        )

    def label(metric: str) -> str:
        name = METRICS[metric].replace("budget", f"{evaluation.alert_budget * 100:g}%")
        return f"{name} (the paper's)" if metric == evaluation.papers_metric else name

    by_metric = [
        [label(metric), *(cell(each[metric], metric) for each in results.values())]
        for metric in metrics
    ]
    by_model = [
        [
            name,
            interval(each[leading]),
            f"{each['lead'].mean:+.3f}" if "lead" in each else "",
            interval(each.get("lead"), "+"),
        ]
        for name, each in results.items()
    ]
    test = ", ".join(f"{count:,} {name}" for name, count in evaluation.test.items())
    seeds = (
        f"Mean ± standard deviation of {len(evaluation.seeds)} seeds."
        if several
        else "One seed; see --seeds."
    )
    if evaluation.presumed_licit:
        seeds += " Rows that nobody has labelled count as licit."
    return f"""\
{evaluation.source}, split {evaluation.split}, {evaluation.features} features. Test: {test}.
{seeds}

{table(["", *results], by_metric)}

95% bootstrap intervals over the test {"accounts" if evaluation.by_account else "windows"}:
{table(["", METRICS[leading], f"lead of {evaluation.scorer}", ""], by_model)}

Plots and figures: {evaluation.artifacts}"""
