from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote, urlparse

import numpy as np
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from sklearn.metrics import average_precision_score, f1_score

from deftstream.pipeline.lifecycle.evaluation.results import Trial, Trials, summarise
from deftstream.pipeline.lifecycle.training import link_examples
from deftstream.streams.datasets import generate_sbm
from deftstream.streams.datasets.catalog import DATASETS
from tests.commands import QUICK
from tests.support import STEPS, config_of, recording_of

pytestmark = pytest.mark.slow


@pytest.fixture
def small(cli, monkeypatch, recording):
    monkeypatch.setitem(DATASETS, "simulated", lambda: recording)
    monkeypatch.setitem(DATASETS, "sbm", lambda: generate_sbm(nodes=80, steps=20))
    cli.setenv(QUICK | {"DEFTSTREAM_TREES__ROUNDS": "20"})
    return cli


def test_figures_are_those_of_the_served_models_and_are_logged(small, recording):
    from mlflow import MlflowClient

    report = small.json("evaluate", "simulated", "--seeds", "2")
    results = report["results"]
    baselines = ["deft", "trees", "no-graph", "evolvegcn", "constant"]
    assert list(results) == ["deft+trees", *baselines, "arrival"]
    rate = report["test"]["illicit"] / report["test"]["labelled"]
    assert results["constant"]["pr_auc"]["mean"] == pytest.approx(rate)
    assert results["constant"]["micro_f1"]["mean"] == pytest.approx(1 - rate)
    assert results["no-graph"]["pr_auc"]["seeds"] != results["deft"]["pr_auc"]["seeds"]

    for scorer in ("deft", "trees", "deft+trees"):
        small.json("train", "simulated", "--scorer", scorer, "--seed", "1", "--promote")
        small.json("score", "simulated", "--out", "scores.parquet")
        scores = pq.read_table("scores.parquet").filter(pc.field("window") >= 6 + 3)
        labels = recording.labels["label"].to_numpy()[scores["id"].to_numpy().astype(int) - 1]
        served = average_precision_score(labels, scores["score"]), f1_score(labels, scores["alert"])
        assert [results[scorer][m]["seeds"][1] for m in ("pr_auc", "minority_f1")] == pytest.approx(
            served
        )

    client = MlflowClient(f"sqlite:///{small.home}/mlflow/mlflow.db")
    logged = client.get_run(report["run_id"]).data.metrics
    assert logged["deft_and_trees/pr_auc"] == results["deft+trees"]["pr_auc"]["mean"]
    assert len(client.get_metric_history(report["run_id"], "deft/window_pr_auc")) > 5
    assert report["plots"] == ["quality_per_window.png", "precision_recall.png", "filters.png"]
    for name in report["plots"]:
        assert (
            Path(unquote(urlparse(report["artifacts"]).path), name)
            .read_bytes()
            .startswith(b"\x89PNG")
        )


def test_readable_report_has_the_chosen_models_and_the_papers_metric(small):
    out = small.run(
        "evaluate",
        "simulated",
        "--scorer",
        "trees",
        "--features",
        "paper",
        "--baselines",
        "constant",
    ).out
    assert "paper features" in out
    assert "micro-F1 (the paper's)" in out
    assert "lead of trees" in out
    assert "evolvegcn" not in out
    assert "'forest' is no model" in small.refusal("evaluate", "simulated", "--baselines", "forest")
    assert "needs 21 windows" in small.refusal("evaluate", "simulated", "--split", "15/5")


@pytest.mark.parametrize("features", ["v2", "paper"])
def test_link_prediction_is_evaluated_and_never_served(small, features):
    results = small.json("evaluate", "sbm", "--features", features)["results"]
    assert list(results) == ["deft", "past-contact", "no-graph", "evolvegcn", "constant"]
    assert results["constant"]["map"]["mean"] == pytest.approx(0.0975, abs=0.01)
    assert results["past-contact"]["map"]["mean"] > 0.13
    assert all(0 < each["mrr"]["mean"] < 1 for each in results.values())
    assert "offline only" in small.refusal("train", "sbm")
    assert "'trees' is no model" in small.refusal("evaluate", "sbm", "--scorer", "trees")


def test_many_classes_are_evaluated_and_never_served(small, tmp_path):
    rng = np.random.default_rng(0)
    one_hot = np.eye(4)[np.arange(60) % 4]
    features = one_hot[:, None] + rng.normal(0, 0.1, (60, 6, 4))
    (tmp_path / "brain").mkdir()
    np.savez(
        tmp_path / "brain/Brain.npz",
        adjs=rng.random((6, 60, 60)) < 0.05,
        attmats=features,
        labels=one_hot,
    )
    small.setenv(
        {
            "DEFTSTREAM_DATA": str(tmp_path),
            "DEFTSTREAM_TRAIN__EPOCHS": "25",
            "DEFTSTREAM_TRAIN__LEARNING_RATE": "0.02",
        }
    )
    results = small.json(
        "evaluate", "brain", "--features", "paper", "--baselines", "deft+trees,constant"
    )["results"]
    accuracy = {name: each["micro_f1"]["mean"] for name, each in results.items()}
    assert accuracy["constant"] == 0.25
    assert min(accuracy["deft"], accuracy["deft+trees"]) > 0.9
    assert "has 4 classes" in small.refusal("train", "brain")


def test_link_example_holds_every_node_so_far_and_nothing_of_the_future():
    pairs = [("ab", 0), ("ba", 0), ("cd", 2), ("ea", 3), ("ac", 3), ("ca", 3), ("dd", 3)]
    recording = recording_of([(str(n), *ends, time, None) for n, (ends, time) in enumerate(pairs)])
    config = config_of(STEPS, stream={"task": "link"}, nodes={"features": 2})
    *_, (window, predicted, example) = link_examples(recording, config)
    assert (window, predicted, example.snapshot.gap, example.all_nodes) == (2, 3, 2, 5)
    assert example.snapshot.x[:, 0].tolist() == [0, 0, 1, 0]  # out-degrees; a and b are idle
    assert (example.pairs.T.tolist(), example.links.T.tolist()) == (
        [[0, 1], [2, 3]],
        [[0, 2], [0, 4]],
    )

    *_, (_, _, blind) = link_examples(replace(recording, edges=recording.edges.slice(0, 4)), config)
    np.testing.assert_array_equal(blind.snapshot.x, example.snapshot.x)
    np.testing.assert_array_equal(blind.pair_attr, example.pair_attr)


def test_interval_is_that_of_resampled_windows_and_a_lead_is_paired():
    by_window = np.random.default_rng(0).normal(0.5, 0.1, 100)

    def trial(shift):
        return Trial(lambda w: {"m": w @ (by_window + shift) / w.sum()}, by_window)

    by_model = {"ours": [trial(0.01), trial(0.03)], "theirs": [trial(0)]}
    results = summarise(Trials("1/1", list(range(100)), {}, "m", "m", by_model))
    ours, error = results["ours"]["m"], 1.96 * by_window.std() / 10
    assert (ours.mean, ours.std) == pytest.approx((by_window.mean() + 0.02, 0.02 / 2**0.5))
    assert ours.interval == pytest.approx((ours.mean - error, ours.mean + error), abs=0.003)
    assert results["theirs"]["lead"].interval == pytest.approx((0.02, 0.02))
