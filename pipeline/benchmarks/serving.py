"""Decisions over HTTP, beside Feast on Redis and MLflow's server with the same trees."""

import os
import shutil
import zlib
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from ...models.scorers import TreeScorer
from ...streams.datasets import Recording, Simulation
from ..archive import Archive
from ..config import Config, Home, Settings, merge, to_config
from ..engine import Model
from ..maintenance import Backfill
from ..query import query
from ..sources import encoder_for
from .harness import Harness, TimedProcess, fit, free_port
from .load import Capacity, Delays, Load

_PATH = "/v1/decisions"
_RATE, _QUIET_RATE = 500, 50  # a second. MLflow's server keeps up with the second.
_SECONDS = 70  # which take in a minute's file of the table `decisions`
_PAST_WINDOWS, _WINDOWS = 2, 12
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
class Replicas:
    """Two servers of one stream, each with the requests of half of the payers.

    Attributes:
        deciding_us: A server's CPU time for a decision of its own, at the highest rate.
        following_us: The same for one of the other's. It bounds what more replicas can add.
    """

    capacity: Capacity
    deciding_us: float
    following_us: float


@dataclass(frozen=True, slots=True)
class Serving:
    """What `serve` takes for a decision, with its features, rules, model and reasons.

    Attributes:
        flagged: The share of decisions that were not "allow", and so had reasons written.
        highest_per_s, quick_per_s: Its `Capacity`.
        quiet: The delays at a rate that MLflow's server can take too.
        mlflow: That server's, with the same trees and ready-made features.
        one_core: With all its threads on one core, where the system can arrange that.
        feast: That of `feast_peer`, if Feast and Redis are installed.
        feast_delays: Its delays at the rate of `delays`.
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
    one_core: Capacity | None
    replicas: Replicas
    feast: Capacity | None
    feast_delays: Delays | None


def measure_serving(harness: Harness) -> Serving:
    """Start `serve` on a backfilled archive, as an operator would, and load it."""
    workload = harness.workload
    accounts, per_window = workload.scaled(1_000_000), workload.scaled(100_000, 20_000)
    settings, config = harness.new_stream(_SETTINGS)
    model = _model(harness)
    home = harness.home_with(settings, config, model)
    home.rules_file(config).write_text(_rules(count := 20))
    payments, first = workload.payments(_WINDOWS, per_window), _PAST_WINDOWS * per_window
    archive = Archive(home.archive_uri(config), config.axis)
    past = pa.concat_tables([workload.account_history(accounts), payments[:first]])
    for _ in Backfill(archive, config, model).run(Recording("payments", past), close_all=True):
        pass
    bodies = _bodies(payments[first:], config)

    os.sync()  # or the server's first flushes would wait for all that was written above
    with harness.server_in(home) as (server, port):
        load = Load(workload, _PATH, bodies, lambda _: port)
        load.at(_RATE, 2)
        quiet, delays = load.at(_QUIET_RATE, 10), load.at(_RATE, _SECONDS)
        ours, one_core = load.capacity(), _on_one_core(server, load)
        replicas = _with_a_replica(harness, home, server, load)
        server.stop()
    home.rules_file(config).unlink()
    flagged = query(archive, "SELECT avg((action != 'allow')::INT) FROM decisions")[0][0].as_py()
    decided = query(archive, "SELECT inputs FROM decisions LIMIT 500")["inputs"].to_pylist()
    inputs = np.array(decided, np.float32)

    scorer: Any = model.require_arrival().detector.scorer
    rows = (msgspec.json.encode({"inputs": [row]}) for row in np.nan_to_num(inputs).tolist())
    with _mlflow_server(harness, scorer.trees) as (_, port):
        load = Load(workload, "/invocations", cycle(rows), lambda _: port)
        load.at(_QUIET_RATE, 0.5)
        mlflow = load.at(_QUIET_RATE, 10)
    feast = _with_feast(harness, scorer.trees, inputs, payments[first:], config)
    return Serving(
        *(accounts, count, scorer.trees.rounds, flagged, delays),
        *(ours.highest_per_s, ours.quick_per_s, quiet, mlflow, one_core, replicas, *feast),
    )


def _on_one_core(server: TimedProcess, load: Load) -> Capacity | None:
    if not hasattr(os, "sched_setaffinity"):
        return None
    cores = os.sched_getaffinity(0)
    with _confined(server, {min(cores)}, cores):
        return load.capacity()


@contextmanager
def _confined(server: TimedProcess, cores: set[int], afterwards: set[int]) -> Iterator[None]:
    for thread in server.process.threads():
        os.sched_setaffinity(thread.id, cores)
    yield
    for thread in server.process.threads():
        os.sched_setaffinity(thread.id, afterwards)


def _with_a_replica(harness: Harness, home: Home, first: TimedProcess, alone: Load) -> Replicas:
    with harness.server_in(home) as (second, port):

        def by_payer(body: bytes) -> int:
            is_odd = zlib.crc32(msgspec.json.decode(body)["src"].encode()) % 2
            return port if is_odd else alone.route(body)

        both = Load(alone.workload, _PATH, alone.bodies, by_payer)
        both.at(_RATE, 2)
        capacity, before_s = both.capacity(), (first.cpu_s, second.cpu_s)
        sent = alone.at(capacity.highest_per_s or _RATE, 10).requests
        costs_s = first.cpu_s - before_s[0], second.cpu_s - before_s[1]
        second.stop()
    return Replicas(capacity, *(1e6 * each / sent for each in costs_s))


def _with_feast(
    harness: Harness, trees: TreeScorer, inputs: Any, payments: pa.Table, config: Config
) -> tuple[Capacity | None, Delays | None]:
    """Feast needs older libraries than ours, so it runs in the environment that has `feast`."""
    if not ((feast := shutil.which("feast")) and (redis := shutil.which("redis-server"))):
        return None, None
    (folder := harness.folder / "feast").mkdir()
    (folder / "trees.json").write_bytes(trees.saved)
    accounts = np.unique(np.array([payments[end].to_pylist() for end in ("src", "dst")]))
    np.savez(folder / "features.npz", accounts=accounts, inputs=inputs)
    python, store = Path(feast).resolve().with_name("python"), str(free_port())
    peer = [str(Path(__file__).with_name("feast_peer.py")), str(folder), store]
    with (
        harness.run("Redis", [redis, "--bind", "127.0.0.1", "--port", store, "--save", ""]),
        harness.http_server("Feast", peer, "/", python) as (_, port),
    ):
        load = Load(harness.workload, "/", cycle(_bodies(payments, config)), lambda _: port)
        load.at(_RATE, 2)
        return load.capacity(), load.at(_RATE, 20)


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


def _mlflow_server(harness: Harness, trees: TreeScorer) -> AbstractContextManager[tuple[Any, int]]:
    """Run `mlflow models serve` on some trees."""
    import mlflow.xgboost

    folder = str(harness.folder / "served-by-mlflow")
    mlflow.xgboost.save_model(trees.booster, folder, pip_requirements=[])  # type: ignore[attr-defined]
    command = ["-m", "mlflow", "models", "serve", "--model-uri", folder, "--host", "127.0.0.1"]
    return harness.http_server("MLflow's server", [*command, "--env-manager", "local"], "/ping")
