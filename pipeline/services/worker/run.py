"""Runs the worker in this process until it is told to stop."""

import asyncio
import gc
import logging
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import astuple, replace

import torch

from ....streams.errors import BrokerError, Interrupted
from ....streams.ingest.schema_registry import Output
from ....streams.kafka import Cluster, Membership, app, declare_sharding, durability_warnings
from ...archive import SHARDS, Archive
from ...config import Config
from ...engine import ActiveModels
from ...labels import horizon_warning
from ...maintenance import require_whole
from ...sources import avro_outputs_for
from ..operations import Metrics
from .process import Heartbeats, Totals, WorkerContext
from .processor import ShardProcessor
from .resume_point import StartPosition

log = logging.getLogger(__name__)


@contextmanager
def tuned_interpreter() -> Iterator[None]:
    """Tune garbage collection and threading for a process that only runs a worker."""
    thresholds = gc.get_threshold()
    interval_s = sys.getswitchinterval()
    threads = torch.get_num_threads()
    # A fetch can make objects by the 100,000, none in a cycle. By default the garbage collector
    # would look through them many times, and now and then through all of torch and MLflow.
    # It then runs so seldom that no window's data may be in a cycle, which a test checks.
    gc.freeze()
    gc.set_threshold(500_000)
    # Scoring gives up the GIL for each of its many kernels. While another thread is busy with
    # Kafka's records, it would wait 5 ms each time to get it back.
    sys.setswitchinterval(0.0002)
    # Fetching and committing go on beside scoring, and need a core between them. Of only two
    # cores they leave enough of the second idle for scoring to use it too.
    torch.set_num_threads(min(threads, max(_cores() - 1, 2)))
    try:
        yield
    finally:
        torch.set_num_threads(threads)
        sys.setswitchinterval(interval_s)
        gc.set_threshold(*thresholds)
        gc.unfreeze()


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


_LOOK_FOR_TOPIC_EVERY_S = 30


async def run_worker(
    config: Config,
    cluster: Cluster,
    archive_uri: str,
    active_models: ActiveModels,
    stop: asyncio.Event,
    *,
    until_idle: bool = False,
    start: StartPosition | None = None,
    from_backup: bool = False,
    metrics: Metrics | None = None,
) -> Totals:
    """Score until `stop` is set, and return what was committed.

    Args:
        active_models: The models to serve, as `watch_registry` yields them.
        until_idle: Also stop once all input has been read and committed.
        start: Where to start reading if there is no committed offset.
        from_backup: Whether the archive has been restored from a backup, and so may be behind.
    """
    # Read the archive first: a standby that cannot read it must not report itself ready.
    (archive := Archive(archive_uri, config.axis)).shards()
    if from_backup:
        require_whole(archive)
    if warning := horizon_warning(config):
        log.warning("%s", warning)

    topics = config.topic_names
    cluster.create_topics(topics, config.kafka.partitions, spare=config.spared_topics)
    declare_sharding(cluster, topics.checkpoints, sharded=config.sharded)
    cluster.partitions(*config.input_topics)  # a missing topic is an error, not a silence
    for warning in durability_warnings(cluster, config.own_topics, topics.checkpoints):
        log.warning("%s", warning)
    optional: list[Output] = ["cases"]
    if config.suspect_limits:
        optional.extend(("revisions", "account_scores"))
    context = WorkerContext(
        config,
        cluster,
        archive_uri,
        active_models,
        Totals(),
        metrics or Metrics(),
        avro_outputs_for(config),
        Heartbeats(),
        lacking=tuple(
            name
            for name in optional
            if not _make_topic(
                cluster,
                config,
                getattr(topics, name),
                f"{name.replace('_', ' ').capitalize()} are only archived",
            )
        ),
        has_decided_topic=_make_topic(
            cluster, config, topics.decided, "Payments that only `serve` gets wait, unscored"
        ),
        from_backup=from_backup,
    )
    with SHARDS.beating(archive.store, context.heartbeats.sample):
        if not (context.has_decided_topic or until_idle):
            await _work_until_topic_appears(context, start, stop)
            context, start = replace(context, has_decided_topic=True), None
            if stop.is_set():
                return context.totals
        await _work(context, start, stop, until_idle=until_idle)
    return context.totals


async def _work(
    context: WorkerContext, start: StartPosition | None, stop: asyncio.Event, *, until_idle: bool
) -> None:
    config, cluster = context.config, context.cluster
    processor = ShardProcessor(context, start, stop, until_idle=until_idle)
    group = config.stream.name
    sharded = config.topic_names.edges if config.sharded else None
    log.info("Joining the group %s at %s", group, cluster.bootstrap)
    try:
        membership = Membership(cluster, group, context.input_topics, sharded, config.session_s)
        await app.run(membership, processor, stop)
    finally:
        await processor.close()


async def _work_until_topic_appears(
    context: WorkerContext, start: StartPosition | None, stop: asyncio.Event
) -> None:
    """Work without the topic `decided`, until it can be read or `stop` is set."""
    topic, pause = context.config.topic_names.decided, asyncio.Event()

    async def watch() -> None:
        while not stop.is_set():
            with suppress(TimeoutError):
                await asyncio.wait_for(stop.wait(), _LOOK_FOR_TOPIC_EVERY_S)
            with suppress(BrokerError):
                if stop.is_set() or await asyncio.to_thread(context.cluster.partitions, topic):
                    break
        pause.set()

    watching = asyncio.create_task(watch())
    try:
        await _work(context, start, pause, until_idle=False)
    finally:
        watching.cancel()


def _make_topic(cluster: Cluster, config: Config, topic: str, without_it: str) -> bool:
    """Whether a topic exists, or could be made. A cluster that refuses it is no error."""
    topics = config.topic_names
    try:
        cluster.create_topics(topics, config.kafka.partitions, set(astuple(topics)) - {topic})
        cluster.partitions(topic)
    except Interrupted:
        raise
    except BrokerError as error:
        log.warning("%s, for want of the topic %s. %s", without_it, topic, error)
        return False
    return True


def stop_on_signals() -> asyncio.Event:
    """An event that Ctrl-C and SIGTERM set. A second signal has its usual effect."""
    stop = asyncio.Event()
    loop = asyncio.get_running_loop()

    def ask_to_stop(number: signal.Signals) -> None:
        log.info("Committing, then stopping")
        loop.remove_signal_handler(number)
        stop.set()

    for number in (signal.SIGINT, signal.SIGTERM):
        with suppress(NotImplementedError):  # on Windows
            loop.add_signal_handler(number, ask_to_stop, number)
    return stop
