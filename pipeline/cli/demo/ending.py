"""The demo's end: `serve` blocks a payment over HTTP, and the stream runs on behind the console."""

import logging
import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from datetime import datetime, timedelta
from http.client import HTTPConnection

import msgspec

from ....streams.errors import StorageError
from ....streams.ingest.serde import encode
from ....streams.records import Answer, Edge, Score
from ....streams.waiting import wait_until
from ...archive import TRAINERS, Store
from ...config import Config, Home, Rule, as_environment
from ...policies import Entry, Person, RuleChanges
from ...services.operations import open_listener
from ...services.serve import prepared_server
from ...sources import cluster_for, local_broker
from .plan import DemoPlan
from .report import Exchange

log = logging.getLogger(__name__)

_REPORTED = 20  # payees on the list

_RULE = Rule(
    "reported-payee", "dst IN reported", "block", reason="The payee has been reported for fraud"
)
_ANALYST, _REVIEWER = Person("demo analyst"), Person("demo reviewer")


def release_rule(home: Home, config: Config, payees: Sequence[str], now: int) -> None:
    """Take a list and a rule through the console's own steps, from a draft to a release."""
    changes = RuleChanges(home, config, lambda: now)
    listing = changes.propose_entries(_ANALYST, "reported", payees, Entry("Paid in a known fraud"))
    changes.approve(_REVIEWER, listing.id, listing.digest)
    draft = changes.draft(_ANALYST, _RULE, "Stop further payments to them")
    changes.start_trial(_ANALYST, draft.id, draft.digest)
    changes.request(_ANALYST, draft.id, draft.digest)
    changes.approve(_REVIEWER, draft.id, draft.digest)


def decide_over_http(home: Home, config: Config, frauds: Sequence[Score]) -> Exchange:
    """List the payees of the latest `frauds` in a rule, and ask about a new payment to the last.

    The frauds are in the order of time.
    """
    payees = list(dict.fromkeys(each.dst or "" for each in reversed(frauds)))[:_REPORTED]
    last = frauds[-1]
    assert isinstance(last.time, datetime)
    log.info("Drafting a rule, which a second person approves")
    release_rule(home, config, payees, config.axis.ticks(last.time) + 1)
    payer = next((each.src for each in reversed(frauds) if each.dst != last.dst), None)
    tomorrow = last.time.replace(microsecond=0) + timedelta(days=1)
    payment = Edge("pay-1", payer or "newcomer", payees[0], tomorrow, amount=250)
    log.info("Starting `serve`, to decide on a new payment")
    with serving(home, config) as (_, post):
        return Exchange(payment, msgspec.json.decode(post(encode(payment)), type=Answer))


@contextmanager
def serving(home: Home, config: Config) -> Iterator[tuple[str, Callable[[bytes], bytes]]]:
    """Run a server in a thread. Yield its address, and a function that asks it for a decision."""
    with open_listener(config.serve) as listener, prepared_server(home, config, listener) as server:
        host, port = listener.socket.getsockname()[:2]
        thread = threading.Thread(target=server.run, args=([listener.socket],), daemon=True)

        def post(body: bytes) -> bytes:
            while thread.is_alive():
                with closing(HTTPConnection(host, port, timeout=60)) as connection:
                    connection.request("POST", "/v1/decisions", body)
                    response = connection.getresponse()
                    text = response.read()
                if response.status == 200:
                    return text
                if b'"starting"' not in text:
                    raise StorageError(f"The demo's server answered {text.decode()}")
                time.sleep(0.2)
            raise StorageError("The demo's server has stopped.")

        thread.start()
        try:
            yield f"http://{host}:{port}/v1/decisions", post
        finally:
            server.should_exit = True
            thread.join()


_START_WITHIN_S = 120
_STOP_WITHIN_S = 20


@contextmanager
def running(home: Home, plan: DemoPlan) -> Iterator[None]:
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
