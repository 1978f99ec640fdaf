"""The manual's commands and Python examples, run as they are written, with small models.

What would run for ever is told to stop once it is idle. `bench` and `demo` have tests of their own.
"""

import csv
import os
import re
import shlex
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from deftstream.pipeline.config import Home
from deftstream.pipeline.engine import Engine, ServedModel
from deftstream.pipeline.features import FEATURE_SETS
from deftstream.pipeline.sources import local_broker
from deftstream.streams.datasets import Simulation
from deftstream.streams.datasets.catalog import DATASETS
from tests import plain_client, probes
from tests.chaos.workers import wait_for
from tests.commands import QUICK
from tests.docs.pages import PAGES, blocks
from tests.mentions import ROOT, commands_in
from tests.pipeline.services.serve.servers import post
from tests.support import config_for, fit, reloaded

pytestmark = pytest.mark.slow

SMALL = QUICK | {"DEFTSTREAM_TREES__ROUNDS": "3", "DEFTSTREAM_TRAIN__THRESHOLD": "budget"}
RUN_HERE = {"tutorial", "console", "consuming", "revisions", "accounts", "contributing"}
RUN_HERE |= {"files", "kafka", "retraining", "decisions", "rules"}


def follow(cli, page, explained=None):
    """Returns what each command printed. It leaves out `down`, for other pages to go on."""
    printed = {}
    for words in commands_in("\n".join(blocks(page, "sh"))):
        line = shlex.join(words)
        if words[0] == "explain":
            words[1] = explained or words[1]
        if words == ["console"]:
            with cli.spawn("console", "--port", "0", stdout=subprocess.PIPE) as console:
                try:
                    url, query = console.stdout.readline().split()[4].rsplit("/", 1)
                    printed[line] = probes.get(url, f"/{query}")[1]
                finally:
                    console.terminate()
        elif words == ["serve"]:
            printed[line] = ask_the_server(cli, page)
        elif "--wait" in words:
            with cli.spawn(*words, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as asking:
                assert "Waiting for the job" in asking.stderr.readline()
                cli.json("trainer", "--until-idle")
                printed[line] = asking.communicate(timeout=60)[0]
            assert asking.returncode == 0, printed[line]
        elif words != ["down"]:
            result = cli.run(*words, *["--until-idle"] * (words in (["worker"], ["trainer"])))
            assert result.code == 0, f"{line}: {result.err}"
            printed[line] = result.out
    return printed


def ask_the_server(cli, page):
    """Returns the answer to each payment that the page sends with `curl`."""
    bodies = re.findall(r"^\$ curl .* -d '(.*)'", (ROOT / page).read_text(), re.M)
    with cli.spawn("serve", "--port", "0", stdout=subprocess.PIPE) as server:
        try:
            address = re.search(r"//(.*?)/", server.stdout.readline())[1]
            wait_for(lambda: probes.get(address, "/readyz")[0] == 200, "the server", 180)
            return [post(address, body.encode())[1] for body in bodies]
        finally:
            server.terminate()


def test_no_page_is_left_out():
    running = [
        p.stem for p in PAGES if commands_in("\n".join(blocks(p, "sh"))) or blocks(p, "python")
    ]
    # These by tests/deploy, test_bench.py, test_pyg_snapshots.py and test_notebook.py.
    elsewhere = {"deployment", "performance", "model", "notebook"}
    assert set(running) == RUN_HERE | elsewhere


def test_the_feature_that_a_contributor_adds_is_learnt_and_named(recording, monkeypatch):
    [code], defined = blocks("docs/guides/contributing.md", "python"), {}
    exec(code, defined)
    monkeypatch.setitem(FEATURE_SETS, "round-amounts", defined["RoundAmounts"])
    # Here frauds, and nothing else, have round amounts.
    fraud = np.random.default_rng(0).random(len(recording.edges)) < 0.05
    amounts = np.ceil(recording.edges["amount"].to_numpy() / 100) * 100 + ~fraud
    source = replace(
        recording,
        edges=recording.edges.set_column(4, "amount", [amounts]),
        labels=recording.labels.set_column(2, "label", [fraud.astype(np.int8)]),
    )
    config = config_for(source, train={"scorer": "trees"}, trees={"rounds": 20})
    config = replace(config, history=replace(config.history, features="round-amounts"))
    engine = Engine(config, ServedModel(reloaded(fit(source, config), config)), with_reasons=True)
    alerts = [
        a for each in source.windows(config.spec) for a in engine.step(each).alerts.to_pylist()
    ]
    text = "The amount is a multiple of 100: yes (typical: no)"
    assert alerts and all(
        each["reasons"][0] == {"code": "edge.round", "text": text} for each in alerts
    )


def test_the_tutorial_and_the_guides_that_go_on_from_it(cli, kafka_jars, monkeypatch, request):
    """Only `--chaos` has the whole simulation and the default model, and so the same outcomes."""
    if not (whole := request.config.getoption("chaos")):
        monkeypatch.setitem(DATASETS, "simulated", Simulation(days=20, edges_per_day=400).record)
        cli.setenv(SMALL)
    broker = local_broker(Home(cli.home))
    try:
        printed = follow(cli, "docs/tutorial.md", explained=None if whole else "3772")
        assert "Model version 1 has the threshold" in printed["explain 39772"]
        assert "differ: none" in printed["verify"]
        assert [each["model"] for each in printed["serve"]] == ["1", "1"]
        assert re.search("PR-AUC .* against .* for version 1", printed["retrain --here"])
        if whole:
            assert "It is part of a flow chain" in printed["explain 39772"]
            assert [each["action"] for each in printed["serve"]] == ["allow", "review"]
            assert "Version 2 passed the gate" in printed["retrain --here"]

        assert "Top reason" in follow(cli, "docs/guides/console.md")["console"]
        assert all(follow(cli, "docs/guides/consuming.md").values())
        [revisions] = follow(cli, "docs/guides/revisions.md").values()
        assert "revised_in" in revisions
        [accounts] = follow(cli, "docs/guides/accounts.md").values()
        assert "recent suspect payment" in accounts
        [code] = blocks("docs/guides/consuming.md", "python")
        lines = subprocess.check_output([sys.executable, "-P", "-c", code, broker.bootstrap])
        alerts = plain_client.values(broker.bootstrap, "deftstream.alerts")
        assert len(lines.splitlines()) == len(alerts) > 0
        for topic in ("edges", "labels"):
            assert "tx-1" in [
                r.get("id") for r in plain_client.values(broker.bootstrap, f"deftstream.{topic}")
            ]
        assert cli.json("down") == {"stopped": True}
    finally:
        broker.stop()


def export(name, recording, windows):
    edges = recording.edges.append_column("is_fraud", recording.labels["label"])
    day = config_for(recording).spec.index(edges["time"].to_numpy())
    with Path(name).open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["id", "created_at", "payer", "payee", "amount", "is_fraud"])
        for e in edges.filter(np.isin(day, windows)).to_pylist():
            time = np.datetime64(e["time"], "us")
            writer.writerow([e["id"], time, e["src"], e["dst"], e["amount"], e["is_fraud"]])


def test_from_an_export_to_a_decision_and_a_retraining(cli, cluster, stream, recording, mlflow_uri):
    export("payments.csv", recording, range(15))
    export("next-month.csv", recording, range(15, 20))
    cli.setenv(
        SMALL | {"DEFTSTREAM_STREAM__NAME": stream, "DEFTSTREAM_STORAGE__MLFLOW": mlflow_uri}
    )
    assert (
        "1,500 scores"
        in follow(cli, "docs/guides/files.md")["score next-month.csv --out scores.csv"]
    )

    cli.setenv({"DEFTSTREAM_KAFKA__BOOTSTRAP": cluster.bootstrap})
    cli.json("replay", "next-month.csv")
    printed = follow(cli, "docs/guides/kafka.md")
    assert "are edges" in printed["sample"] and "Committed" in printed["worker"]
    assert cli.json("query", "SELECT count(DISTINCT id) AS n FROM scores") == [{"n": 6_000}]

    (cli.home / "lists").mkdir()
    (cli.home / "lists/stolen.txt").write_text("alice\n")
    (cli.home / "rules.toml").write_text(*blocks("docs/guides/rules.md", "toml"))
    [answer] = follow(cli, "docs/guides/decisions.md")["serve"]
    assert (answer["action"], answer["rules"], answer["model"]) == ("block", ["stolen-card"], "2")
    page = (ROOT / "docs/guides/decisions.md").read_text()
    assert [name for name in answer if f"`{name}`" not in page] == []
    assert "large-at-night" in follow(cli, "docs/guides/rules.md")["rules test payments.csv"]

    printed = follow(cli, "docs/guides/retraining.md")
    assert "PR-AUC" in printed["quality"] and "champion again" in printed["models rollback"]


@pytest.mark.long
def test_mlflow_run(cli, dataset, tmp_path):
    dataset("bitcoin-otc")
    cli.home = tmp_path / ".deftstream"
    cli.setenv(SMALL | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"})
    cli.json("init", "bitcoin-otc")
    (tmp_path / "project").symlink_to(ROOT / "mlflow")
    for line in blocks("docs/guides/retraining.md", "sh")[1].splitlines():
        subprocess.run(shlex.split(line.replace("run mlflow", "run project")), check=True)
    assert [each["tags"]["source"] for each in cli.json("models", "list")] == ["bitcoin-otc"]
