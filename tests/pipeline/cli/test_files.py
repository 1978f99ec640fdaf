"""The commands on a user's own files."""

import csv
import os
import tomllib
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from deftstream.pipeline.cli.options import open_with_source
from deftstream.pipeline.lifecycle.training import belong_to
from deftstream.pipeline.state import hash_ids
from deftstream.streams.datasets.catalog import DATASETS
from tests.commands import QUICK
from tests.support import scores_of

pytestmark = pytest.mark.slow

HEADER = ["Created At", "Sender", "Receiver", "Amount", "Is Fraud"]


def save(name, header, rows, **dialect):
    with Path(name).open("w", newline="") as file:
        csv.writer(file, **dialect).writerows([header, *rows])


@pytest.fixture
def payments(cli, recording):
    """The rows of payments.csv, which is out of order."""
    cli.setenv(QUICK)
    edges = recording.edges.append_column("label", recording.labels["label"]).to_pylist()
    rows = [
        [np.datetime64(e["time"], "us"), e["src"], e["dst"], e["amount"], ("no", "yes")[e["label"]]]
        for e in reversed(edges)
    ]
    save("payments.csv", HEADER, rows)
    return rows


def test_init_train_and_score_then_a_later_export(cli, payments):
    printed = cli.run("init", "payments.csv").out
    assert "6,000 edges, 6,000 labels, 20 windows" in printed and "Is Fraud" in printed
    cli.json("train", "payments.csv", "--promote")
    assert cli.json("score", "payments.csv", "--out", "first.parquet")["in_sample"] == 6_000

    resaved = ([t, src, dst, str(x).replace(".", ","), y.upper()] for t, src, dst, x, y in payments)
    save("resaved.txt", [name.lower() for name in HEADER], resaved, delimiter=";")
    cli.json("score", "resaved.txt", "--out", "again.parquet")
    first = pq.read_table("first.parquet")
    assert pq.read_table("again.parquet") == first

    later = ([time + np.timedelta64(30, "D"), *rest[:-1]] for time, *rest in payments)
    save("later.csv", HEADER[:-1], later)
    report = cli.json("score", "later.csv", "--out", "later.parquet")
    assert (report["scores"], report["in_sample"]) == (6_000, 0) and report["alerts"]
    assert set(pq.read_table("later.parquet")["id"]).isdisjoint(first["id"])
    assert "no labels on edges in later.csv" in cli.refusal("train", "later.csv")


def test_file_gives_the_scores_of_the_same_stream_in_memory(cli, recording, model):
    labels = recording.labels.select(["id", "label", "known_at"])
    pq.write_table(labels.set_column(2, "known_at", labels[2].cast("timestamp[us]")), "y.parquet")
    edges = recording.edges.select(["id", "src", "dst", "time", "amount"])
    pq.write_table(edges.set_column(3, "time", edges[3].cast("timestamp[us]")), "x.parquet")
    cli.json("init", "x.parquet", "--labels", "y.parquet")
    _, export, config = open_with_source(cli.home, "x.parquet")
    assert scores_of(export, config, model) == scores_of(recording, config, model)


def test_undated_account_labels_are_measured_on_unseen_accounts(cli, payments):
    frauds = dict(Counter(row[1] for row in payments if row[-1] == "yes").most_common(35))
    save("frauds.csv", ["account"], [[each] for each in sorted(frauds)])
    report = cli.json(
        "evaluate", "payments.csv", "--labels", "frauds.csv", "--baselines", "constant"
    )
    assert (report["task"], report["split"], report["by_account"]) == ("node", "12/4", True)

    last_days = [row for row in payments if row[0] >= payments[0][0].astype("M8[D]") - 3]
    accounts = sorted({account for row in last_days for account in row[1:3]})
    tested = np.array(accounts)[belong_to("test", hash_ids(pa.array(accounts)), test=True)]
    illicit = [each in frauds for each in tested]
    assert (report["test"]["accounts"], report["test"]["illicit"]) == (len(tested), sum(illicit))
    assert report["results"]["constant"]["pr_auc"]["mean"] == pytest.approx(np.mean(illicit))
    assert cli.json("train", "payments.csv")["by_account"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["init", "payments.cvs"], "there is no such file"),
        (["init", os.devnull], "is not a regular file"),
        (["init", "a.csv", "--src", "payer"], "no column 'payer'. Set --src to one of: src, dst"),
        (["init", "a.csv", "--timezone", "Paris"], "is no known zone"),
        (["init", "a.csv", "--encoding", "hex"], "is no known text encoding"),
        (["init", "a.csv", "--label-delay", "soon"], "labels.file.delay: 'soon'"),
        (["init", "a.csv", "--amount-scale", "0"], "amount_scale must be"),
        (["init", "simulated", "--src", "a"], "takes only --window and --task"),
        (["train", "simulated"], "is the home of your own files"),
        (["train", "--labels", "a.csv"], "--labels goes with"),
        (["score", "a.csv", "--out", "a.csv"], "would overwrite the input"),
    ],
)
def test_mistake(cli, monkeypatch, recording, arguments, message):
    monkeypatch.setitem(DATASETS, "simulated", lambda: recording)
    Path("a.csv").write_text("src,dst,time\na,b,1\n")
    cli.json("init", "a.csv")
    assert message in cli.refusal(*arguments)


def test_window_drops_only_the_split_of_a_preset(cli, monkeypatch, recording):
    tuned = replace(recording, preset={"train": {"split": "6/3", "patience": 15}})
    monkeypatch.setitem(DATASETS, "simulated", lambda: tuned)
    cli.json("init", "simulated", "--window", "2d")
    assert tomllib.loads((cli.home / "deftstream.toml").read_text())["train"] == {"patience": 15}
    Path("a.csv").touch()
    assert "is the home of simulated" in cli.refusal("train", "a.csv")
