"""The delay of a decision over HTTP, beside that of MLflow's server on the same trees."""

import logging
import os
import select
import socket
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass
from itertools import islice
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
from httptools import HttpResponseParser

from ...streams.datasets import Recording, Simulation
from ...streams.errors import BrokerError
from ..archive import Archive
from ..config import Config, Settings, merge, to_config
from ..engine import Model
from ..maintenance import Backfill
from ..query import query
from ..sources import encoder_for
from .harness import Harness, fit

log = logging.getLogger(__name__)

# Sends HTTP requests on a schedule, and times each from when it was due. A client that waits for
# each answer before its next request sends fewer when the server stalls, and so hides the stall.
# Here a late request counts its wait too.

_MOST_CONNECTIONS = 200
_SILENT_S = 30


@dataclass(frozen=True, slots=True)
class Delays:
    """The delays of requests that were sent at a steady rate. `failed` had no status 200."""

    per_s: float
    requests: int
    failed: int
    p50_ms: float
    p99_ms: float
    max_ms: float


class _Connection:
    """A kept-alive connection, with one request under way at most."""

    def __init__(self, connected: socket.socket) -> None:
        connected.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.socket, self.due_s, self.answered = connected, 0.0, False
        self.parser = HttpResponseParser(self)  # type: ignore[arg-type]

    def fileno(self) -> int:
        return self.socket.fileno()

    def on_message_complete(self) -> None:
        self.answered = True


def post_on_schedule(port: int, path: str, bodies: Sequence[bytes], per_s: float) -> Delays:
    """POST each JSON body to a server on loopback, `per_s` of them a second."""
    head = f"POST {path} HTTP/1.1\r\nHost: 127.0.0.1:{port}\r\nContent-Type: application/json\r\n"
    idle: list[_Connection] = []
    busy: list[_Connection] = []
    delays_s, failed, sent, began_s = [], 0, 0, time.perf_counter()
    with ExitStack() as stack:
        while len(delays_s) < len(bodies):
            due_s = began_s + sent / per_s
            can_send = sent < len(bodies) and len(busy) < _MOST_CONNECTIONS
            if can_send and time.perf_counter() >= due_s:
                if not idle:
                    idle.append(
                        _Connection(
                            stack.enter_context(socket.create_connection(("127.0.0.1", port)))
                        )
                    )
                busy.append(connection := idle.pop())
                connection.due_s, connection.answered, body = due_s, False, bodies[sent]
                connection.socket.sendall(
                    b"%sContent-Length: %d\r\n\r\n%s" % (head.encode(), len(body), body)
                )
                sent += 1
                continue
            wait_s = max(due_s - time.perf_counter(), 0) if can_send else _SILENT_S
            if not (readable := select.select(busy, [], [], wait_s)[0]) and not can_send:
                raise BrokerError(f"The benchmark's server has not answered for {_SILENT_S} s.")
            for connection in readable:
                if not (data := connection.socket.recv(1 << 16)):
                    raise BrokerError("The benchmark's server closed a connection.")
                connection.parser.feed_data(data)
                if connection.answered:
                    delays_s.append(time.perf_counter() - connection.due_s)
                    failed += connection.parser.get_status_code() != 200
                    busy.remove(connection)
                    idle.append(connection)
    p50, p99, most = (1_000 * np.quantile(delays_s, [0.5, 0.99, 1])).tolist()
    return Delays(per_s, len(bodies), failed, p50, p99, most)


_RATE, _QUIET_RATE = 500, 50  # a second. MLflow's server keeps up with the second.
_SECONDS, _STEP_SECONDS = 70, 5  # the first takes in a minute's file of the table `decisions`
_STEP, _MOST_RATE, _SLOW_MS, _QUICK_MS = 250, 6_000, 50, 10
_TREES = 400
_SETTINGS: Settings = {
    "aggregates": [
        {"name": "paid_1h", "by": "src", "how": "count", "over": "1h"},
        {"name": "spent_1d", "by": "src", "how": "sum", "of": "amount", "over": "1d"},
        {"name": "largest_7d", "by": "src", "how": "max", "of": "amount", "over": "7d"},
        {"name": "payers_1d", "by": "dst", "how": "distinct", "of": "src", "over": "1d"},
    ],
    "train": {"scorer": "trees", "split": "10/5", "threshold": "budget", "alert_budget": 0.05},
    "trees": {"rounds": 5},  # the window's model has no part in a decision
    "arrival": {"rounds": _TREES, "patience": _TREES, "learning_rate": 0.01},
}
_CONDITIONS = (
    "paid_1h > {n} + 3 AND amount < 2",
    "spent_1d > 20000 * {n} OR largest_7d / amount > 10000 * {n}",
    "src IN stolen AND amount > 10 * {n}",
    "payers_1d BETWEEN 1000 * {n} AND 2000 * {n} AND dst NOT IN stolen AND hour(time) < 6",
    "score * amount > 500 * {n}",
)


@dataclass(frozen=True, slots=True)
class Serving:
    """What `serve` takes for a decision, with its features, rules, model and reasons.

    Attributes:
        flagged: The share of decisions that were not "allow", and so had reasons written.
        highest_per_s: The highest rate tried at which none failed, and p99 was under 50 ms.
        quick_per_s: The same for 10 ms.
        quiet: The delays at a rate that MLflow's server can take too.
        mlflow: That server's, with the same trees and ready-made features.
    """

    accounts: int
    rules: int
    trees: int
    flagged: float
    delays: Delays
    highest_per_s: int
    quick_per_s: int
    quiet: Delays
    mlflow: Delays


def measure_serving(harness: Harness) -> Serving:
    """Start `serve` on a backfilled archive, as an operator would, and load it."""
    workload = harness.workload
    accounts, per_window = workload.scaled(1_000_000), workload.scaled(100_000, 20_000)
    settings, config = harness.new_stream(_SETTINGS)
    model = _model(harness)
    home = harness.home_with(settings, config, model)
    home.rules_file(config).write_text(_rules(count := 20))
    payments = workload.payments(6, per_window)
    archive = Archive(home.archive_uri(config), config.axis)
    past = pa.concat_tables([workload.account_history(accounts), payments[: 2 * per_window]])
    for _ in Backfill(archive, config, model).run(Recording("payments", past), close_all=True):
        pass
    bodies = _bodies(payments[2 * per_window :], config)

    os.sync()  # or the server's first flushes would wait for all that was written above
    with harness.server_in(home) as (server, port):

        def load(per_s: int, seconds: float) -> Delays:
            some = list(islice(bodies, workload.scaled(int(per_s * seconds), 50)))
            log.info("%s", delays := post_on_schedule(port, "/v1/decisions", some, per_s))
            return delays

        load(_RATE, 2)
        quiet, delays, highest, quick = load(_QUIET_RATE, 10), load(_RATE, _SECONDS), 0, 0
        for rate in range(_STEP, workload.scaled(_MOST_RATE, _RATE) + 1, _STEP):
            tried = delays if rate == _RATE else load(rate, _STEP_SECONDS)
            if tried.failed or tried.p99_ms >= _SLOW_MS:
                break
            highest, quick = rate, rate if tried.p99_ms < _QUICK_MS else quick
        server.process.terminate()
        server.process.wait()
    home.rules_file(config).unlink()
    decided = query(archive, "SELECT inputs FROM decisions LIMIT 500")["inputs"].to_pylist()
    flagged = query(archive, "SELECT avg((action != 'allow')::INT) FROM decisions")[0][0].as_py()

    scorer: Any = model.require_arrival().detector.scorer
    rows = [
        msgspec.json.encode({"inputs": [row]})
        for row in np.nan_to_num(np.array(decided, float)).tolist()
    ]
    with _mlflow_server(harness, scorer.trees.booster) as (_, port):
        post_on_schedule(port, "/invocations", rows[:20], _QUIET_RATE)
        theirs = post_on_schedule(port, "/invocations", rows[: quiet.requests], _QUIET_RATE)
    trees = scorer.trees.booster.num_boosted_rounds()
    return Serving(accounts, count, trees, flagged, delays, highest, quick, quiet, theirs)


def _model(harness: Harness) -> Model:
    workload = harness.workload
    recording = Simulation(seed=1, days=16, edges_per_day=workload.scaled(5_000, 500)).record()
    return fit(recording, to_config(merge(workload.settings, _SETTINGS), "The benchmark"))


def _rules(count: int) -> str:
    stolen = [f"acct-{n}" for n in range(7, 1_000_000, 100)]
    lines = ["[lists]", f"stolen = {msgspec.json.encode(stolen).decode()}"]
    for n in range(count):
        when = _CONDITIONS[n % len(_CONDITIONS)].format(n=n + 1)
        action = "block" if n % 2 else "review"
        lines += ["[[rules]]", f'name = "rule-{n}"', f'when = "{when}"', f'action = "{action}"']
    return "\n".join(lines)


def _bodies(payments: pa.Table, config: Config) -> Iterator[bytes]:
    for first in range(0, len(payments), 10_000):
        yield from encoder_for(config).inputs("edges", payments.slice(first, 10_000))


def _mlflow_server(harness: Harness, booster: Any) -> AbstractContextManager[tuple[Any, int]]:
    """Run `mlflow models serve` on some trees."""
    import mlflow.xgboost

    folder = str(harness.folder / "served-by-mlflow")
    mlflow.xgboost.save_model(booster, folder, pip_requirements=[])  # type: ignore[attr-defined]
    command = ["-m", "mlflow", "models", "serve", "--model-uri", folder, "--host", "127.0.0.1"]
    return harness.http_server("MLflow's server", [*command, "--env-manager", "local"], "/ping")
