"""The commands one by one."""

import json
import signal
import subprocess

import pyarrow.parquet as pq
import pytest

from tests import plain_client
from tests.commands import QUICK


def assert_equal_to_score(cli, source, streamed):
    cli.json("score", source, "--out", "offline.parquet")
    expected = {
        (row["id"], row["window"]): row["score"]
        for row in pq.read_table("offline.parquet").to_pylist()
    }
    assert len(streamed) == len(expected)
    assert (
        max(abs(each["score"] - expected.pop((each["id"], each["window"]))) for each in streamed)
        <= 1e-5
    )


@pytest.mark.long
def test_each_step_with_a_worker_killed_and_a_worker_stopped_on_the_way(cli, kafka_jars):
    def start_worker():
        worker = cli.spawn("worker", stderr=subprocess.PIPE)
        workers.append(worker)
        assert any("Committed up to window" in line for line in worker.stderr)
        return worker

    cli.setenv(QUICK | {"DEFTSTREAM_KAFKA__SESSION_TIMEOUT": "3s"})
    assert cli.json("init", "simulated")["edges"] == 80_000
    assert cli.json("train", "simulated", "--split", "6/3")["version"] == "1"
    assert cli.json("models", "promote", "1") == {"champion": "1"}
    workers = []
    try:
        bootstrap = cli.json("up")["bootstrap"]
        assert "Start one: deftstream worker" in cli.run("status").out  # it has no groups yet
        assert cli.json("replay", "simulated", "--windows", ":10")["edges"] == 10_000
        worker = start_worker()
        cli.json("replay", "simulated", "--windows", "10:40")
        worker.kill()
        cli.json("replay", "simulated", "--windows", "40:60")
        worker = start_worker()
        worker.send_signal(signal.SIGTERM)
        assert worker.wait(60) == 0
        cli.json("replay", "simulated", "--windows", "60:")
        assert cli.json("worker", "--until-idle")["windows"] >= 20

        assert_equal_to_score(cli, "simulated", plain_client.values(bootstrap, "deftstream.scores"))
        assert [
            each["window"] for each in cli.json("tail", "windows", "--from", "earliest")
        ] == list(range(80))
        lines = cli.run("tail", "scores", "--limit", "2").out.splitlines()
        assert [json.loads(line)["model"] for line in lines] == ["1", "1"]
    finally:
        for worker in workers:
            worker.kill()
            worker.communicate()
        stopped = cli.json("down")
    assert (stopped, cli.json("down")) == ({"stopped": True}, {"stopped": False})

    assert cli.json("query", "SELECT count(*) AS n FROM scores") == [{"n": 80_000}]
    assert cli.json("train", "--split", "6/3")["version"] == "2"  # from the archive
    first, second = cli.json("models", "list")
    assert (first["champion"], second["champion"]) == (True, False)
    assert first["tags"]["validation_pr_auc"] == second["tags"]["validation_pr_auc"]


@pytest.fixture
def on_shared_broker(cli, cluster, stream):
    cli.setenv(
        QUICK
        | {"DEFTSTREAM_KAFKA__BOOTSTRAP": cluster.bootstrap, "DEFTSTREAM_STREAM__NAME": stream}
    )


@pytest.mark.long
def test_elliptic_yields_one_score_for_each_node(dataset, cli, on_shared_broker, cluster, stream):
    dataset("elliptic")
    cli.json("train", "elliptic", "--split", "4/2", "--promote")
    cli.json("replay", "elliptic")
    cli.json("worker", "--until-idle")
    scores = plain_client.values(cluster.bootstrap, f"{stream}.scores")
    assert len({each["id"] for each in scores}) == 203_769
    assert {(each["kind"], each["time"] - each["window"], "src" in each) for each in scores} == {
        ("node", 1, False)
    }
    assert_equal_to_score(cli, "elliptic", scores)


def test_nodes_own_features_reach_the_worker(cli, on_shared_broker, cluster, stream, tmp_path):
    (folder := tmp_path / "elliptic").mkdir()
    nodes = [(n, n // 50 + 1, n % 7 == 0) for n in range(400)]
    (folder / "elliptic_txs_features.csv").write_text(
        "".join(f"{n},{t},{n % 3 / 7},{bad * 1.5}\n" for n, t, bad in nodes)
    )
    (folder / "elliptic_txs_classes.csv").write_text(
        "".join(f"{n},{2 - bad}\n" for n, _, bad in nodes)
    )
    (folder / "elliptic_txs_edgelist.csv").write_text(
        "".join(f"{n},{n + 1}\n" for n in range(0, 400, 10))
    )
    cli.setenv(
        {
            "DEFTSTREAM_DATA": str(tmp_path),
            "DEFTSTREAM_TRAIN__EPOCHS": "40",
            "DEFTSTREAM_TRAIN__LEARNING_RATE": "0.02",
        }
    )
    cli.json("train", "elliptic", "--split", "4/2", "--promote")
    cli.json("replay", "elliptic")
    cli.json("worker", "--until-idle")
    scores = plain_client.values(cluster.bootstrap, f"{stream}.scores")
    assert_equal_to_score(cli, "elliptic", scores)
    highest = sorted(scores, key=lambda each: -each["score"])[:20]
    assert {int(each["id"]) % 7 for each in highest} == {0}
