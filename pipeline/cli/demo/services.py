"""Keeps the demo's stream running behind its console, so that every button works."""

import logging
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from ...archive.metadata_store import MetadataStore
from ...archive.store import Store
from ...config.config import Config
from ...config.home import Home
from ...config.reading import as_environment
from ...retraining.heartbeat import Heartbeat
from ...runtime.brokers import cluster_for, local_broker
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
        deadline_s = time.monotonic() + _START_WITHIN_S
        while time.monotonic() < deadline_s and all(each.poll() is None for each in processes):
            if _are_running(home, config):
                break
            time.sleep(0.5)
        yield


def _are_running(home: Home, config: Config) -> bool:
    has_trainer = Heartbeat.is_trainer_alive(MetadataStore(Store(home.archive_uri(config))))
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
