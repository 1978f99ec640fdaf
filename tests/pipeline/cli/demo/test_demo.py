import signal
import subprocess
from contextlib import contextmanager, suppress

import psutil
import pytest

from deftstream.pipeline.cli.demo.plan import claim
from deftstream.pipeline.config import Home
from deftstream.pipeline.sources import local_broker
from deftstream.streams.errors import ConfigError
from tests import plain_client, probes
from tests.chaos.workers import wait_for
from tests.commands import QUICK


@contextmanager
def console_of(cli):
    """Yields the report of `demo --console` and a getter of pages, then presses Ctrl-C."""
    cli.setenv({"DEFTSTREAM_CONSOLE__PORT": "0", "DEFTSTREAM_METRICS__LISTEN": "off"})
    with cli.spawn("demo", "--console", stdout=subprocess.PIPE) as demo:
        try:
            report = ""
            while "The console is at" not in report:
                report += demo.stdout.readline() or pytest.fail(report)
            url, token = report.split()[-3].split("/?")
            yield report, lambda path, query="": probes.get(url, f"{path}?{token}&{query}")[1]
        finally:
            demo.send_signal(signal.SIGINT)
        assert demo.wait(90) == 0


@pytest.mark.long
def test_behind_the_demos_console_the_stream_runs_until_it_is_closed(kafka_jars, cli):
    cli.setenv(QUICK)
    with console_of(cli) as (_, get):
        wait_for(lambda: get("/stream/health").count(">ok<") == 9, "the server to be ready too")
        assert "Top reason" in get("/", "status=open")
        started = [
            p
            for p in psutil.Process().children(recursive=True)
            if str(cli.home) in " ".join(p.cmdline())
        ]
        assert len(started) == 4
    assert psutil.wait_procs(started, 5)[1] == [] and local_broker(Home(cli.home)).bootstrap is None
    with claim(Home(cli.home)):  # nobody has worked there
        assert not (cli.home / "archive").exists()


@pytest.mark.long
def test_demo_on_bitcoin_otc(dataset, kafka_jars, cli):
    dataset("bitcoin-otc")
    report = cli.json("demo")
    assert (report["data"], report["transport"], report["scores"]) == (
        "bitcoin-otc",
        "kafka",
        35_592,
    )
    unseen = report["unseen"]
    assert (unseen["first_window"], unseen["scores"], unseen["illicit"]) == (80, 6_384, 1_047)
    assert unseen["pr_auc"] >= 0.70
    answer = report["decision"]["answer"]
    assert (answer["action"], answer["model"], answer["stale"]) == ("block", "2", False)
    assert cli.json("query", "SELECT id, action FROM decisions") == [
        {"id": "pay-1", "action": "block"}
    ]
    retraining = report["retraining"]
    assert (retraining["outcome"], retraining["version"]) == ("promoted", "2")
    assert local_broker(Home(cli.home)).bootstrap is None

    try:
        streamed = plain_client.values(cli.json("up")["bootstrap"], "deftstream.scores")
    finally:
        cli.json("down")
    assert sorted(int(each["id"]) for each in streamed) == list(range(1, 35_593))
    assert all((s["model"] == "2") == (s["window"] >= retraining["first_window"]) for s in streamed)
    assert cli.json("verify")["scores"] == 35_592

    cli.json("models", "rollback")
    cli.json("score", "bitcoin-otc", "--out", "offline.csv")
    offline = {
        row["id"]: row["score"]
        for row in cli.json("query", "SELECT id::TEXT AS id, score FROM 'offline.csv'")
    }
    assert max(abs(s["score"] - offline[s["id"]]) for s in streamed if s["model"] == "1") <= 1e-5
    with claim(Home(cli.home)):  # looking at the results does not stand in a second demo's way
        assert not (cli.home / "archive").exists()


@pytest.mark.long
def test_demo_falls_back_says_why_runs_again_and_spares_later_work(cli, tmp_path):
    nothing = str(tmp_path / "nothing")
    cli.setenv(QUICK | {"DEFTSTREAM_DATA": nothing, "DEFTSTREAM_CACHE": nothing})
    cli.setenv({"DEFTSTREAM_STORAGE__ARCHIVE": nothing})
    # In a process of its own: MLflow keeps its database open, and the next demo deletes that.
    with console_of(cli) as (report, get):
        assert "Top reason" in get("/", "status=open")
        assert "approved by <bdi>demo reviewer" in get("/rules/versions")
        assert "pay-1" in get("/held", "view=blocked")
    assert not (cli.home / "rules.toml").exists()
    assert "Data       simulated\nTransport  in process" in report
    assert "soc-sign-bitcoinotc.csv not found" in report
    assert "BLOCK, with the score" in report and "has been reported for fraud" in report
    assert "Kafka's jars cannot be had" in report
    assert not (tmp_path / "nothing").exists()

    again = cli.json("demo", "--no-kafka")
    assert (again["scores"], again["model"], len(again["fallbacks"])) == (80_000, "1", 1)
    cli.json("train", "simulated", "--split", "3/3")
    assert "holds work of yours" in cli.refusal("demo")


@pytest.mark.parametrize(
    ("name", "kept"),
    [
        ("archive/console/actions/1.json", True),
        ("deftstream.toml", True),
        ("rules.toml", True),
        ("archive/decisions/1.parquet", True),
        ("kafka/data/deftstream.labels-0/0.log", True),
        ("archive/heartbeats/trainer/trainer.json", False),
    ],
)
def test_work_behind_the_demos_console_is_the_users(tmp_path, name, kept):
    with claim(Home(tmp_path)) as hand_over:
        hand_over()
        (file := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        file.write_text("mine")
    with suppress(ConfigError), claim(Home(tmp_path)):
        pass
    assert file.exists() == kept


@pytest.mark.parametrize(
    "name", ["mlflow/MLproject", "mlflow/mlflow.db", "kafka/server.properties", "archive/a"]
)
def test_demo_never_takes_over_a_users_files(cli, name):
    (file := cli.home / name).parent.mkdir(parents=True)
    file.write_text("mine")
    for _ in range(2):
        assert "holds work of yours" in cli.refusal("demo")
    assert file.read_text() == "mine"


@pytest.mark.parametrize(
    ("number", "during"),
    [
        pytest.param(signal.SIGINT, "Joining the group", marks=pytest.mark.long),
        (signal.SIGTERM, "Training"),
    ],
)
def test_interrupted_demo_leaves_nothing_running(kafka_jars, cli, number, during):
    cli.setenv(QUICK)
    broker = local_broker(Home(cli.home))
    with cli.spawn("demo", stderr=subprocess.PIPE) as demo:
        try:
            assert any(during in line for line in demo.stderr)
            assert broker.bootstrap
            demo.send_signal(number)
            assert "Traceback" not in demo.communicate(timeout=60)[1]
            assert (demo.returncode, broker.bootstrap) == (130, None)
        finally:
            demo.kill()
            broker.stop()
