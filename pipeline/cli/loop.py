"""`quality`, `retrain`, `trainer` and `backtest`."""

import signal
import time
import uuid
from typing import TYPE_CHECKING, Annotated

import typer

from .logs import log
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
from .terminal import show, table

if TYPE_CHECKING:
    from ..archive.metadata_store import JobRecord, MetadataStore
    from ..retraining.monitoring.quality import Quality

_REMIND_EVERY_S = 30


def quality(
    last: Annotated[int, typer.Option(metavar="N", min=1, help="How many mature windows.")] = 30,
    home: HomeOption = DEFAULT_HOME,
    as_json: JsonOption = False,
) -> None:
    """Live quality by window and by model version, from the labels as they stand."""
    place, config = open_initialised(home)

    from ..archive.archive import Archive
    from ..retraining.monitoring.quality import measure

    def row(each: "Quality") -> list[object]:
        figures = (each.pr_auc, each.precision, each.recall)
        return [
            "all" if each.window is None else each.window,
            each.model + " (shadow)" * each.shadow,
            *(f"{count:,}" for count in (each.labelled, each.illicit)),
            *(None if figure is None else f"{figure:.3f}" for figure in figures),
        ]

    report = measure(Archive(place.archive_uri(config), config.axis), config, last)
    header = ["window", "model", "labelled", "illicit", "PR-AUC", "precision", "recall"]
    text = "No window that its model had not been fitted on is mature yet."
    if report.windows:
        text = table(header, [row(each) for each in report.windows + report.models])
    show(report, as_json, text)


def retrain(
    reason: Annotated[str, typer.Option(metavar="TEXT", help="For the job's record.")] = "",
    wait: Annotated[bool, typer.Option("--wait", help="Until the trainer has done it.")] = False,
    here: Annotated[
        bool, typer.Option("--here", help="Run the job in this process, with no broker.")
    ] = False,
    home: HomeOption = DEFAULT_HOME,
    as_json: JsonOption = False,
) -> None:
    """Ask the trainer for a retraining job. If one that is waited for fails, exit with 1."""
    from ...streams.kafka.requests import send_request
    from ...streams.records.types import RetrainRequest
    from ..archive.metadata_store import MetadataStore, Trigger
    from ..archive.store import Store
    from ..runtime.brokers import cluster_for

    place, config = open_initialised(home)
    if here:
        from ..registry.registry import Registry
        from ..retraining.trainer import Trainer

        job = Trainer(place, config, Registry(place, config)).retrain([Trigger("request", reason)])
    else:
        cluster, topics, id = cluster_for(place, config), config.topic_names, uuid.uuid4().hex
        cluster.create_topics(topics, config.kafka.partitions, config.spared_topics)
        metadata_store = MetadataStore(Store(place.archive_uri(config)))
        seen = {each.id for each in metadata_store.jobs()} if wait else set()
        send_request(cluster, topics.retrain, RetrainRequest(reason[:1_000] or None, id))
        if not wait:
            show({"request": id}, as_json, "Asked for a job. `deftstream trainer` runs it.")
            return
        job = _await_job(metadata_store, id, seen)
    show(job, as_json, str(job))
    raise typer.Exit(1 if job.outcome == "failed" else 0)


def trainer(
    until_idle: Annotated[
        bool, typer.Option("--until-idle", help="Exit once no job is due.")
    ] = False,
    home: HomeOption = DEFAULT_HOME,
    as_json: JsonOption = False,
) -> None:
    """Watch for drift, and run retraining jobs, one at a time."""
    from ..runtime.brokers import cluster_for

    place, config = open_initialised(home)
    cluster = cluster_for(place, config)

    from ..retraining.service import serve

    jobs: list[JobRecord] = []
    usual = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        serve(place, config, cluster, jobs.append, until_idle=until_idle)
    finally:
        signal.signal(signal.SIGTERM, usual)
    show({"jobs": jobs}, as_json, "\n".join(map(str, jobs)) or "No job was due.")


def backtest(
    source: Source,
    split: SplitOption = None,
    scorer: ScorerOption = None,
    seeds: Annotated[int, typer.Option(metavar="N", min=1, help="How many seeds.")] = 1,
    home: HomeOption = DEFAULT_HOME,
    as_json: JsonOption = False,
) -> None:
    """Run alarms, retraining and the gate over a source, beside a model left frozen."""
    overrides = {"train": {"split": split, "scorer": scorer}}
    place, recording, config = open_with_source(home, source, overrides)
    require_two_classes(recording)

    from ..registry.registry import Registry
    from ..retraining.backtest import backtest as run

    result = run(recording, config, Registry(place, config), seeds)
    periods = {"all unseen windows": result.unseen, "the last quarter": result.last_quarter}
    figures = [[name, f"{it.frozen:.3f}", f"{it.retrained:.3f}"] for name, it in periods.items()]
    events = [
        [
            each.seed,
            " ".join(str(alarm.window) for alarm in each.alarms),
            len(each.jobs),
            " ".join(str(job.window) for job in each.jobs if job.outcome == "promoted"),
        ]
        for each in result.seeds
    ]
    verdict = "It has lost little or none of that by the last quarter."
    if result.won_back is not None:
        verdict = f"Of its loss by the last quarter, retraining wins back {result.won_back:.0%}."
    text = f"""\
{result.source}, first model from the split {result.split}. Seeds averaged: {seeds}.

{table(["PR-AUC over", "frozen", "retrained"], figures)}

In validation the frozen model had {result.validation:.3f}. {verdict}

{table(["seed", "alarms at", "jobs", "promotions at"], events)}

Plot: {result.plot}"""
    show(result, as_json, text)


def _await_job(metadata_store: "MetadataStore", request: str, seen: set[str]) -> "JobRecord":
    remind_s = 0.0
    while True:
        for job in metadata_store.jobs(but=seen):
            if any(trigger.id == request for trigger in job.triggers):
                return job
            seen.add(job.id)
        if time.monotonic() >= remind_s:
            remind_s = time.monotonic() + _REMIND_EVERY_S
            log.info("Waiting for the job. It needs `deftstream trainer` running; --here does not")
        time.sleep(0.5)
