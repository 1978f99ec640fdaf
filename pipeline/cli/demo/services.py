"""Keeps the demo's stream running behind its console, so that every button works."""

import logging
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from ....streams.waiting import wait_until
from ...archive.store import Store
from ...config.config import Config
from ...config.home import Home
from ...config.reading import as_environment
from ...runtime.brokers import cluster_for, local_broker
from ...runtime.heartbeats import TRAINERS
from .plan import Plan

log = logging.getLogger(__name__)

_START_WITHIN_S = 120
_STOP_WITHIN_S = 20


@contextmanager
def running(home: Home, plan: Plan) -> Iterator[None]:
    """Run Kafka, a worker and a trainer. Wait for them, so the console shows them running."""
    with ExitStack() as stack:
        stack.callback(local_broker(home).stop)
        log.info("Starting Kafka, a worker and a trainer, for the console")
        local_broker(home).start()
        processes = []
        for command in ("worker", "trainer"):
            process = subprocess.Popen(
                [sys.executable, "-m", "deftstream.pipeline.cli", command, "--home", home.folder],
                env=os.environ | as_environment(plan.settings),
                stdout=subprocess.DEVNULL,
                start_new_session=True,  # Ctrl-C must not reach them: we stop them in order
            )
            stack.callback(_stop, process)
            processes.append(process)
        config = home.config(plan.settings)
        wait_until(
            lambda: (
                any(each.poll() is not None for each in processes) or _are_running(home, config)
            ),
            0.5,
            _START_WITHIN_S,
        )
        yield


def _are_running(home: Home, config: Config) -> bool:
    has_trainer = bool(TRAINERS.running(Store(home.archive_uri(config))))
    return has_trainer and cluster_for(home, config).group(config.stream.name).members > 0


def _stop(process: subprocess.Popen[bytes]) -> None:
    process.terminate()
    try:
        process.wait(_STOP_WITHIN_S)
    except subprocess.TimeoutExpired:
        pass
    finally:
        process.kill()
        process.wait()
