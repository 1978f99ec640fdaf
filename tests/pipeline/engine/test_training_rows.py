"""Only the rows whose labels a model has learnt are `in_sample`."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest

from deftstream.pipeline.archive import Archive
from deftstream.pipeline.benchmarks import fit
from deftstream.pipeline.config import merge
from deftstream.pipeline.engine import Engine, ServedModel, TrainingRows, training_rows
from deftstream.pipeline.lifecycle.evaluation import offline
from deftstream.pipeline.maintenance import Backfill, Verifier
from deftstream.pipeline.query import query
from deftstream.pipeline.sources import encoder_for
from deftstream.streams.datasets import Simulation
from tests.rig import DAY, ORIGIN
from tests.support import backfill, by_account, config_for, policy_of, reloaded, scores_of, until

pytestmark = pytest.mark.slow

HOUR = 3_600 * 10**6


def trained(source, **sections):
    """On windows 0 to 8. It alerts on every row that it may."""
    config = config_for(
        source, **merge({"train": {"scorer": "trees"}, "trees": {"rounds": 3}}, sections)
    )
    model = fit(source, config)
    point = replace(model.detector.operating_point, threshold=0.0)
    return reloaded(replace(model, detector=replace(model.detector, operating_point=point)), config)


@pytest.fixture(scope="module")
def payments(recording):
    """Each label comes with its edge, so that a fit has them all."""
    return replace(
        recording, labels=recording.labels.set_column(3, "known_at", recording.edges["time"])
    )


@pytest.fixture(scope="module")
def cut(payments):
    return config_for(payments).spec.start(8) + 9 * HOUR


def export_of(payments, cut):
    return replace(payments, edges=payments.edges.filter(pc.field("time") < cut))


def assert_seen_until(scores, cut):
    assert scores["in_sample"] == pc.less(scores["time"], cut)
    assert scores["alert"] == pc.invert(scores["in_sample"])


@pytest.mark.parametrize("max_edges", [1_000, 70])
def test_the_afternoon_after_an_export_alerts(payments, cut, max_edges):
    model = trained(export_of(payments, cut))
    config = config_for(payments, window={"max_edges": max_edges})
    results = list(offline.score(payments, config, model))
    assert_seen_until(pa.concat_tables(each.scores for each in results), cut)
    assert [each.summary.in_sample for each in results[7:10]] == [True, False, False]


def test_live_edges_alert_in_the_window_that_a_backfill_left_open(rig, payments, cut):
    rig.model = trained(export := export_of(payments, cut))
    backfill(rig.archive, export, rig.config, rig.model)
    live = payments.edges.filter(pc.field("time") >= cut)[:10]
    rig.send(*encoder_for(rig.config).inputs("edges", live), {"watermark": ORIGIN + 9 * DAY})
    rig.work()
    assert {each["id"] for each in rig.read("alerts")} == set(live["id"].to_pylist())


def test_an_export_without_ids_is_recognised_under_the_topics_ids(payments, cut):
    export = replace(export_of(payments, cut), own_ids=False)
    ids = pc.binary_join_element_wise("live-", payments.edges["id"], "")
    live = replace(payments, edges=payments.edges.set_column(0, "id", ids))
    assert_seen_until(scores_of(live, config_for(live), trained(export)), cut)


def test_an_account_is_unseen_once_it_does_more_in_the_window(payments):
    accounts, cut = by_account(payments), config_for(payments).spec.start(9) - 2 * HOUR
    model = trained(export_of(accounts, cut))
    later = payments.edges.filter((pc.field("time") >= cut) & (pc.field("time") < cut + 2 * HOUR))
    active = {*later["src"].to_pylist(), *later["dst"].to_pylist()}
    scores = scores_of(accounts, config_for(accounts), model).filter(pc.field("window") == 8)
    alerted = set(scores.filter(scores["alert"])["id"].to_pylist())
    assert alerted == active and len(alerted) < len(scores)


@pytest.mark.parametrize("most_exact", [10**6, 700])
def test_another_shards_rows_of_the_same_windows_alert(payments, monkeypatch, tmp_path, most_exact):
    monkeypatch.setattr(training_rows, "MOST_EXACT_ROWS", most_exact)
    config, other = config_for(payments), Simulation(seed=5, days=10, edges_per_day=100).record()
    model = trained(payments)
    assert model.training_rows.exact_from == (7 if most_exact == 700 else 0)
    for shard, source in enumerate((payments, other)):
        backfill(Archive(str(tmp_path), config.axis, shard), source, config, model)
    sql = 'SELECT shard, avg(in_sample::INT) FROM scores WHERE "window" < 9 GROUP BY 1 ORDER BY 1'
    assert query(Archive(str(tmp_path), config.axis), sql).column(1).to_pylist() == [1, 0]


@pytest.mark.parametrize("unlabelled", ["unknown", "licit"])
def test_windows_that_were_too_young_to_learn_from_alert(payments, unlabelled):
    settings = {"labels": {"mature_after": "4d", "unlabelled": unlabelled}}
    frauds = payments.labels.filter(pc.field("label") == 1)
    model = trained(replace(payments, labels=frauds), **settings, train={"split": "12/8"})
    assert model.metadata.fitted == range(16)
    scores = scores_of(payments, config_for(payments), model)
    assert_seen_until(scores, config_for(payments).spec.start(16))


def test_rows_that_a_fair_sample_of_labels_left_out_alert(payments):
    labelled = np.random.default_rng(0).random(len(payments.labels)) < 0.6
    model = trained(replace(payments, labels=payments.labels.filter(labelled)))
    scores = scores_of(payments, config_for(payments), model)
    learnt = labelled & (scores["window"].to_numpy() < 9)
    assert scores["in_sample"].to_pylist() == learnt.tolist()
    assert scores["alert"].to_pylist() == (~learnt).tolist()


def test_a_rule_alerts_on_a_row_that_the_model_has_learnt(payments):
    config = config_for(payments)
    policy, model = policy_of(config, "amount > 200"), trained(payments)
    engine = Engine(config, ServedModel(model), policy=policy)
    result = engine.step(next(payments.windows(config.spec)))
    assert result.summary.in_sample
    large = result.scores.filter(pc.field("amount") > 200)
    assert result.alerts["id"].to_pylist() == large["id"].to_pylist() != []


@pytest.mark.parametrize("rules_alert", [True, False])
def test_verify_repeats_a_commit_whether_or_not_its_rules_alerted_in_sample(
    payments, tmp_path, rules_alert
):
    config, model = config_for(payments), trained(payments)
    job = Backfill(archive := Archive(str(tmp_path), config.axis), config, model, alerts=True)
    job.checkpointed.enforce(policy_of(config, "amount > 200"))
    job.checkpointed.engine.scorer.rules_alert_in_sample = rules_alert
    list(job.run(until(payments, config, 3), close_all=True))
    assert bool(len(query(archive, "FROM alerts"))) == rules_alert
    verifier = Verifier(config, lambda _: model)
    list(verifier.check(archive, range(3)))
    assert (verifier.report.windows, verifier.report.differences) == (3, [])


def test_a_child_has_seen_its_parents_rows_and_none_between_them(monkeypatch):
    def keys(*values):
        return np.array(values, np.uint64)

    parent = TrainingRows.of([(0, keys(1)), (1, keys(2))], recorded_from=0)
    child = TrainingRows.of([(5, keys(4)), (5, keys(3))], recorded_from=5)
    both = TrainingRows.decode(child.after(parent, parent_end=2).encode())
    assert {window: each.tolist() for window, each in both.keys.items()} == {
        0: [1],
        1: [2],
        5: [3, 4],
    }
    assert (both.exact_from, both.recorded_from) == (0, 0)
    # A parent with no record leaves its own windows to the metadata, but not the gap after them.
    assert child.after(None, parent_end=2).recorded_from == 2
    monkeypatch.setattr(training_rows, "_MOST_WINDOWS", 2)
    assert child.after(parent, parent_end=2).recorded_from == 1
