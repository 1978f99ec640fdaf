"""The `retrain` command."""

import time
import uuid
from typing import TYPE_CHECKING, Annotated

import typer

from ...streams.waiting import Interval
from .logs import log
from .options import DEFAULT_HOME, HomeOption, JsonOption, open_initialised
from .terminal import show

if TYPE_CHECKING:
    from ..archive.metadata_store import JobRecord, MetadataStore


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
    from ...streams.kafka.requests import send_request
    from ...streams.records.types import RetrainRequest
    from ..archive.metadata_store import MetadataStore, Trigger
    from ..archive.store import Store
    from ..runtime.brokers import cluster_for

    home, config = open_initialised(home_dir)
    if here:
        from ..registry.registry import Registry
        from ..retraining.trainer import Trainer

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
