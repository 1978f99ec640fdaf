"""The demo on Kafka: a replay, the worker, and a retraining job in a process of its own."""

import asyncio
import logging
import os
import sys
from collections.abc import Callable
from contextlib import suppress

import msgspec

from ....streams.datasets.source import Source
from ....streams.errors import StorageError
from ....streams.kafka.replay import Replay
from ...archive.archive import Archive
from ...archive.commit import Commit
from ...archive.metadata_store import JobRecord
from ...config.config import Config
from ...config.home import Home
from ...config.reading import as_environment
from ...runtime.brokers import cluster_for
from ...runtime.codecs import encoder_for
from ...scoring.active_models import ActiveModels
from ...worker.run import run_worker
from ...worker.totals import Totals
from .plan import Plan

log = logging.getLogger(__name__)

_WINDOW_EVERY_S = 4  # while the job runs


async def stream_live(
    home: Home, config: Config, source: Source, plan: Plan, active_models: ActiveModels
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


async def _retrain(home: Home, plan: Plan, training_started: asyncio.Event) -> JobRecord:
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
