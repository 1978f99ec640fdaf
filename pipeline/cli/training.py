"""The commands that need no stream: `train`, `evaluate` and `score`."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ...streams.errors import ConfigError
from ..lifecycle.evaluation import METRICS
from . import models
from .options import (
    DEFAULT_HOME,
    SOURCES,
    FeaturesOption,
    HomeOption,
    JsonOption,
    LabelsOption,
    ScorerOption,
    Source,
    SplitOption,
    open_initialised,
    open_with_source,
    require_two_classes,
    with_labels,
)
from .terminal import describe_outcomes, log, progress, show, show_epoch, table

if TYPE_CHECKING:
    import pyarrow as pa

    from ..archive import Archive
    from ..lifecycle.evaluation import Estimate, Evaluation


def train(
    source: Annotated[
        str | None, typer.Argument(metavar="[SOURCE]", help=f"{SOURCES} Left out: the archive.")
    ] = None,
    split: SplitOption = None,
    scorer: ScorerOption = None,
    seed: Annotated[int | None, typer.Option(metavar="N", help="The random seed.")] = None,
    promote: Annotated[bool, typer.Option("--promote", help="Make it the champion.")] = False,
    labels: LabelsOption = None,
    shard: Annotated[
        int | None, typer.Option(metavar="N", min=0, help="Whose archive to read, if several.")
    ] = None,
    home_dir: HomeOption = DEFAULT_HOME,
    as_json: JsonOption = False,
) -> None:
    """Train a model, and register it in MLflow."""
    from ..archive import Archive
    from ..lifecycle.training import ArchiveTrainingSource, RecordedTrainingSource

    overrides = {"train": {"split": split, "seed": seed, "scorer": scorer}} | with_labels(
        source, labels
    )
    if source is None:
        home, config = open_initialised(home_dir, overrides)
        archive = _one_shard(Archive(home.archive_uri(config), config.axis), shard)
        training_source = ArchiveTrainingSource.open(archive, config)
    elif shard is not None:
        raise ConfigError("--shard picks a part of the archive, so it takes no SOURCE.")
    else:
        home, recording, config = open_with_source(home_dir, source, overrides)
        training_source = RecordedTrainingSource(recording, config.spec)
        require_two_classes(recording)

    from ..lifecycle.registry import Registry
    from ..lifecycle.retraining import lost_blocking
    from ..lifecycle.training import train as train_model
    from ..lifecycle.validation import write_report

    registry = Registry(home, config)
    trained = train_model(training_source, config, registry, show_epoch)
    version = trained.model.version
    write_report(registry, version, config)
    detector = trained.model.detector
    if promote:
        if cause := lost_blocking(trained.model, registry.serving(), config):
            raise ConfigError(f"Version {version} is registered, but not promoted. {cause}")
        registry.promote(version)
    quality = detector.operating_point.validation
    show(
        {
            "version": version,
            "scorer": detector.kind,
            "promoted": promote,
            "run_id": trained.run_id,
            "split": trained.split,
            "device": trained.device,
            **models.as_fields(trained.model),
            "by_account": trained.by_account,
        },
        as_json,
        f"Registered model version {version}: {detector.kind}, split {trained.split}.\n"
        f"Validation{', by account' if trained.by_account else ''}: "
        f"PR-AUC {quality['pr_auc']:.3f} (base rate {quality['base_rate']:.3f}), "
        f"minority F1 {quality['minority_f1']:.3f} at threshold {detector.threshold:.3f}.\n"
        f"\n{models.as_table(trained.model)}\n\n"
        + (
            "It is the champion."
            if promote
            else f"To serve it: deftstream models promote {version}"
        ),
    )


def _one_shard(archive: "Archive", wanted: int | None) -> "Archive":
    shards = [each.shard for each in archive.shards()]
    chosen = [each for each in shards if wanted in (None, each)]
    if shards and len(chosen) != 1:
        raise ConfigError(
            f"`train` reads one shard, and the archive has: {', '.join(map(str, shards))}. "
            "Name one with --shard, or learn from them all with `deftstream retrain`."
        )
    return archive.for_shard(chosen[0]) if chosen else archive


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

    They are deft, deft+trees, trees, no-graph, evolvegcn, summed-scores and constant. For link
    prediction, past-contact takes the place of the trees. The model is also reported at "arrival",
    as its "first-stage" alone, and as "revised" half of lookback.over after the close.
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

    from ...streams.datasets import users_file
    from ..lifecycle.evaluation import UsersColumn, evaluate as run
    from ..lifecycle.registry import Registry

    def announce(model: str, seed: int) -> None:
        log.info("Training %s with seed %d", model, seed)

    column = None if compare is None else UsersColumn.read(users_file(source), compare, config)
    registry = Registry(home, config)
    evaluation = run(recording, config, registry, seeds, chosen, announce, show_epoch, column)
    show(evaluation, as_json, _describe_evaluation(evaluation))


def _describe_evaluation(evaluation: "Evaluation") -> str:
    results = evaluation.results
    leading = evaluation.leading_metric
    metrics = list(results[evaluation.scorer])
    several = len(evaluation.seeds) > 1

    def cell(figure: "Estimate", metric: str) -> str:
        form = ",.0f" if metric.startswith("money") else ".3f"
        return f"{figure.mean:{form}}" + (f" ±{figure.std:{form}}" if several else "")

    def interval(figure: "Estimate | None", sign: str = "") -> str:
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
    if evaluation.outcomes:
        seeds += f"\nThe test's frauds: {describe_outcomes(evaluation.outcomes)}."
    return f"""\
{evaluation.source}, split {evaluation.split}, {evaluation.features} features. Test: {test}.
{seeds}

{table(["", *results], by_metric)}

95% bootstrap intervals over the test {"accounts" if evaluation.by_account else "windows"}:
{table(["", METRICS[leading], f"lead of {evaluation.scorer}", ""], by_model)}

Plots and figures: {evaluation.artifacts}"""


def score(
    source: Source,
    out: Annotated[Path, typer.Option(metavar="FILE", help="A .parquet, .csv or .jsonl file.")],
    at: Annotated[
        str,
        typer.Option(
            metavar="WHEN",
            help='At its window\'s "close", as `serve` would at its "arrival", or as revised by a '
            "time after the close, such as 7d.",
        ),
    ] = "close",
    accounts_out: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Also write each change of an account's risk there."),
    ] = None,
    labels: LabelsOption = None,
    home_dir: HomeOption = DEFAULT_HOME,
    as_json: JsonOption = False,
) -> None:
    """Score a source with the champion and the rules, from an empty history and with no broker."""
    from ..lifecycle.evaluation import check_target, write_scores

    targets = {"--out": out} | ({"--accounts-out": accounts_out} if accounts_out else {})
    for flag, path in targets.items():
        check_target(path, flag)
    home, recording, config = open_with_source(home_dir, source, with_labels(source, labels))
    taken = [source, config.labels.file.path, config.labels.accounts.path]
    for flag, path in targets.items():
        if path.resolve() in [Path(each).resolve() for each in taken]:
            what = (
                "the scores" if flag != "--out" and path.resolve() == out.resolve() else "the input"
            )
            raise ConfigError(f"{flag} {path} would overwrite {what}. Name another file.")
        taken.append(str(path))
    if accounts_out and (config.task != "edge" or at == "arrival"):
        raise ConfigError(
            "--accounts-out needs a stream that scores payments, and their scores at the close or "
            "later. In a stream that scores accounts, --out has those."
        )

    from ..engine import ACCOUNT_SCORES, DECIDED, SCORES
    from ..lifecycle.evaluation import OfflineScoring

    scoring, span = OfflineScoring.of(home, config, at), recording.span(config.spec)
    version = scoring.model and scoring.model.version
    totals = {"windows": 0, "scores": 0, "alerts": 0, "duplicates": 0, "conflicts": 0}
    in_sample, accounts = 0, []
    if accounts_out and not version:
        raise ConfigError("--accounts-out needs a champion. Train one, with --promote.")

    def scored() -> "Iterator[pa.Table]":
        nonlocal in_sample
        with progress("Scoring windows") as advance:
            for result, rows in scoring.run(recording, config):
                if accounts_out and len(result.account_scores):
                    accounts.append(result.account_scores)
                if summary := result.summary:
                    totals["windows"] += 1
                    totals["scores"] += len(rows)
                    totals["alerts"] += int(rows["alert"].to_numpy().sum())
                    for name in ("duplicates", "conflicts"):
                        totals[name] += getattr(summary, name)
                    in_sample += int(rows["in_sample"].to_numpy().sum())
                    advance(summary.window - span.start + 1, len(span))
                    yield rows

    write_scores(scored(), DECIDED if scoring.with_actions else SCORES, out, config.axis)
    what = f"scores of model {version}" if version else "rows"
    text = f"Wrote {totals['scores']:,} {what} to {out}; {totals['alerts']:,} are alerts."
    if accounts_out:
        write_scores(accounts, ACCOUNT_SCORES, accounts_out, config.axis)
        totals["account_scores"] = sum(map(len, accounts))
        text += f" {accounts_out} has {totals['account_scores']:,} scores of accounts."
    if not version:
        text += " There is no champion, so the rules alone decided, and every score is 0."
    if in_sample:
        text += (
            f" {in_sample:,} are of rows whose labels the model has learnt: only rules flag them."
        )
    if repeats := totals["duplicates"] + totals["conflicts"]:
        text += f" {repeats:,} rows repeat an id."
    show(
        {"out": str(out), "model": version, "at": at, **totals, "in_sample": in_sample},
        as_json,
        text,
    )
