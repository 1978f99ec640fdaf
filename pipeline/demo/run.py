"""The demo's steps, with their fallbacks."""

import asyncio
import logging
import time
from dataclasses import asdict

import msgspec

from ...models.fit import OnEpoch
from ...streams.errors import UnavailableError
from ...streams.kafka.clients import ScoreConsumer
from ...streams.kafka.replay import Replay
from ...streams.records import Score
from ...streams.sources.catalog import open_source
from ...streams.sources.recording import Recording
from ...streams.topics import Topics
from ..archive.archive import Archive
from ..backfill import Backfill
from ..config.config import Config
from ..config.sections import Kafka, Storage
from ..home import Home
from ..model import Model
from ..past import RecordedPast
from ..registry import Registry
from ..training.train import train
from ..training.truth import Truth
from ..worker.run import run_worker
from .report import Report, judge

log = logging.getLogger(__name__)

# Whatever the environment says, a demo must not reach anybody's real cluster or registry.
_LOCAL = {"kafka": asdict(Kafka()), "topics": asdict(Topics()), "storage": asdict(Storage())}
_SIMULATED = (
    "The demo runs on simulated data instead. Its launderers change their ways halfway, "
    "so expect a model trained before that to score badly."
)


def run_demo(home: Home, *, kafka: bool, on_epoch: OnEpoch) -> Report:
    """Run in an empty home, and leave no broker running."""
    try:
        return _run(home, kafka, on_epoch)
    finally:
        if home.broker.stop():
            log.info("Stopped Kafka")


def _run(home: Home, kafka: bool, on_epoch: OnEpoch) -> Report:
    began_s, fallbacks = time.monotonic(), []

    def fall_back(why: UnavailableError, instead: str) -> None:
        fallbacks.append(f"{why} {instead}")
        log.warning("%s", fallbacks[-1])

    try:
        recording = open_source("bitcoin-otc")
    except UnavailableError as error:
        fall_back(error, _SIMULATED)
        recording = open_source("simulated")
    config = home.config_for(recording, _LOCAL)
    try:
        if kafka:
            log.info("Starting Kafka")
            home.broker.start()
    except UnavailableError as error:
        fall_back(error, "The demo runs the same engine in process instead.")
        kafka = False

    log.info("Training DEFT-T on %s, split %s", recording.name, config.train.split)
    past, registry = RecordedPast(recording, config.spec), Registry(home, config)
    trained = train(past, config, registry, on_epoch)
    registry.promote(trained.model.version)
    log.info("Registered model version %s, and made it the champion", trained.model.version)

    stream = _through_kafka if kafka else _in_process
    scores, rejected = stream(home, config, recording, registry.champion())
    unseen, top_alerts = judge(scores, Truth(config.task, past.labels()))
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
        unseen=unseen,
        top_alerts=top_alerts,
        seconds=round(time.monotonic() - began_s, 1),
    )


def _through_kafka(
    home: Home, config: Config, recording: Recording, model: Model
) -> tuple[list[Score], int]:
    cluster, topics = home.cluster(config), config.topic_names
    cluster.create_topics(topics, config.kafka.partitions)
    log.info("Replaying %s edges and their labels", f"{len(recording.edges):,}")
    replay = Replay(recording, config.spec, config.encoder, recording.span(config.spec))
    asyncio.run(replay.run(cluster, topics))
    archive = home.archive_uri(config)
    totals = asyncio.run(
        run_worker(config, cluster, archive, model, asyncio.Event(), until_idle=True)
    )
    log.info("Reading %s back", topics.scores)
    with ScoreConsumer(cluster.bootstrap, stream=config.stream.name, follow=False) as consumer:
        return list(consumer), totals.rejected


def _in_process(
    home: Home, config: Config, recording: Recording, model: Model
) -> tuple[list[Score], int]:
    log.info("Scoring %s edges in process", f"{len(recording.edges):,}")
    backfill = Backfill(Archive(home.archive_uri(config), config.axis), config, model, alerts=True)
    outcomes = [each for work in backfill.run(recording, close_all=True) for each in work.outcomes]
    records = [record for each in outcomes for record in config.encoder.scores(each.scores)]
    scores = [msgspec.json.decode(record, type=Score) for record in records]
    return scores, backfill.loaded.rejected
