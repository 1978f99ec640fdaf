"""The demo's steps, with its fallbacks for when Bitcoin-OTC or Kafka cannot be had."""

import asyncio
import logging
import time
from dataclasses import replace
from itertools import compress

import msgspec
import pyarrow.compute as pc

from ....models.core.fit import OnEpoch
from ....streams.datasets.catalog import open_source
from ....streams.datasets.recording import Recording
from ....streams.errors import UnavailableError
from ....streams.kafka.clients import ScoreConsumer
from ....streams.records.types import Score
from ...archive.metadata_store import JobRecord, MetadataStore, Trigger
from ...archive.store import Store
from ...config.config import Config
from ...config.home import Home
from ...registry.registry import Registry
from ...registry.watcher import watch_registry
from ...retraining.simulation import simulate_stream
from ...retraining.trainer import Trainer
from ...runtime.brokers import cluster_for, local_broker
from ...runtime.codecs import encoder_for
from ...runtime.sources.homes import config_for_dataset
from ...training.sources import RecordedTrainingSource, ground_truth
from ...training.train import train
from .decision import decide_over_http
from .live import stream_live
from .plan import PLANS, Plan
from .report import Report, Retraining, judge, labels_of

log = logging.getLogger(__name__)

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
    home: Home, config: Config, recording: Recording, plan: Plan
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
    home: Home, config: Config, recording: Recording, plan: Plan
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
