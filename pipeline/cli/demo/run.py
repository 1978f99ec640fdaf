"""The demo's steps, on Kafka, with fallbacks for when Bitcoin-OTC or Kafka cannot be had."""

import asyncio
import logging
import os
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from itertools import compress

import msgspec
import pyarrow.compute as pc

from ....models.core import OnEpoch
from ....streams.datasets import Recording, open_source
from ....streams.errors import StorageError, UnavailableError
from ....streams.kafka import Replay, ScoreConsumer
from ....streams.records import Score
from ....streams.windowing import Source
from ...archive import Archive, Commit, JobRecord, MetadataStore, Store, Trigger
from ...config import Config, Home, as_environment
from ...engine import ActiveModels
from ...lifecycle.registry import Registry, watch_registry
from ...lifecycle.retraining import Trainer, simulate_stream
from ...lifecycle.training import RecordedTrainingSource, ground_truth, train
from ...lifecycle.validation import write_report
from ...services.worker import Totals, run_worker
from ...sources import cluster_for, config_for_dataset, encoder_for, local_broker
from .ending import decide_over_http
from .plan import PLANS, DemoPlan
from .report import Report, Retraining, judge, labels_of

log = logging.getLogger(__name__)

_WINDOW_EVERY_S = 4  # while the job runs


async def stream_live(
    home: Home, config: Config, source: Source, plan: DemoPlan, active_models: ActiveModels
) -> tuple[Totals, JobRecord]:
    """Replay `source` into a worker, and retrain on the way. Return its totals and the job."""
    cluster = cluster_for(home, config)
    span = source.span(config.spec)
    stop = asyncio.Event()
    cluster.create_topics(config.topic_names, config.kafka.partitions)
    archive = Archive(home.archive_uri(config), config.axis)

    async def replay(windows: range) -> None:
        if windows:
            part = Replay(source, config.spec, encoder_for(config), windows)
            await part.run(cluster, config.topic_names)
            await wait_for_commit(lambda last: last.progress.first_open >= windows.stop)

    async def wait_for_commit(condition: Callable[[Commit], bool]) -> None:
        while not ((last := archive.last()) and condition(last)):
            if worker.done():
                worker.result()
            await asyncio.sleep(0.1)

    worker = asyncio.create_task(
        run_worker(config, cluster, home.archive_uri(config), active_models, stop)
    )
    try:
        await replay(span[: plan.retrain_at])
        log.info("Retraining from the archive, while the stream goes on")
        training_started = asyncio.Event()
        job = asyncio.create_task(_retrain(home, plan, training_started))
        await training_started.wait()  # so that every run of the demo trains on the same windows
        next_window = plan.retrain_at
        while next_window < plan.judged_from:
            await asyncio.wait([job], timeout=_WINDOW_EVERY_S)
            if job.done():
                break
            await replay(span[next_window : next_window + 1])
            next_window += 1
        record = await job
        log.info("%s", record)
        if record.outcome == "promoted":
            await wait_for_commit(
                lambda last: bool(last.scoring and last.scoring.model == record.version)
            )
        await replay(span[next_window:])
    finally:
        stop.set()
        totals = await worker
    return totals, record


async def _retrain(home: Home, plan: DemoPlan, training_started: asyncio.Event) -> JobRecord:
    """Run `retrain --here` in a process. Set `training_started` once it has read the archive."""
    command = [sys.executable, "-m", "deftstream.pipeline.cli", "retrain", "--here", "--json"]
    command += ["--reason", "The demo.", "--home", str(home.folder)]
    process = await asyncio.create_subprocess_exec(
        *command,
        env=os.environ | as_environment(plan.settings),
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.PIPE,
    )
    assert process.stdout and process.stderr
    last_line = b""  # of its log, which says why if the job dies
    try:
        async for line in process.stderr:
            last_line = line
            if b"Training on windows" in line:
                training_started.set()
        output = await process.stdout.read()
    finally:
        training_started.set()
        with suppress(ProcessLookupError):
            process.kill()
        await process.wait()
    if not output:
        raise StorageError(f"The retraining job died: {last_line.decode(errors='replace').strip()}")
    return msgspec.json.decode(output, type=JobRecord)


_SIMULATED = "The demo runs on simulated data instead, whose launderers change their ways halfway."


def run_demo(home: Home, *, kafka: bool, withhold_last_labels: bool, on_epoch: OnEpoch) -> Report:
    """Run the demo in an empty home, and leave no broker running.

    Args:
        kafka: Whether to stream through Kafka and the worker, or else in this process.
        withhold_last_labels: Whether to leave the last alerts unlabelled, for a console user.
    """
    try:
        return _run(home, kafka, withhold_last_labels, on_epoch)
    finally:
        if local_broker(home).stop():
            log.info("Stopped Kafka")


def _run(home: Home, kafka: bool, withhold_last_labels: bool, on_epoch: OnEpoch) -> Report:
    began_s = time.monotonic()
    fallbacks = []

    def fall_back(why: UnavailableError, instead: str) -> None:
        fallbacks.append(f"{why} {instead}")
        log.warning("%s", fallbacks[-1])

    try:
        recording = open_source("bitcoin-otc")
    except UnavailableError as error:
        fall_back(error, _SIMULATED)
        recording = open_source("simulated")
    plan = PLANS[recording.name]
    config = config_for_dataset(home, recording, plan.settings)
    try:
        if kafka:
            log.info("Starting Kafka")
            local_broker(home).start()
    except UnavailableError as error:
        fall_back(error, "The demo runs the same engine in process instead.")
        kafka = False

    log.info("Training a first DEFT-T on %s, split %s", recording.name, config.train.split)
    training_source = RecordedTrainingSource(recording, config.spec)
    registry = Registry(home, config)
    trained = train(training_source, config, registry, on_epoch)
    write_report(registry, trained.model.version, config)
    registry.promote(trained.model.version)
    log.info("Registered model version %s, and made it the champion", trained.model.version)

    if withhold_last_labels:
        known = pc.field("known_at") < config.spec.start(training_source.span[plan.open_from])
        recording = replace(recording, labels=recording.labels.filter(known))
    run_stream = _through_kafka if kafka else _in_process
    scores, rejected, job = run_stream(home, config, recording, plan)
    truth = ground_truth(training_source, config)
    judged_from = training_source.span[plan.judged_from]
    unseen, top_alerts = judge(
        [each for each in scores if each.window >= judged_from], truth, config.axis
    )
    frauds = compress(scores, labels_of(scores, truth, config.axis) == 1)
    decision = decide_over_http(home, config, sorted(frauds, key=lambda s: (s.time, s.id)))
    switches = [each.window for each in scores if each.model == job.version]
    return Report(
        data=recording.name,
        transport="kafka" if kafka else "in-process",
        fallbacks=fallbacks,
        home=str(home.folder),
        model=trained.model.version,
        device=trained.device,
        split=trained.split,
        edges=len(recording.edges),
        scores=len(scores),
        windows=len({each.window for each in scores}),
        alerts=sum(each.alert for each in scores),
        rejected=rejected,
        retraining=Retraining(job.outcome, job.version, str(job), min(switches, default=None)),
        unseen=unseen,
        top_alerts=top_alerts,
        decision=decision,
        seconds=round(time.monotonic() - began_s, 1),
    )


def _through_kafka(
    home: Home, config: Config, recording: Recording, plan: DemoPlan
) -> tuple[list[Score], int, JobRecord]:
    """Return the scores as a consumer reads them, the count of rejected records, and the job."""
    log.info("Replaying %s edges and their labels", f"{len(recording.edges):,}")
    with watch_registry(home, config) as active_models:
        totals, job = asyncio.run(stream_live(home, config, recording, plan, active_models))
    log.info("Reading %s back", config.topic_names.scores)
    bootstrap = cluster_for(home, config).bootstrap
    with ScoreConsumer(bootstrap, stream=config.stream.name, follow=False) as consumer:
        return list(consumer), totals.rejected, job


def _in_process(
    home: Home, config: Config, recording: Recording, plan: DemoPlan
) -> tuple[list[Score], int, JobRecord]:
    """Score and retrain in this process. Return the scores, the count of rejected, and the job."""
    log.info("Scoring %s edges in process", f"{len(recording.edges):,}")
    registry = Registry(home, config)
    retrain_at = recording.span(config.spec)[plan.retrain_at]
    trainer = Trainer(home, config, registry)
    scores = []
    rejected = 0
    asked = False
    for pending in simulate_stream(recording, home, config, registry, trainer):
        scores += [
            msgspec.json.decode(r, type=Score)
            for r in encoder_for(config).scores(pending.scores).to_pylist()
        ]
        rejected += len(pending.rejected)
        if not asked and any(each.window + 1 >= retrain_at for each in pending.summaries):
            asked = True
            trainer.enqueue([Trigger("request", "The demo.")], {})
    first_job, *_ = MetadataStore(Store(home.archive_uri(config))).jobs()
    return scores, rejected, first_job
