"""The commands that keep a model good: `quality`, `retrain` and `backtest`."""

import time
import uuid
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from ...streams.errors import ConfigError
from ...streams.waiting import Interval
from .options import (
    DEFAULT_HOME,
    HomeOption,
    JsonOption,
    ScorerOption,
    Source,
    SplitOption,
    open_initialised,
    open_with_source,
    require_two_classes,
)
from .terminal import describe_outcomes, log, show, table

if TYPE_CHECKING:
    from ..archive import JobRecord, MetadataStore
    from ..lifecycle.monitoring import Quality, Replayed

_LAST = (
    "How many mature windows, or a duration such as 12h. With auto: 30 days, and 30 windows or "
    "more, with a line for each day."
)


def quality(
    last: Annotated[str, typer.Option(metavar="N", help=_LAST)] = "auto",
    replay: Annotated[
        bool,
        typer.Option(
            "--replay",
            help="Also score the archive with the arrival model, and compare its served inputs.",
        ),
    ] = False,
    home_dir: HomeOption = DEFAULT_HOME,
    as_json: JsonOption = False,
) -> None:
    """Live quality at close and at arrival, by model version, from the labels as they stand."""
    home, config = open_initialised(home_dir)

    from ..archive import Archive
    from ..config import AUTO, count_windows
    from ..lifecycle.monitoring import measure, measure_decisions

    count = None
    if last != AUTO:
        value = int(last) if last.isdecimal() else last
        try:
            count = count_windows("--last", value, config.axis, config.spec, least=1)
        except ValueError as error:
            raise ConfigError(f"{error}.") from None

    archive, recent = Archive(home.archive_uri(config), config.axis), count or config.periods.recent
    report, served = measure(archive, config, count), measure_decisions(archive, config, recent)
    lines = ["No window that its model had not been fitted on is mature yet."]
    if report.windows:
        lines = [_table(report.windows + report.models)]
        lines += [
            f"Frauds under model {each.model}: {describe_outcomes(each.outcomes)}."
            for each in report.models
            if each.illicit and not each.shadow
        ]
        if report.presumed_licit:
            lines.append("Rows that nobody has labelled count as licit.")
    if report.mature_after:
        lines.append(f"Windows younger than {report.mature_after} are not measured yet.")
    if report.late_labels.count:
        lines.append(report.late_labels.warning)
    if served:
        lines += ["", "At arrival, as `serve` decided:", _table(served)]
    replayed = None
    if replay:
        from ..lifecycle.monitoring import replay_arrivals
        from ..lifecycle.registry import Registry

        model = Registry(home, config).champion().require_arrival()
        replayed = replay_arrivals(archive, config, recent, model)
        lines += _describe_replay(replayed)
    elif report.windows and not served:
        lines += [
            "",
            "`serve` decided none of these. For the arrival model's quality, add --replay.",
        ]
    result = asdict(report) | {"arrival": served, "replayed": replayed}
    show(result, as_json, "\n".join(lines))


def _table(rows: "list[Quality]") -> str:
    def cells(each: "Quality") -> list[object]:
        figures = (each.pr_auc, each.precision, each.recall)
        return [
            "all" if each.window is None else each.window,
            f"{each.model} (shadow)" if each.shadow else each.model or "rules",
            *(f"{count:,}" for count in (each.labelled, each.illicit)),
            *(None if figure is None else f"{figure:.3f}" for figure in figures),
            *(f"{money:,.2f}" for money in (each.money_caught, each.money_missed)),
        ]

    header = ["window", "model", "labelled", "illicit", "PR-AUC", "precision", "recall"]
    return table([*header, "money caught", "money missed"], list(map(cells, rows)))


def _describe_replay(replayed: "Replayed") -> list[str]:
    lines = ["", "The champion has been fitted on every mature window, or none is mature yet."]
    if replayed.quality:
        lines = [
            "",
            "At arrival, replayed from the archive with no rules:",
            _table([replayed.quality]),
        ]
    if skew := replayed.skew:
        lines.append(
            f"\nOf {skew.decisions:,} decisions, {skew.inputs_differ:.2%} of the inputs differ "
            f"from the replay's. Scores differ by {skew.mean_score_difference:.2g} on average, and "
            f"{skew.flags_differ:.2%} cross the threshold."
        )
        lines += [f"  {name}: {share:.1%}" for name, share in skew.columns.items()]
    return lines


_REMIND_EVERY_S = 30


def retrain(
    reason: Annotated[str, typer.Option(metavar="TEXT", help="For the job's record.")] = "",
    wait: Annotated[bool, typer.Option("--wait", help="Until the trainer has done it.")] = False,
    here: Annotated[
        bool, typer.Option("--here", help="Run the job in this process, with no broker.")
    ] = False,
    home_dir: HomeOption = DEFAULT_HOME,
    as_json: JsonOption = False,
) -> None:
    """Ask the trainer for a retraining job. If one that is waited for fails, exit with 1."""
    from ...streams.kafka import send_request
    from ...streams.records import RetrainRequest
    from ..archive import MetadataStore, Store, Trigger
    from ..sources import cluster_for

    home, config = open_initialised(home_dir)
    if here:
        from ..lifecycle.registry import Registry
        from ..lifecycle.retraining import Trainer

        job = Trainer(home, config, Registry(home, config)).retrain([Trigger("request", reason)])
    else:
        cluster = cluster_for(home, config)
        topics = config.topic_names
        id = uuid.uuid4().hex
        cluster.create_topics(topics, config.kafka.partitions, config.spared_topics)
        metadata_store = MetadataStore(Store(home.archive_uri(config)))
        seen = {each.id for each in metadata_store.jobs()} if wait else set()
        send_request(cluster, topics.retrain, RetrainRequest(reason[:1_000] or None, id))
        if not wait:
            show({"request": id}, as_json, "Asked for a job. `deftstream trainer` runs it.")
            return
        job = _await_job(metadata_store, id, seen)
    show(job, as_json, str(job))
    raise typer.Exit(1 if job.outcome == "failed" else 0)


def _await_job(metadata_store: "MetadataStore", request: str, seen: set[str]) -> "JobRecord":
    """Wait for the job that a request starts. `seen` holds the ids of jobs that are not it."""
    reminder = Interval(_REMIND_EVERY_S, at_once=True)
    while True:
        for job in metadata_store.jobs(exclude=seen):
            if any(trigger.id == request for trigger in job.triggers):
                return job
            seen.add(job.id)
        if reminder.is_due():
            log.info("Waiting for the job. It needs `deftstream trainer` running; --here does not")
        time.sleep(0.5)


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

    from ..lifecycle.registry import Registry
    from ..lifecycle.retraining import backtest as run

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
