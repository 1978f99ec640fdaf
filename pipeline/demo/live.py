"""The demo on Kafka: a replay, the worker, and a retraining job in a process of its own."""

import asyncio
import json
import logging
import os
import sys
from collections.abc import Callable
from contextlib import suppress

import msgspec

from ...streams.errors import StorageError
from ...streams.kafka.replay import Replay
from ...streams.sources.source import Source
from ..archive.archive import Archive
from ..archive.commit import Commit
from ..archive.logbook import JobRecord
from ..config.config import Config
from ..home import Home
from ..serving import Lineup
from ..worker.run import run_worker
from ..worker.totals import Totals
from .plan import Plan

log = logging.getLogger(__name__)

_WINDOW_EVERY_S = 8  # while the job runs


async def stream_live(
    home: Home, config: Config, source: Source, plan: Plan, lineup: Lineup
) -> tuple[Totals, JobRecord]:
    cluster, span, stop = home.cluster(config), source.span(config.spec), asyncio.Event()
    cluster.create_topics(config.topic_names, config.kafka.partitions)
    archive = Archive(home.archive_uri(config), config.axis)

    async def replay(windows: range) -> None:
        if windows:
            await Replay(source, config.spec, config.encoder, windows).run(
                cluster, config.topic_names
            )
            await committed(lambda last: last.progress.first_open >= windows.stop)

    async def committed(condition: Callable[[Commit], bool]) -> None:
        while not ((last := archive.last()) and condition(last)):
            if worker.done():
                worker.result()
            await asyncio.sleep(0.1)

    worker = asyncio.create_task(
        run_worker(config, cluster, home.archive_uri(config), lineup, stop)
    )
    try:
        await replay(span[: plan.retrain_at])
        log.info("Retraining from the archive, while the stream goes on")
        job, at = asyncio.create_task(_retrain(home, plan)), plan.retrain_at
        while at < plan.judged_from and not (await asyncio.wait([job], timeout=_WINDOW_EVERY_S))[0]:
            await replay(span[at : (at := at + 1)])
        log.info("%s", record := await job)
        if record.outcome == "promoted":
            await committed(
                lambda last: bool(last.scoring and last.scoring.model == record.version)
            )
        await replay(span[at:])
    finally:
        stop.set()
        totals = await worker
    return totals, record


async def _retrain(home: Home, plan: Plan) -> JobRecord:
    settings = {
        f"DEFTSTREAM_{section}__{key}".upper(): value
        if isinstance(value, str)
        else json.dumps(value)
        for section, keys in plan.settings.items()
        for key, value in keys.items()
    }
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", "deftstream.pipeline.cli", "retrain", "--here", "--json"),
        *("--reason", "The demo.", "--home", home.folder),
        env=os.environ | settings,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.PIPE,
    )
    try:
        out, errors = await process.communicate()
    finally:
        with suppress(ProcessLookupError):
            process.kill()
        await process.wait()
    if not out:
        raise StorageError(f"The retraining job died: {errors.decode(errors='replace')[-500:]}")
    return msgspec.json.decode(out, type=JobRecord)
