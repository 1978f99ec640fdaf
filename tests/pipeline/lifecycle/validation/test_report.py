"""A version's validation report."""

import re
from dataclasses import replace
from html import unescape

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from pyarrow import csv
from sklearn.metrics import average_precision_score

from deftstream.pipeline.config import Home
from deftstream.pipeline.lifecycle.registry import Registry
from deftstream.pipeline.lifecycle.training import RecordedTrainingSource
from deftstream.pipeline.lifecycle.validation import latest_report, replay, write_report
from deftstream.pipeline.lifecycle.validation.figures import Measurement
from tests.support import config_for, register, scores_of


def words(page):
    return " ".join(unescape(re.sub(r"<[^>]*>", " ", page)).split())


def measured(recording, model, champion=None):
    config = config_for(recording)
    source = RecordedTrainingSource(recording, config.spec)
    rows = replay.replay_unseen([source], config, model, champion, lambda *_: None)
    return Measurement.of(rows, model, config)


def test_its_figures_are_those_of_the_versions_own_scores_on_what_it_has_not_seen(recording, model):
    found = measured(recording, model, model)
    scores = scores_of(recording, found.config, model).filter(~pc.field("in_sample"))
    labelled = scores.join(recording.labels.select(["id", "label"]), "id", join_type="inner")
    assert found.rows.counts.total() == len(scores)
    assert found.rows.counts["fraud"] == pc.sum(labelled["label"]).as_py()
    quality = found.quality()["close"]["pr_auc"]
    expected = average_precision_score(labelled["label"], labelled["score"])
    assert quality.value == pytest.approx(expected, abs=0.03)  # its state has had less of a past
    assert quality.low < quality.value < quality.high
    leads = {(each.rival, each.moment): each for each in found.comparisons()}
    assert leads["champion.close", "close"].lead == (0, 0, 0)
    assert leads["guessing", "arrival"].theirs.value == pytest.approx(np.mean(labelled["label"]))
    assert sum(each.frauds for each in found.by_period()) == found.rows.counts["fraud"]


def test_an_alert_that_a_revision_raised_is_never_taken_back(mule_rings, two_stage_model):
    found = measured(mule_rings, two_stage_model)
    raised = found.rows.columns["raised_later"] & (found.rows.columns["label"] == 1)
    found.rows.scores["revised"][:] = 0
    recall = {at: each["recall"].value for at, each in found.quality().items()}
    gained = (recall["revised"] - recall["close"]) * found.rows.counts["fraud"]
    assert raised.any() and gained == pytest.approx(raised.sum())


def test_a_sample_stands_for_all_rows(recording, model, monkeypatch):
    whole = measured(recording, model)
    monkeypatch.setattr(replay, "MOST_ROWS", whole.rows.counts.total() // 3)
    sample = measured(recording, model)
    assert sample.is_sampled and sample.rows.counts == whole.rows.counts
    ours, theirs = (each.curve("close") for each in (sample, whole))
    assert ours.illicit[-1] == theirs.illicit[-1]
    precisions = [each.quality()["close"]["precision"].value for each in (sample, whole)]
    assert precisions[0] == pytest.approx(precisions[1])
    assert ours.rows[-1] == pytest.approx(theirs.rows[-1], rel=0.1)


def test_it_is_one_file_in_the_run_and_names_kinds_as_text(recording, model, mlflow_uri, tmp_path):
    frauds = recording.labels.filter(pc.field("label") == 1)["id"]
    kinds = ["<b>scam", "theft"] * len(frauds)
    table = pa.table({"id": frauds, "Fraud Type": kinds[: len(frauds)]})
    csv.write_csv(table, file := tmp_path / "labels.csv")
    labels = {"file": {"path": str(file), "id": "id"}}
    config = config_for(recording, storage={"mlflow": mlflow_uri}, stream={"name": tmp_path.name})
    config = replace(config, labels=config_for(recording, labels=labels).labels)
    registry = Registry(Home(tmp_path), config)
    registry.promote(register(registry, model))
    version = register(registry, model)
    first = write_report(registry, version, config)
    assert first.unseen_frauds == 0 and "Not measured" in first.html
    report = write_report(
        registry, version, config, [RecordedTrainingSource(recording, config.spec)]
    )
    assert latest_report(registry, version, config) == report.html != first.html
    assert registry.load(version).digest in report.html and "Version 1, the champion" in report.html
    assert "<b>scam" in words(report.html) and "<b>scam" not in report.html
    addresses = re.findall(r'(?:src|href)="(.{5})', report.html)
    assert addresses == ["data:"] * 4 and "<script" not in report.html


def test_the_command_refuses_mistakes_and_needs_no_archive(cli):
    cli.json("train", "simulated", "--split", "3/3", "--scorer", "trees")
    assert "a .html file" in cli.refusal("models", "report", "1", "--out", "payments.csv")
    assert "no model version 7" in cli.refusal("models", "report", "7")
    written = cli.json("models", "report", "1")
    assert written["unseen_frauds"] == 0 and written["artifact"].startswith("reports/")
