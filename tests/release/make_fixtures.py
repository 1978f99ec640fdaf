"""Runs a release, and writes what it stored and answered to a folder such as `tests/release/v2`.

A folder is made once, at its release, and never again: later code must fit it as it is. To add
one, run this from the repository's root against the released commit, with Kafka's jars fetched:

    release=$(mktemp -d) && mkdir $release/deftstream
    git archive COMMIT streams models pipeline | tar -x -C $release/deftstream
    PYTHONPATH=$release .venv/bin/python -m tests.release.make_fixtures COMMIT tests/release/v3

The tests find the new folder by themselves. This script alone uses internal modules, and imports
them by the names that they had in the last release. Git has each earlier folder's script.

The stream has two shards, links, aggregates and rules. It is collected before it has a model, and
then changes its champion and its rules. Analysts work its cases, an account is erased, old commits
are merged into segments, and a server is killed with decisions that it has not sent.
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
from deftstream.pipeline.archive import ARCHIVED, LOGGED, Archive
from deftstream.pipeline.checkpoints import compaction, snapshots
from deftstream.pipeline.config import Home
from deftstream.streams.datasets import Simulation
from deftstream.streams.records.json_schemas import json_schemas
from tests.release import interface, scenarios
from tests.release.stream import HOME_URI, VERSIONS, Stream

START = datetime(2024, 1, 1, tzinfo=UTC)
SHARDS = 2
# In days from START. The release stops within the grace, so that two windows are open.
TRAINED, SWITCHED, REVIEWED, STOPPED, END = 16, 21, 27.5, 28.2, 33
TABLES = [*ARCHIVED, *LOGGED, "decisions", "cases", "case_alerts", "case_merges"]

CONFIG = """\
version = 1

[stream]
name = "{name}"

[window]
length = "1d"
origin = 2024-01-01T00:00:00Z
grace = "6h"
idle_timeout = "500ms"
sharding = "partition"

[kafka]
partitions = 2

[edges]
features = ["distance"]
categories = ["channel"]
links = ["device"]
normalise_ids = true

[edges.file]
id = "id"
src = "src"
dst = "dst"
time = "time"
amount = "amount"

[labels]
mature_after = "2d"

[labels.file]
id = "id"
label = "label"
known_at = "known_at"

[history]
label_horizon = "8d"
evict_after = "10d"

[model]
hidden = 8
attention_heads = 2
filter_heads = 2

[trees]
rounds = 12
depth = 3
learning_rate = 0.3
least_weight = 0.1

[arrival]
rounds = 12
learning_rate = 0.3
least_weight = 0.1

[train]
threshold = "budget"
alert_budget = 0.08
epochs = 8
learning_rate = 0.01
split = "8/5"

[retrain]
on_alarm = false
promote = "manual"

[runtime]
device = "cpu"

[metrics]
listen = "off"

[serve]
ready_without_kafka = true
"""
AGGREGATES = {
    "paid_1d": {"by": "src", "how": "count", "over": "1d"},
    "sent_3d": {"by": "src", "how": "sum", "of": "amount", "over": "3d"},
    "usual_distance_5d": {"by": ["src", "channel"], "how": "mean", "of": "distance", "over": "5d"},
    "most_received_2d": {"by": "dst", "how": "max", "of": "amount", "over": "2d"},
    "payers_on_device_2d": {"by": "device", "how": "distinct", "of": "src", "over": "2d"},
}
RULES = """\
[lists]
stolen = "stolen.txt"
payroll = ["{payroll}"]

[[rules]]
name = "stolen"
when = "src IN stolen"
action = "block"
reason = "The card has been reported stolen"

[[rules]]
name = "busy"
when = "paid_1d > 15"
action = "block"

[[rules]]
name = "shared-device"
when = "payers_on_device_2d > 4 AND amount > 100"
action = "review"
shadow = true

[[rules]]
name = "payroll"
when = "src IN payroll"
action = "allow"
"""
# A later version may read these rules and spellings otherwise, but not in what is already stored.
# So only the first rules and the records that the release reads have them.
AWKWARD_RULES = """
[[rules]]
name = "at-a-limit"
when = "distance * 100 >= 70 AND distance < 0.75"
action = "review"

[[rules]]
name = "on-a-network"
when = "device IN ('203.0.113.0/24', '2001:db8::1')"
action = "review"
"""
AWKWARD = {
    "src": ["4111 1111 1111 1111", "4111-1111-1111-1111", "4111111111111111"],
    "device": ["unknown", "00000000-0000-0000-0000-000000000000", "203.0.113.7", "2001:DB8:0::1"],
}


def stamp(day):
    return (START + timedelta(seconds=round(day * 86_400))).isoformat()


def simulate(shard):
    """One shard's edges and labels, as (the day on which it is sent, the record), in that order."""
    random, edges, labels = Random(shard), [], []
    # Twice as long as is needed, since the launderers change their ways halfway.
    recording = Simulation(seed=1 + shard, days=2 * END, edges_per_day=100).record()
    for row, label in zip(recording.edges.to_pylist(), recording.labels.to_pylist(), strict=True):
        day, illicit = (row["time"] / 1e6 - START.timestamp()) / 86_400, label["label"]
        if day >= END:
            break
        edge = {name: f"{'ns'[shard]}-{row[name]}" for name in ("id", "src", "dst")}
        distance = round(random.expovariate(1 / (10 + 30 * illicit)), 1)
        features = {
            "distance": None if random.random() < 0.05 else distance,
            "channel": random.choice(["casino"] * (1 + 5 * illicit) + ["web", "shop", "atm"] * 2),
        }
        is_shared = random.random() < 0.05 + 0.5 * illicit
        device = f"shared-{random.randrange(3)}" if is_shared else f"d{sum(row['src'].encode())}"
        edge |= {"time": stamp(day), "amount": row["amount"], "features": features}
        edges.append((day, edge | {"links": {"device": device}}))
        labels.append((day + random.uniform(0.5, 1.9), edge["id"], illicit))
    for day, id, label in random.sample(labels, len(labels) // 30):  # corrected or withdrawn
        labels.append((day + 1, id, random.choice([1 - label, None])))
    labels = [
        (day, {"kind": "edge", "id": id, "label": label, "known_at": stamp(day)})
        for day, id, label in sorted(labels, key=lambda each: each[0])
    ]
    return {"edges": edges, "labels": labels}


def respell(records):
    """Gives awkward values to some of the edges that the release will read."""
    random = Random(0)
    for day, edge in records["edges"]:
        if day < SWITCHED and random.random() < 0.1:
            edge["links"]["device"] = random.choice(AWKWARD["device"])
        if day < SWITCHED and random.random() < 0.02:
            edge["src"] = random.choice(AWKWARD["src"])
        if day < SWITCHED and random.random() < 0.02:
            edge["features"]["distance"] = 0.7


def messages_between(shards, start, stop, *, faults):
    """The messages of some days, ending with watermarks that keep the clock from closing more."""
    messages = []
    for shard, records in enumerate(shards):
        sent = [
            (topic, record)
            for topic in ("labels", "edges")
            for day, record in records[topic]
            if start <= day < stop
        ]
        if faults:
            before = [edge for day, edge in records["edges"] if day < start]
            odd = [
                *(before[-1], before[-40]),  # repeats
                before[-2] | {"amount": 1.5},  # an id with other content
                *(before[-n] | {"id": f"late-{shard}-{stop}-{n}"} for n in (3, 30, 150, 290)),
                {"id": f"incomplete-{shard}-{stop}", "time": stamp(stop)},
            ]
            sent += [("edges", edge) for edge in odd]
        messages += [
            {
                "topic": topic,
                "partition": shard,
                "key": record.get("id", "").encode() or None,
                "value": json.dumps(record).encode(),
            }
            for topic, record in [*sent, ("edges", {"watermark": stamp(stop), "hold": True})]
        ]
    return messages


def write_files(records, stop, folder):
    """The days before `stop` as two CSV files."""
    tables = {
        "payments.csv.gz": [
            {name: value for name, value in edge.items() if not isinstance(value, dict)}
            | edge["features"]
            | edge["links"]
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


def work_cases(stream):
    """Does each thing that an analyst can do to a case, and asks for a retraining job."""
    largest = stream.run("query", "SELECT case_id FROM cases ORDER BY alerts DESC, 1 LIMIT 3")
    first, second, third = (each["case_id"] for each in largest)
    with stream.console() as console:

        def post(case, route, **form):
            page = console.open(f"/case?id={case}").decode()
            hidden = dict(re.findall(r'type="hidden" name="(\w+)" value="(.*?)"', page))
            if form.pop("tick", False):
                form["ticked"] = re.search(r'name="ticked" value="(\d+)"', page)[1]
            console.open(f"{route}?id={case}", urlencode(hidden | form).encode())

        post(first, "/case/assign", owner="night shift")
        post(first, "/case/state", state="escalated")
        post(first, "/case/note", text="Noted before the upgrade")
        post(first, "/case/move-out", tick=True, target="")
        post(second, "/case/settle", tick=True, verdict="fraud", close="on")
        post(third, "/case/move-out", tick=True, target=first)
        post(first, "/models/retrain", reason="Asked before the upgrade")
    actions = stream.run("query", "SELECT action, outcome FROM actions")
    assert len(actions) >= 7 and {each["outcome"] for each in actions} == {"done"}, actions


def decide(stream, edges):
    """Has a server decide on some payments. It is killed before it can send the last few."""
    decided = []
    with stream.without_its_broker() as away:
        for each, some in ((stream, edges[:10]), (away, edges[10:])):
            with each.server(kill=each is away) as server:
                decided += [{"edge": edge, "answer": server.decide(edge)} for edge in some]
    return decided


def run_release(stream, shards):
    """Takes a new stream to the moment of the upgrade. Returns what it decided and erased."""

    def work(*days, faults=True):
        for start, stop in pairwise(days):
            stream.send(messages_between(shards, start, stop, faults=faults))
            stream.run("worker", "--until-idle")

    payroll, stolen, erased = (shards[0]["edges"][n][1]["src"] for n in (5, 50, 1_000))
    rules = RULES.format(payroll=payroll)
    (stream.home / "rules.toml").write_text(rules + AWKWARD_RULES)
    (stream.home / "stolen.txt").write_text(f"{stolen}\n4111-1111-1111-1111\n")
    work(*range(TRAINED + 1), faults=False)
    for scorer, version in VERSIONS.items():
        assert stream.run("train", "--shard", 0, "--scorer", scorer)["version"] == version
    stream.run("models", "promote", "1")
    with mock.patch.object(snapshots, "SNAPSHOT_EVERY_STEPS", 5):
        work(TRAINED, SWITCHED)
    stream.run("models", "promote", "3")
    stream.run("models", "shadow", "1")
    (stream.home / "rules.toml").write_text(rules)
    work(SWITCHED, REVIEWED)
    work_cases(stream)
    with mock.patch("socket.gethostname", return_value="trainer"):
        stream.run("trainer", "--until-idle")
    assert stream.run("forget", erased, "--yes")["done"]
    work(REVIEWED, STOPPED)

    home = Home(stream.home)
    for archive in Archive(home.archive_uri(home.config()), home.config().axis).shards():
        with mock.patch.object(compaction, "_LEFT_ALONE", 2):
            assert compaction.compact(archive) and archive.segments.refresh()
    # One payer's burst, which goes past the rule "busy".
    usual = {"src": "n-burst", "amount": 20.5, "links": {"device": "shared-1"}}
    burst = [
        shards[0]["edges"][n][1] | usual | {"id": f"burst-{n}", "time": stamp(STOPPED + n / 1e4)}
        for n in range(17)
    ]
    return {"decided": decide(stream, burst[:-1]), "next": burst[-1], "erased": erased}


def freeze(stream, folder):
    """Writes the stream's home and all that Kafka knows of it."""
    unwanted = shutil.ignore_patterns("*.lock", "*-shm", "mlflow.db*", "plots")
    shutil.copytree(stream.home, folder / "home", ignore=unwanted)
    with closing(sqlite3.connect(stream.home / "mlflow" / "mlflow.db")) as database:
        dump = "\n".join(database.iterdump()).replace(stream.home.as_uri(), HOME_URI)
    dump = dump.replace(str(Path.cwd()), HOME_URI)  # in MLflow's unused default experiment
    (folder / "home" / "mlflow" / "mlflow.sql").write_text(dump + "\n", encoding="utf-8")

    with closing(KafkaAdminClient(bootstrap_servers=stream.bootstrap)) as admin:
        names = sorted(name for name in admin.list_topics() if name.startswith(f"{stream.name}."))
        described = admin.describe_topics(names)
    latest = [
        each | {"key": each["key"].decode(), "value": each["value"] and each["value"].decode()}
        for each in {it["key"]: it for it in stream.messages("checkpoints")}.values()
    ]
    commits = [json.loads(each["value"]) for each in latest if each["value"]]
    assert len(commits) == SHARDS
    for commit in commits:
        assert commit["snapshot"]["sequence"] < commit["sequence"] and commit["open_rows"]["edges"]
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
        "topic_ids": commits[0]["topic_ids"],
        "offsets": stream.group_offsets(),
        "checkpoints": latest,
    }
    write_json(folder / "kafka.json", saved)
    read = stream.messages("edges", "nodes", "labels", "retrain", "decisions")
    write_rows(folder / "read.parquet", read)


def record_answers(stream, folder, columns):
    """What the release says of its own archive and registry."""
    subjects = stream.run(
        "query",
        """SELECT id, "window" FROM alerts WHERE model <> '' AND shard = 0
        QUALIFY row_number() OVER (PARTITION BY model ORDER BY score DESC, id) = 1 ORDER BY 2""",
    )
    explained = [stream.run("explain", it["id"], "--window", it["window"]) for it in subjects]
    answers = {
        "tables": {name: stream.table_digest(name, each) for name, each in columns.items()},
        "verify": stream.run("verify"),
        "explain": without_prose(explained),
        "quality": without_prose(stream.run("quality")),
        "models": stream.run("models", "list"),
    }
    write_json(folder / "expected" / "archive.json", answers)


def without_prose(value):
    """A result less its sentences, which a later version may improve."""
    if isinstance(value, dict):
        prose = ("text", "what", "typical", "notes", "detail")
        return {key: without_prose(each) for key, each in value.items() if key not in prose}
    return list(map(without_prose, value)) if isinstance(value, list) else value


def make_stream(folder, scratch, bootstrap):
    """Writes the stream's folder, and returns its tables' columns and its worker's metrics."""
    name = f"release-{folder.parent.name}-{folder.name}"
    stream, shards = Stream(scratch / "home", name, bootstrap), list(map(simulate, range(SHARDS)))
    write_files(shards[0], 18, folder)
    for records in shards:
        respell(records)
    stream.home.mkdir(parents=True)
    aggregates = [
        "\n[[aggregates]]\n" + "".join(f"{k} = {json.dumps(v)}\n" for k, v in each.items())
        for each in ({"name": name} | keys for name, keys in AGGREGATES.items())
    ]
    (stream.home / "deftstream.toml").write_text(CONFIG.format(name=name) + "".join(aggregates))
    stream.run("retrain", "--reason", "Too early")  # which also creates the topics
    write_json(folder / "expected" / "served.json", run_release(stream, shards))
    freeze(stream, folder)
    record_answers(stream, folder, columns := interface.columns(stream, TABLES))

    write_rows(
        folder / "unread.parquet", messages_between(shards, STOPPED, END + 0.25, faults=False)
    )
    results, metrics = scenarios.go_on(stream, folder)
    # No alert may hang on the last digits, which another processor rounds otherwise.
    threshold = results["alerts"][0]["threshold"]
    assert (nearest := min(abs(it["score"] - threshold) for it in results["scores"])) > 1e-5, (
        nearest
    )
    write_results(folder / "expected" / "stream.json", without_prose(results))

    stream.run("models", "shadow", "none")
    scored = {scorer: stream.score_file(folder, scorer) for scorer in VERSIONS}
    scored["arrival"] = stream.score_file(folder, "deft", "--at", "arrival")
    for name, scores in scored.items():
        rows = scores.select(["id", "window", "score"]).to_pylist()
        write_rows(folder / "expected" / f"{name}.parquet", rows)
    return columns, interface.metrics(metrics)


def documented(pins):
    """The exports, commands, flags and metrics that the user docs show."""
    pages = [Path("README.md"), *Path("docs").rglob("*.md")]
    pages = [each for each in pages if each.stem not in ("architecture", "contributing")]
    words = set(re.findall(r"--[\w-]+|\w+", " ".join(page.read_text() for page in pages)))

    def shown(named):
        return {name: each for name, each in named.items() if name in words}

    def is_shown(flag):
        return flag in words or not flag.startswith("-")

    return pins | {
        "exports": {package: shown(names) for package, names in pins["exports"].items()},
        "commands": {
            command: {flag: about for flag, about in flags.items() if is_shown(flag)}
            for command, flags in pins["commands"].items()
        },
        "metrics": {
            name: about
            for name, about in pins["metrics"].items()
            if {name, name.removeprefix("deftstream_")} & words
        },
    }


def make(commit, out, scratch):
    broker = Stream(scratch / "broker")
    try:
        columns, metrics = make_stream(out / "edge", scratch, broker.run("up")["bootstrap"])
    finally:
        broker.run("down")
    (defaults := Stream(scratch / "defaults")).run("init", "simulated")
    shutil.copy(defaults.home / "deftstream.toml", out / "deftstream.toml")
    pins = {
        "exports": interface.exports(),
        "commands": interface.commands(),
        "topics": {name: interface.topic_schema(name, it) for name, it in json_schemas().items()},
        "tables": columns,
        "metrics": metrics,
    }
    for name, pin in documented(pins).items():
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
