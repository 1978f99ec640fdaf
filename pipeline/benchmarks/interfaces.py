"""What each command, page and Python function costs, on a small file, a usual one and a large one.

The commands that run until they are stopped have benchmarks of their own.
"""

import logging
import re
import resource
import shlex
import shutil
import time
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyarrow import csv

from ...streams.datasets import Simulation
from ...streams.errors import BrokerError
from ..archive import Archive
from ..config import Config, Home, Settings, merge, to_config
from ..lifecycle.registry import Registry
from ..maintenance import Backfill
from ..query import query
from ..services.console import create_app, open_context
from ..sources import open_file_source
from .harness import CLI, Harness

log = logging.getLogger(__name__)

_DAYS, _ROWS = 20, (2_000, 20_000, 200_000)
# Training is cut short, so that a figure does not follow from when it happens to stop.
_SETTINGS: Settings = {
    "train": {"split": "10/5", "epochs": 3},
    "trees": {"rounds": 50},
    "arrival": {"rounds": 50},
}
_RULES = '[[rules]]\nname = "large"\nwhen = "amount > 5000"\naction = "review"\n'
# Each list is run in its order. The second has an archive with alerts.
_ON_THE_FILE = (
    "train --help",
    "sample {file}",
    "train {file} --promote",
    "evaluate {file} --baselines none",
    "score {file} --out {folder}/scores.parquet",
    "score --at arrival {file} --out {folder}/scores.csv",
    "rules check",
    "rules test {file}",
    "models list",
    "models threshold 1 --review budget",
    "models promote 1",
    "replay {file}",
    "backfill {file}",
)
_ON_THE_ARCHIVE = (
    "status",
    "query 'SELECT count(*) FROM scores'",
    "quality",
    "explain {alert}",
    "verify",
    "migrate",
    "backup {folder}/backup",
    "rebuild --from={folder} --window 2d --home {folder}/rebuilt",
    "forget {account} --yes",
)
_IN_PYTHON = {
    "init": "ds.init(frame, home=f'{home}/guessed', window='1d', label_delay='1d')",
    "train": "ds.train(frame, home=home)",
    "score": "ds.score(frame, home=home)",
    "evaluate": "ds.evaluate(frame, home=home, baselines=[])",
    "MLflow's model": """import mlflow
mlflow.set_tracking_uri(f'sqlite:///{home}/mlflow/mlflow.db')
mlflow.pyfunc.load_model(f'models:/{stream}@champion').predict(frame)""",
}
_PRELUDE = """import os, sys, pandas, deftstream.pipeline as ds
os.environ['MLFLOW_DISABLE_TELEMETRY'] = 'true'
file, home, stream = sys.argv[1:]
frame = pandas.read_csv(file)
"""
_NO_PAGES = ("/static", "/sign-in", "/healthz", "/rules/proposal")


@dataclass(frozen=True, slots=True)
class Cost:
    """The CPU seconds of one run, and the peak of its process, with its imports."""

    cpu_s: float
    peak_gb: float


@dataclass(frozen=True, slots=True)
class Interfaces:
    """The costs on a file of so many `rows`. Pages share this process, and so have no peak."""

    rows: int
    commands: dict[str, Cost]
    python: dict[str, Cost]
    pages_cpu_s: dict[str, float]


def measure_interfaces(harness: Harness) -> list[Interfaces]:
    sizes = {harness.workload.scaled(rows, _ROWS[0]) for rows in _ROWS}
    return [_measure(harness, rows) for rows in sorted(sizes)]


def _measure(harness: Harness, rows: int) -> Interfaces:
    home = Home(harness.folder.resolve() / f"interfaces-{rows}")
    file, commands = _payments(home.folder.with_suffix(".csv"), rows), {}
    words: dict[str, Any] = {"file": file, "folder": home.folder}

    def run(command: str) -> None:
        name = " ".join(takewhile(re.compile("[a-z-]+").fullmatch, command.split()))
        arguments = [each.format(**words) for each in shlex.split(command)]
        arguments += [] if "--home" in arguments else ["--home", str(home.folder)]
        commands[name] = _cost(harness, name, [*CLI, *arguments])

    run("init {file} --window 1d --label-delay 1d")
    own, _ = harness.new_stream()
    places = {name: own[name] for name in ("stream", "kafka", "runtime")}
    home.write_config(merge(home.saved()[0], _SETTINGS, places), replace=True)
    config = to_config(home.saved()[0], "The benchmark")  # without the user's environment
    home.rules_file(config).write_text(_RULES)
    for command in _ON_THE_FILE:
        run(command)

    shutil.rmtree(home.archive_uri(config))
    archive = Archive(home.archive_uri(config), config.axis)
    streaming = Backfill(archive, config, Registry(home, config).champion(), alerts=True)
    deque(streaming.run(open_file_source(file, config), close_all=True), maxlen=0)
    sql = "SELECT id AS alert, src AS account FROM alerts ORDER BY time DESC LIMIT 1"
    words |= query(archive, sql).to_pylist()[0]
    pages = dict(_pages(home, config, words["alert"], words["account"]))
    given = [str(file), str(home.folder), config.stream.name]
    python = {
        name: _cost(harness, name, ["-c", _PRELUDE + code, *given])
        for name, code in _IN_PYTHON.items()
    }
    for command in _ON_THE_ARCHIVE:
        run(command)
    return Interfaces(rows, commands, python, pages)


def _payments(path: Path, rows: int) -> Path:
    """Write a user's file, with a label in each row."""
    recording = Simulation(seed=2, days=_DAYS, edges_per_day=rows // _DAYS).record()
    edges = recording.edges
    table = edges.select(["id", "src", "dst", "amount"])
    table = table.append_column("time", edges["time"].cast(pa.timestamp("us", "UTC")))
    csv.write_csv(table.append_column("is_fraud", recording.labels["label"]), str(path))
    return path


def _cost(harness: Harness, name: str, arguments: list[str]) -> Cost:
    def children_s() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    before_s = children_s()
    with harness.run_python(name, arguments) as run:
        # `status` exits with 1, since no worker is running.
        run.wait_for(lambda: run.process.poll() in (0, int(name == "status")))
    log.info("%s: %s", name, cost := Cost(children_s() - before_s, run.peak_bytes / 1e9))
    return cost


def _pages(home: Home, config: Config, alert: str, account: str) -> Iterator[tuple[str, float]]:
    """The console's start, and then the first view of each of its pages and their parts."""
    began_s = time.process_time()
    with open_context(home, config) as context:
        app = create_app(context)
        yield "start", time.process_time() - began_s
        client = app.test_client()
        client.get("/healthz", query_string={"token": app.config["ADDRESS_TOKEN"]})
        with context.index.transaction() as cursor:
            case = cursor.row("FROM cases ORDER BY alerts DESC LIMIT 1")["case_id"]
        about = {"alert": {"id": alert}, "case": {"id": case}}
        about["search"] = {"q": account, "only": "account"}
        for rule in app.url_map.iter_rules():
            if "GET" in (rule.methods or ()) and not rule.rule.startswith(_NO_PAGES):
                began_s = time.process_time()
                response = client.get(rule.rule, query_string=about.get(rule.rule.split("/")[1]))
                if response.status_code >= 400:
                    raise BrokerError(f"The console answered {response.status} for {rule.rule}.")
                yield rule.rule, time.process_time() - began_s
