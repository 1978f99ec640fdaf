"""What is done with a release's streams, once by the release and then by every later version."""

import json
import shutil
from collections import Counter

from tests.release.stream import Stream, file_source, read_rows, restore_home

OUTPUTS = ("scores", "alerts", "windows", "rejected")
_BRIEF = {"train__epochs": 1, "trees__rounds": 3, "model__hidden": 8}


def go_on(stream, folder):
    """Sends the rest of the stream, and starts a worker. Returns what it did, and its metrics."""
    earlier = Counter(each["value"] for each in stream.messages(*OUTPUTS))
    stream.send(read_rows(folder / "unread.parquet"))
    totals, metrics = stream.work()
    results = {"totals": totals, "offsets": stream.group_offsets()}
    results |= {topic: [] for topic in OUTPUTS}
    for each in stream.messages(*OUTPUTS):
        if earlier[each["value"]]:
            earlier[each["value"]] -= 1
        else:
            key = each["key"] and each["key"].decode()
            results[each["topic"]].append(json.loads(each["value"]) | {"key": key})
    for summary in results["windows"]:
        summary["timings_ms"] = dict.fromkeys(summary["timings_ms"], 0)
    for rejected in results["rejected"]:
        del rejected["detail"]  # prose, which may improve
    since = min(each["window"] for each in results["windows"])
    results["shadow_scores"] = stream.run(
        "query", f'SELECT id, "window", score, model FROM shadow_scores WHERE "window" >= {since}'
    )
    results["applied_labels"] = stream.run(
        "query", f"FROM applied_labels WHERE applied_window >= {since}"
    )
    for name in (*OUTPUTS, "shadow_scores", "applied_labels"):
        results[name].sort(key=_identity)
    return results, metrics


def outputs_with_a_broker(stream):
    """The `--json` output of the commands that need Kafka, on a stream that has gone on."""
    outputs = {f"tail {topic}": stream.run("tail", topic) for topic in OUTPUTS}
    outputs["sample"] = stream.run("sample")
    outputs["status"] = stream.run("status", codes=[1])  # no worker is running
    outputs["trainer"] = stream.run("trainer", "--until-idle", **_BRIEF)
    outputs["retrain"] = stream.run("retrain")
    return outputs


def outputs_without_a_broker(folder, scratch):
    """The `--json` output of the other quick commands, in homes of their own."""
    stream = restore_home(folder, scratch / "home")
    source = file_source(folder)
    [alert] = stream.run("query", "SELECT id FROM alerts ORDER BY score DESC, id LIMIT 1")
    outputs = {
        "query": stream.run("query", "FROM alerts LIMIT 1"),
        "explain": stream.run("explain", alert["id"]),
        "quality": stream.run("quality"),
        "models list": stream.run("models", "list"),
        "models gate": stream.run("models", "gate", "1", codes=[0, 1]),
        "models shadow": stream.run("models", "shadow", "none"),
        "models promote": stream.run("models", "promote", "2"),
        "models rollback": stream.run("models", "rollback"),
        "retrain --here": stream.run("retrain", "--here", gate__min_illicit=10_000),
        "score": stream.run("score", *source, "--out", scratch / "scores.csv"),
        "backfill": stream.run("backfill", *source, storage__archive=scratch / "archive"),
        "train": stream.run("train", *source, "--scorer", "trees", **_BRIEF),
        "evaluate": stream.run(
            "evaluate", *source, "--scorer", "trees", "--baselines", "constant", **_BRIEF
        ),
        "init FILE": Stream(scratch / "file").run("init", *source),
        "init DATASET": Stream(scratch / "dataset").run("init", "simulated"),
        "down": stream.run("down"),
    }
    shutil.rmtree(stream.home / "mlflow" / "artifacts")  # so that there are differences to list
    return outputs | {"verify": stream.run("verify", codes=[1])}


def output_of_replay(folder, scratch, bootstrap, name):
    stream = Stream(scratch / "replay", name, bootstrap)
    return stream.run("replay", folder / "payments.csv.gz", stream__name=name)


def slow_outputs(folder, scratch):
    """The `--json` output of the commands that take long, however little they are given."""
    stream, local = restore_home(folder, scratch / "home"), Stream(scratch / "local")
    try:
        outputs = {"up": local.run("up")}
    finally:
        local.run("down")
    payments, _, labels = file_source(folder)
    outputs["backtest"] = stream.run("backtest", payments, labels__file__path=labels, **_BRIEF)
    outputs["demo"] = Stream(scratch / "demo").run(
        "demo", "--no-kafka", data=scratch / "none", cache=scratch / "none", **_BRIEF
    )
    parts = "model,stages,throughput,latency,memory,previews"
    outputs["bench"] = local.run("bench", "--only", parts, "--scale", 0.002, "--repeats", 1)
    return outputs


def _identity(record):
    names = ("window", "applied_window", "id", "known_at", "topic", "partition", "offset")
    return [record[name] for name in names if name in record]
