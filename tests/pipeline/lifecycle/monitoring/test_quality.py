"""A card issuer labels only frauds, 7 to 45 days late."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from sklearn.metrics import average_precision_score

from deftstream.pipeline.archive import Archive
from deftstream.pipeline.config import retraining
from deftstream.pipeline.lifecycle.monitoring import LabelledScores, Monitor, measure
from deftstream.pipeline.lifecycle.retraining import RetrainingDataset
from deftstream.pipeline.maintenance import Backfill
from deftstream.pipeline.query import query
from deftstream.pipeline.state import hash_ids
from deftstream.streams.datasets import Simulation, edge_labels
from deftstream.streams.records import DAY
from deftstream.streams.windowing import NEVER
from tests.support import config_for, fit, table

DAYS = 64


@pytest.fixture(scope="module")
def issuer(model, tmp_path_factory):
    world = Simulation(days=2 * DAYS, edges_per_day=300).record()
    config = config_for(world, labels={"mature_after": "45d", "unlabelled": "licit"})
    edges, fraud = world.edges[: 300 * DAYS], world.labels["label"].to_numpy()[: 300 * DAYS] == 1
    delays = np.random.default_rng(0).integers(7 * DAY, 45 * DAY, fraud.sum(), endpoint=True)
    reports = edge_labels(edges.filter(fraud), np.ones(fraud.sum(), bool), delays)

    # On day 62, one report is withdrawn and another is corrected.
    wrong = np.flatnonzero(fraud & (np.arange(len(fraud)) >= 300 * 12))[:2]
    fraud[wrong] = False
    corrections = [
        ("edge", str(row + 1), label, config.spec.start(62))
        for row, label in zip(wrong, (None, 0), strict=True)
    ]
    labels = pa.concat_tables(
        [reports, table("labels", ["kind", "id", "label", "known_at"], corrections)]
    )
    archive = Archive(str(tmp_path_factory.mktemp("archive")), config.axis)
    stream = Backfill(archive, config, model, alerts=True, windows_at_once=5)
    list(stream.run(replace(world, edges=edges, labels=labels), close_all=True))
    return archive, config, fraud


def test_only_mature_unseen_windows_count_and_their_figures_are_the_true_ones(issuer):
    archive, config, fraud = issuer
    report = measure(archive, config, 1_000)
    assert [each.window for each in report.windows] == list(range(9, DAYS - 45))

    scores = query(archive, "FROM scores ORDER BY id::INT")
    for each in [*report.windows, *report.models]:
        windows = range(9, DAYS - 45) if each.window is None else [each.window]
        rows = pc.is_in(scores["window"], pa.array(windows)).to_numpy()
        truth, alerts = fraud[rows], scores["alert"].to_numpy()[rows]
        assert (each.model, each.labelled, each.illicit) == ("1", rows.sum(), truth.sum())
        if truth.any():
            assert each.pr_auc == average_precision_score(truth, scores["score"].to_numpy()[rows])
            assert each.recall == truth[alerts].sum() / truth.sum()
    assert [each.window for each in measure(archive, config, 2).windows] == [17, 18]


def test_monitor_measures_a_window_as_it_matures_and_no_sooner(issuer):
    archive, config, fraud = issuer
    reports = list(Monitor(archive, config, lambda _: 100.0, NEVER).catch_up())
    assert [report.window for report in reports] == list(range(DAYS))
    drops = {
        report.window: a.detail for report in reports for a in report.alarms if a.signal == "pr_auc"
    }
    enough = next(n for n in range(9, DAYS) if fraud[300 * 9 : 300 * (n + 1)].sum() >= 20)
    assert min(drops) == enough + 45

    again = list(Monitor(archive, config, lambda _: 100.0, since=60).catch_up())
    assert again == reports[60:]


def test_monitor_forgets_labels_and_scores_that_it_has_done_with(issuer, monkeypatch):
    archive, config, _ = issuer
    monkeypatch.setattr(retraining, "_RECENT_DAYS", 2)
    impatient = replace(config, labels=replace(config.labels, mature_after="3d"))
    monitor = Monitor(archive, impatient, lambda _: None, NEVER)
    reports = list(monitor.catch_up())
    # The last 3 + 2 + 2 windows, and the two by which a label may precede its edge.
    recent = sum(report.labels for report in reports[-9:])
    keys = np.unique(hash_ids(query(archive, "SELECT id FROM labels")["id"]))
    assert 0 < len(monitor._truth.log.find(keys)[1]) <= recent
    assert len(monitor._truth.log) < sum(report.labels for report in reports)
    assert (
        len(monitor._mature) + len(monitor._immature) + len(monitor._immature_commits) <= 2 + 3 + 1
    )


def test_account_known_for_a_fraud_is_not_presumed_licit_once_its_label_has_expired(
    recording, tmp_path
):
    sections = {
        "stream": {"task": "node"},
        "train": {"epochs": 1},
        "labels": {"unlabelled": "licit"},
    }
    config = config_for(recording, **sections, storage={"retention": "4d"})
    hubs = [("node", f"acct-{n}", 1, config.spec.start(9)) for n in (0, 1)]  # paid every day
    recording = replace(
        recording, labels=table("labels", ["kind", "id", "label", "known_at"], hubs)
    )
    archive, model = Archive(str(tmp_path / "archive"), config.axis), fit(recording, config)
    list(Backfill(archive, config, model, windows_at_once=1).run(recording, close_all=True))
    assert len(query(archive, "FROM labels")) == 0

    others = len(query(archive, 'FROM scores WHERE "window" = 19')) - 2
    assert measure(archive, config, 1).models[0].labelled == others
    assert RetrainingDataset(archive, config, tmp_path).label_counts.licit[19] == others
    list((monitor := Monitor(archive, config, lambda _: None, NEVER)).catch_up())
    assert LabelledScores.look_up([monitor._mature[-1]], monitor._truth).licit == others
