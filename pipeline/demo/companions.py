"""Keeps the demo's stream running behind its console, so that every button works."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from ..config.reading import as_environment
from ..home import Home
from .plan import Plan

_PATIENCE_S = 20


@contextmanager
def running(home: Home, plan: Plan) -> Iterator[None]:
    """Kafka, a worker and a trainer."""
    with ExitStack() as stack:
        stack.callback(home.broker.stop)
        home.broker.start()
        for command in ("worker", "trainer"):
            process = subprocess.Popen(
                [sys.executable, "-m", "deftstream.pipeline.cli", command, "--home", home.folder],
                env=os.environ | as_environment(plan.settings),
                stdout=subprocess.DEVNULL,
                start_new_session=True,  # Ctrl-C is for us, who stop them before their broker
            )
            stack.callback(_stop, process)
        yield


def _stop(process: subprocess.Popen[bytes]) -> None:
    process.terminate()
    try:
        process.wait(_PATIENCE_S)
    except subprocess.TimeoutExpired:
        pass
    finally:
        process.kill()
        process.wait()
