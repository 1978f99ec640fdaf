"""The demo's steps, with their fallbacks."""

import asyncio
import logging
import time
from dataclasses import replace

import msgspec
import pyarrow.compute as pc

from ...models.fit import OnEpoch
from ...streams.errors import UnavailableError
from ...streams.kafka.clients import ScoreConsumer
from ...streams.records import Score
from ...streams.sources.catalog import open_source
from ...streams.sources.recording import Recording
from ..archive.logbook import JobRecord, Logbook, Trigger
from ..archive.store import Store
from ..config.config import Config
from ..home import Home
from ..past import RecordedPast
from ..registry import Registry
from ..retraining.rehearsal import rehearse
from ..retraining.trainer import Trainer
from ..training.train import train
from ..training.truth import Truth
from ..worker.following import following
from .live import stream_live
from .plan import PLANS, Plan
from .report import Report, Retraining, judge

log = logging.getLogger(__name__)

_SIMULATED = "The demo runs on simulated data instead, whose launderers change their ways halfway."


def run_demo(home: Home, *, kafka: bool, open_alerts: bool, on_epoch: OnEpoch) -> Report:
    """Run in an empty home, and leave no broker running."""
    try:
        return _run(home, kafka, open_alerts, on_epoch)
    finally:
        if home.broker.stop():
            log.info("Stopped Kafka")


def _run(home: Home, kafka: bool, open_alerts: bool, on_epoch: OnEpoch) -> Report:
    began_s, fallbacks = time.monotonic(), []

    def fall_back(why: UnavailableError, instead: str) -> None:
        fallbacks.append(f"{why} {instead}")
        log.warning("%s", fallbacks[-1])

    try:
        recording = open_source("bitcoin-otc")
    except UnavailableError as error:
        fall_back(error, _SIMULATED)
        recording = open_source("simulated")
    plan = PLANS[recording.name]
    config = home.config_for(recording, plan.settings)
    try:
        if kafka:
            log.info("Starting Kafka")
            home.broker.start()
    except UnavailableError as error:
        fall_back(error, "The demo runs the same engine in process instead.")
        kafka = False

    log.info("Training a first DEFT-T on %s, split %s", recording.name, config.train.split)
    past, registry = RecordedPast(recording, config.spec), Registry(home, config)
    trained = train(past, config, registry, on_epoch)
    registry.promote(trained.model.version)
    log.info("Registered model version %s, and made it the champion", trained.model.version)

    if open_alerts:
        known = pc.field("known_at") < config.spec.start(past.span[plan.open_from])
        recording = replace(recording, labels=recording.labels.filter(known))
    stream = _through_kafka if kafka else _in_process
    scores, rejected, job = stream(home, config, recording, plan)
    truth, judged_from = Truth(config.task, past.labels()), past.span[plan.judged_from]
    unseen, top_alerts = judge([each for each in scores if each.window >= judged_from], truth)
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
        seconds=round(time.monotonic() - began_s, 1),
    )


def _through_kafka(
    home: Home, config: Config, recording: Recording, plan: Plan
) -> tuple[list[Score], int, JobRecord]:
    log.info("Replaying %s edges and their labels", f"{len(recording.edges):,}")
    with following(home, config) as lineup:
        totals, job = asyncio.run(stream_live(home, config, recording, plan, lineup))
    log.info("Reading %s back", config.topic_names.scores)
    bootstrap = home.cluster(config).bootstrap
    with ScoreConsumer(bootstrap, stream=config.stream.name, follow=False) as consumer:
        return list(consumer), totals.rejected, job


def _in_process(
    home: Home, config: Config, recording: Recording, plan: Plan
) -> tuple[list[Score], int, JobRecord]:
    log.info("Scoring %s edges in process", f"{len(recording.edges):,}")
    registry, retrain_at = Registry(home, config), recording.span(config.spec)[plan.retrain_at]
    trainer, scores, rejected, asked = Trainer(home, config, registry), [], 0, False
    for work in rehearse(recording, home, config, registry, trainer):
        scores += [msgspec.json.decode(r, type=Score) for r in config.encoder.scores(work.scores)]
        rejected += len(work.rejected)
        if not asked and any(each.window + 1 >= retrain_at for each in work.summaries):
            asked = True
            trainer.ask([Trigger("request", "The demo.")], {})
    return scores, rejected, Logbook(Store(home.archive_uri(config))).jobs()[0]
