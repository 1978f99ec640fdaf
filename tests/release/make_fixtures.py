"""Runs a release, and writes what it stored and answered to a folder such as `tests/release/v1`.

A folder is made once, at its release, and never again: later code must fit it as it is. To add
one, run this from the repository's root against the released commit, with Kafka's jars fetched:

    release=$(mktemp -d) && mkdir $release/deftstream
    git archive COMMIT streams models pipeline | tar -x -C $release/deftstream
    PYTHONPATH=$release .venv/bin/python -m tests.release.make_fixtures COMMIT tests/release/v2

The tests find the new folder by themselves. This script alone uses internal modules, and
imports them by the names that they had in the last release.

The edge stream begins with a backfill, changes its champion, and has a challenger, a trainer and
verdicts from the console. The node stream is collected before it has a model, and has a retention.
"""

import csv
import gzip
import json
import os
import re
import shutil
import sqlite3
import sys
import tempfile
from contextlib import closing
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from pathlib import Path
from random import Random
from unittest import mock
from urllib.parse import urlencode

import pyarrow as pa
import pyarrow.parquet as pq
from kafka import KafkaAdminClient

from deftstream import pipeline
from deftstream.pipeline.archive import snapshots
from deftstream.pipeline.archive.logbook import Alarm, Logbook
from deftstream.pipeline.archive.store import Store
from deftstream.pipeline.schemas import ARCHIVED, LOGGED
from deftstream.streams.json_schemas import json_schemas
from deftstream.streams.sources.simulated import Simulation
from tests.release import interface, scenarios
from tests.release.stream import HOME_URI, VERSIONS, Stream, browser, file_source

START = datetime(2024, 1, 1, tzinfo=UTC)
PARTITIONS = 2
# In days from START. The release stops within the grace, so that two windows are open.
TRAINED, SWITCHED, REVIEWED, STOPPED, END = 16, 21, 27.5, 28.2, 33
# Only in what the release has already read: later versions may spell new input otherwise.
AWKWARD_CATEGORIES = (7995.0, "7995.0", 7995, True, "true", "N/A", " web ", "WEB", "", None)

CONFIG = """\
version = 1

[stream]
name = "{name}"
task = "{task}"

[window]
length = "1d"
origin = 2024-01-01T00:00:00Z
grace = "6h"
idle_timeout = "500ms"

[kafka]
partitions = 2

[edges]
features = ["distance"]
categories = ["channel"]

[edges.file]
id = "id"
src = "src"
dst = "dst"
time = "time"
amount = "amount"

[nodes]
{nodes}

[labels]
mature_after = "2d"

[labels.file]
kind = "{task}"
id = "id"
label = "label"
known_at = "known_at"

[history]
half_lives = [1, 5]
label_horizon = "8d"
evict_after = "10d"

[model]
hidden = 8
attention_heads = 2
filter_heads = 2
{model}

[trees]
rounds = 12
depth = 3
learning_rate = 0.3
least_weight = 0.1

[train]
threshold = "budget"
alert_budget = 0.08
epochs = 8
learning_rate = 0.01
split = "8/5"

[reasons]
per_alert = 4

[drift]
significance = 0.01
pr_auc_drop = 0.4
quiet = 3

[retrain]
on_alarm = false
windows = 24
promote = "manual"

[gate]
windows = 2
min_illicit = 5
min_licit = 5
confidence = 0.8

[runtime]
device = "cpu"

[metrics]
listen = "off"

[storage]
retention = "{retention}"
"""
BY_TASK = {
    "edge": {"nodes": "features = []", "model": "layers = 1", "retention": ""},
    "node": {
        "nodes": 'features = ["age"]\ncategories = ["tier"]',
        "model": 'layers = 2\naggregator = "gat"',
        "retention": "12d",
    },
}


def stamp(day):
    return (START + timedelta(seconds=round(day * 86_400))).isoformat()


def simulate(task):
    """Each input's records, as (the day on which it is sent, the record), in that order."""
    random = Random(task)
    # Twice as long as is needed, since the launderers change their ways halfway.
    recording = Simulation(seed=1, days=2 * END, edges_per_day=120).record()
    edges, labels, nodes, accounts = [], [], [], {}
    for row, label in zip(recording.edges.to_pylist(), recording.labels.to_pylist(), strict=True):
        day, illicit = (row["time"] / 1e6 - START.timestamp()) / 86_400, label["label"]
        if day >= END:
            break
        if task == "node":  # accounts come and go, or soon none would be left unlabelled
            row |= {end: f"{row[end]}-{int(day // 2)}" for end in ("src", "dst")}
            for account in (row["src"], row["dst"]):
                first, guilty = accounts.get(account, (day, 0))
                accounts[account] = first, max(guilty, illicit)
        else:
            labels.append((day + random.uniform(0.5, 1.9), row["id"], illicit))
        channel = random.choice(["casino"] * (1 + 5 * illicit) + ["web", "shop", "atm"] * 2)
        distance = round(random.expovariate(1 / (10 + 30 * illicit)), 1)
        edge = {name: row[name] for name in ("id", "src", "dst", "amount")}
        features = {"distance": None if random.random() < 0.05 else distance, "channel": channel}
        edges.append((day, edge | {"time": stamp(day), "features": features}))
    for account, (day, guilty) in accounts.items():
        features = {"age": random.randint(1, 900 - 600 * guilty), "tier": random.choice("abc")}
        nodes.append((day, {"id": account, "time": stamp(day), "features": features}))
        labels.append((day // 2 * 2 + random.uniform(2, 2.9), account, guilty))
    for day, id, label in random.sample(labels, len(labels) // 30):  # corrected or withdrawn
        labels.append((day + 1, id, random.choice([1 - label, None])))
    labels = [
        (day, {"kind": task, "id": id, "label": label, "known_at": stamp(day)})
        for day, id, label in sorted(labels, key=lambda each: each[0])
    ]
    return {"edges": edges, "nodes": nodes, "labels": labels}


def respell(records):
    """Gives awkward categories to some of the records that the release will read."""
    random = Random(0)
    for topic, name in (("edges", "channel"), ("nodes", "tier")):
        for day, record in records[topic]:
            if day < STOPPED and random.random() < 0.15:
                record["features"][name] = random.choice(AWKWARD_CATEGORIES)


def messages_between(records, start, stop, *, faults=True):
    """The messages of some days, ending with watermarks that keep the clock from closing more."""

    def message(topic, record, partition=None):
        key = record.get("id", "").encode()
        partition = sum(key) % PARTITIONS if partition is None else partition
        value = json.dumps(record).encode()
        return {"topic": topic, "partition": partition, "key": key or None, "value": value}

    messages = [
        message(topic, record)
        for topic in ("labels", "nodes", "edges")
        for day, record in records[topic]
        if start <= day < stop
    ]
    if faults:
        plain = [(d, e) for d, e in records["edges"] if e["features"]["channel"] == "shop"]
        before = [edge for day, edge in plain if day < start] or [edge for _, edge in plain]
        recent = [edge for day, edge in plain if day < stop]
        odd = [
            *(before[-1], before[-40], recent[-1]),  # repeats, also of what was read earlier
            before[-2] | {"amount": 1.5},  # an id with other content
            *(before[-n] | {"id": f"late-{stop}-{n}"} for n in (3, 30, 31)),
            {"id": f"incomplete-{stop}", "time": stamp(stop)},
        ]
        messages += [message("edges", edge) for edge in odd]
        messages.append(message("edges", {}) | {"value": b"not JSON"})
    mark = {"watermark": stamp(stop), "hold": True}
    return messages + [message("edges", mark, n) for n in range(PARTITIONS)]


def write_files(records, stop, folder):
    """The days before `stop` as two CSV files. Returns them as arguments."""
    tables = {
        "payments.csv.gz": [
            {name: value for name, value in edge.items() if name != "features"} | edge["features"]
            for day, edge in records["edges"]
            if day < stop
        ],
        "labels.csv.gz": [
            {name: label[name] for name in ("id", "label", "known_at")}
            for day, label in records["labels"]
            if day < stop and label["label"] is not None
        ],
    }
    folder.mkdir(parents=True, exist_ok=True)
    for name, rows in tables.items():
        with gzip.open(folder / name, "wt", newline="") as file:
            writer = csv.DictWriter(file, list(rows[0]), lineterminator="\n")
            writer.writeheader()
            writer.writerows(rows)
    return file_source(folder)


def write_json(path, value):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(value, indent=1, ensure_ascii=False) + "\n", encoding="utf-8")


def write_results(path, results):
    """JSON with one record to a line."""
    parts = [
        f'"{name}": [\n' + ",\n".join(map(json.dumps, value)) + "\n]"
        if isinstance(value, list)
        else f'"{name}": {json.dumps(value)}'
        for name, value in results.items()
    ]
    path.write_text("{\n" + ",\n".join(parts) + "\n}\n")


def write_rows(path, rows):
    table = pa.Table.from_pylist(rows)
    pq.write_table(table, path, compression="zstd", compression_level=19, use_dictionary=False)


def review(stream):
    """Gives three verdicts in the console, and asks it for a retraining job."""
    alerts = stream.run("query", 'SELECT id FROM alerts ORDER BY "window" DESC, id LIMIT 3')
    with stream.console() as console:
        client, url = browser(), console["url"].rstrip("/")
        page = client.open(f"{url}/alert?{urlencode(alerts[0])}").read().decode()
        key = re.search(r'name="key" value="(.+?)"', page)[1]
        for alert, verdict in zip(alerts, ("fraud", "not_fraud", "withdraw"), strict=True):
            form = urlencode({"key": key, "verdict": verdict}).encode()
            client.open(f"{url}/alert/verdict?{urlencode(alert)}", form).close()
        form = urlencode({"key": key, "reason": "Asked before the upgrade"}).encode()
        client.open(f"{url}/models/retrain", form).close()


def run_release(stream, task, records, scratch):
    """Takes a new stream to the moment of the upgrade."""

    def work(*days):
        for start, stop in pairwise(days):
            stream.send(messages_between(records, start, stop, faults=start > 0))
            stream.run("worker", "--until-idle")

    if task == "edge":
        source = write_files(records, TRAINED - 0.2, scratch / "export")  # ends within a window
    else:
        source = ()
        work(0, 10, TRAINED)
    for scorer, version in VERSIONS.items():
        assert stream.run("train", *source, "--scorer", scorer)["version"] == version
    first, second = ("1", "3") if task == "edge" else ("3", "1")
    stream.run("models", "promote", first)
    if source:
        stream.run("backfill", *source)
    with mock.patch.object(snapshots, "SNAPSHOT_EVERY_STEPS", 5):
        work(TRAINED, SWITCHED)
    stream.run("models", "promote", second)
    stream.run("models", "shadow", first)
    work(SWITCHED, REVIEWED)
    review(stream)
    with mock.patch("socket.gethostname", return_value="trainer"):
        stream.run("trainer", "--until-idle")
    # So short a stream raises no alarm by itself.
    alarm = Alarm(0, 25, second, "alert_rate", "The alert rate has risen.")
    Logbook(Store(str(stream.home / "archive"))).add_alarm(alarm)
    work(REVIEWED, STOPPED)


def freeze(stream, folder):
    """Writes the stream's home and all that Kafka knows of it."""
    unwanted = shutil.ignore_patterns("*.lock", "mlflow.db*", "plots")
    shutil.copytree(stream.home, folder / "home", ignore=unwanted)
    with closing(sqlite3.connect(stream.home / "mlflow" / "mlflow.db")) as database:
        dump = "\n".join(database.iterdump()).replace(stream.home.as_uri(), HOME_URI)
    dump = dump.replace(str(Path.cwd()), HOME_URI)  # in MLflow's unused default experiment
    (folder / "home" / "mlflow" / "mlflow.sql").write_text(dump + "\n", encoding="utf-8")

    with closing(KafkaAdminClient(bootstrap_servers=stream.bootstrap)) as admin:
        names = sorted(name for name in admin.list_topics() if name.startswith(f"{stream.name}."))
        described = admin.describe_topics(names)
    last = stream.messages("checkpoints")[-1]
    checkpoint = json.loads(last["value"])
    assert checkpoint["snapshot"]["sequence"] < checkpoint["sequence"]
    assert checkpoint["open_rows"]["edges"] and checkpoint["open_rows"]["labels"]
    topics = {
        each["name"]: {
            "num_partitions": len(each["partitions"]),
            "replication_factor": 1,
            "configs": {"cleanup.policy": "compact"} if "checkpoints" in each["name"] else {},
        }
        for each in described
    }
    saved = {
        "stream": stream.name,
        "topics": topics,
        "topic_ids": checkpoint["topic_ids"],
        "offsets": stream.group_offsets(),
        "checkpoints": [last | {"key": last["key"].decode(), "value": last["value"].decode()}],
    }
    write_json(folder / "kafka.json", saved)
    write_rows(folder / "read.parquet", stream.messages("edges", "nodes", "labels", "retrain"))


def record_answers(stream, folder, columns):
    """What the release says of its own archive and registry."""
    subjects = stream.run(
        "query",
        """SELECT id, "window" FROM alerts
        QUALIFY row_number() OVER (PARTITION BY model ORDER BY score DESC, id) = 1 ORDER BY 2""",
    )
    answers = {
        "tables": {name: stream.table_digest(name, each) for name, each in columns.items()},
        "verify": stream.run("verify"),
        "explain": [stream.run("explain", it["id"], "--window", it["window"]) for it in subjects],
        "quality": stream.run("quality"),
        "models": stream.run("models", "list"),
    }
    write_json(folder / "expected" / "archive.json", answers)


def make_stream(task, out, scratch, bootstrap):
    """Writes one task's folder, and returns the parts of the interface that its stream shows."""
    folder, name = out / task, f"release-{out.name}-{task}"
    stream, records = Stream(scratch / "home", name, bootstrap), simulate(task)
    write_files(records, 18, folder)
    respell(records)
    stream.home.mkdir(parents=True)
    config = CONFIG.format(name=name, task=task, **BY_TASK[task])
    (stream.home / "deftstream.toml").write_text(config)
    stream.run("retrain", "--reason", "Too early")  # which also creates the topics
    run_release(stream, task, records, scratch)
    freeze(stream, folder)
    tables = [*ARCHIVED, *LOGGED]
    record_answers(stream, folder, columns := interface.columns(stream, tables))

    request = b'{"reason": "Asked during the upgrade", "id": "unread"}'
    unread = messages_between(records, STOPPED, END + 0.25)
    unread.append({"topic": "retrain", "partition": 0, "key": None, "value": request})
    write_rows(folder / "unread.parquet", unread)
    results, metrics = scenarios.go_on(stream, folder)
    # No alert may hang on the last digits, which another processor rounds otherwise.
    threshold = results["alerts"][0]["threshold"]
    assert min(abs(each["score"] - threshold) for each in results["scores"]) > 1e-4
    write_results(folder / "expected" / "stream.json", results)

    outputs = {"worker": results["totals"]}
    if task == "edge":
        outputs |= scenarios.outputs_with_a_broker(stream)
        outputs["replay"] = scenarios.output_of_replay(folder, scratch, bootstrap, f"{name}-2")
        with stream.console() as console:
            outputs["console"] = console
    stream.run("models", "shadow", "none")
    for scorer in VERSIONS:
        scores = stream.score_file(folder, scorer).select(["id", "window", "score", "alert"])
        write_rows(folder / "expected" / f"{scorer}.parquet", scores.to_pylist())
    return columns, interface.metrics(metrics), outputs


def make(commit, out, scratch):
    broker = Stream(scratch / "broker")
    try:
        bootstrap = broker.run("up")["bootstrap"]
        make_stream("node", out, scratch / "node", bootstrap)
        columns, metrics, outputs = make_stream("edge", out, scratch / "edge", bootstrap)
    finally:
        broker.run("down")
    schemas = json_schemas()
    (defaults := Stream(scratch / "defaults")).run("init", "simulated")
    shutil.copy(defaults.home / "deftstream.toml", out / "deftstream.toml")
    groups = {
        "with a broker": outputs,
        "without a broker": scenarios.outputs_without_a_broker(out / "edge", scratch / "quick"),
        "slow": scenarios.slow_outputs(out / "edge", scratch / "slow"),
    }
    pins = {
        "exports": interface.exports(),
        "commands": interface.commands(),
        "topics": {name: interface.topic_schema(name, each) for name, each in schemas.items()},
        "tables": columns,
        "metrics": metrics,
        "json_keys": {
            group: {command: interface.json_keys(each) for command, each in found.items()}
            for group, found in groups.items()
        },
    }
    for name, pin in pins.items():
        write_json(out / "interface" / f"{name}.json", pin)
    (out / "COMMIT").write_text(f"{commit}\n")
    for file in filter(Path.is_file, out.rglob("*")):
        for path in (scratch, Path.cwd()):
            assert bytes(path) not in file.read_bytes(), f"{file} names {path}"


if __name__ == "__main__":
    commit, out = sys.argv[1], Path(sys.argv[2]).resolve()
    code = Path(pipeline.__file__)
    if code.is_relative_to(Path.cwd()):
        sys.exit(f"{code} is the working tree's. Put a copy of {commit} on PYTHONPATH.")
    if out.exists():
        sys.exit(f"{out} exists, and a release's fixtures are made only once.")
    for name in [name for name in os.environ if name.startswith("DEFTSTREAM_")]:
        if name != "DEFTSTREAM_CACHE":
            del os.environ[name]
    os.environ |= {"DEFTSTREAM_OFFLINE": "1", "OMP_NUM_THREADS": "1"}
    with tempfile.TemporaryDirectory() as folder:
        make(commit, out, Path(folder).resolve())
