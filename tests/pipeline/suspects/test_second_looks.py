"""A model with a second stage, on rings whose first hops look harmless when they are made."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

from deftstream.models.core import ModelError, pr_auc
from deftstream.pipeline.archive import ARCHIVED, Archive
from deftstream.pipeline.config import Home
from deftstream.pipeline.engine import ActiveModels, Engine, Model, Policy, ServedModel
from deftstream.pipeline.erasure import forgetting
from deftstream.pipeline.explain import ScoreReconstructor, explain, find_score
from deftstream.pipeline.lifecycle.evaluation import OfflineScoring, evaluate, offline
from deftstream.pipeline.lifecycle.registry import Registry
from deftstream.pipeline.lifecycle.retraining import RetrainingDataset, with_targets
from deftstream.pipeline.lifecycle.retraining.job import JobRunner
from deftstream.pipeline.query import query
from deftstream.pipeline.state import hash_ids
from deftstream.streams.datasets import edge_labels
from deftstream.streams.errors import ConfigError
from tests.pipeline.checkpoints.steps import differences, fill, write
from tests.rig import Rig
from tests.rings import DAYS, UNSEEN_FROM
from tests.support import Rule, backfill, config_for, policy_of, stream_into, until

pytestmark = pytest.mark.slow

EVERY = range(10**6)


@pytest.fixture(scope="module")
def config(mule_rings):
    return config_for(mule_rings)


@pytest.fixture(scope="module")
def results(mule_rings, config, two_stage_model):
    return list(offline.score(mule_rings, config, two_stage_model))


@pytest.fixture(scope="module")
def streamed(mule_rings, config, two_stage_model, tmp_path_factory):
    archive = Archive(str(tmp_path_factory.mktemp("rings") / "archive"), config.axis)
    stream_into(archive, mule_rings, config, two_stage_model)
    return archive


def joined(results, name):
    return pa.concat_tables(getattr(each, name) for each in results)


def scores_at(at, recording, config, model):
    rows = OfflineScoring(model, Policy(), at).run(recording, config)
    return pa.concat_tables(each for _, each in rows)


def quality(scores):
    rows = scores.filter((pc.field("window") >= UNSEEN_FROM) & (pc.field("window") < DAYS - 5))
    return pr_auc(np.asarray(pc.starts_with(rows["id"], "ring")), rows["score"].to_numpy())


def test_scores_improve_as_rings_complete_and_never_look_ahead(mule_rings, config, two_stage_model):
    at_close, later = (scores_at(at, mule_rings, config, two_stage_model) for at in ("close", "4d"))
    assert quality(later) > quality(at_close) + 0.05
    cut = scores_at("4d", until(mule_rings, config, 38), config, two_stage_model)
    old_enough = pc.field("window") < 34
    assert cut.filter(old_enough) == later.filter(old_enough)
    with pytest.raises(ConfigError, match="a duration such as"):
        scores_at("soon", mule_rings, config, two_stage_model)


def test_a_payment_alerts_once_and_each_revision_follows_on_from_the_last(results, two_stage_model):
    alerts, revisions = joined(results, "alerts"), joined(results, "revisions")
    assert max(Counter(alerts["id"].to_pylist()).values()) == 1
    standing = {each["id"]: each for each in joined(results, "scores").to_pylist()}
    for each in revisions.to_pylist():
        before, standing[each["id"]] = standing[each["id"]], each
        assert (each["previous"], each["window"]) == (before["score"], before["window"])
        assert 0 < each["revised_in"] - each["window"] < 5  # after which its label is known
    raised = alerts.filter(alerts["revised_in"].is_valid())
    assert raised["id"] == revisions.filter(revisions["alert"])["id"]
    assert pc.min(raised["window"]).as_py() >= two_stage_model.metadata.fitted.stop
    assert pc.min(raised["score"]).as_py() >= two_stage_model.detector.threshold


def test_no_revision_alerts_on_what_a_rule_has_allowed(mule_rings, config, two_stage_model):
    policy = policy_of(config, Rule("small", "amount < 500", "allow"))
    allowed = list(offline.score(mule_rings, config, two_stage_model, policy))
    assert len(joined(allowed, "revisions"))
    assert pc.min(joined(allowed, "alerts")["amount"]).as_py() >= 500


def test_no_revision_ever_alerts_on_a_payment_that_was_backfilled(
    mule_rings, config, two_stage_model, tmp_path
):
    archive = Archive(str(tmp_path), config.axis)
    backfill(archive, until(mule_rings, config, 35), config, two_stage_model, close_all=True)
    write(archive, config, two_stage_model, mule_rings, range(35, 41))
    assert len(query(archive, 'FROM revisions WHERE "window" < 35 AND revised_in >= 35'))
    alerts = query(archive, 'SELECT "window" FROM alerts WHERE revised_in > 0')
    assert pc.min(alerts["window"]).as_py() == 35


def test_alerts_at_the_close_and_by_revisions_share_a_budget(mule_rings, config, two_stage_model):
    model = with_targets(two_stage_model, {"review": "per_day=12"}, ["close"], config)
    assert model.reviser.later_threshold == model.detector.threshold
    alerts = joined(list(offline.score(mule_rings, config, model)), "alerts")
    a_day = len(alerts.filter((pc.field("window") >= 30) & (pc.field("window") < 40))) / 10
    assert 10 < a_day < 14


def test_a_verdict_of_not_fraud_takes_suspicion_back(mule_rings, config, two_stage_model, results):
    def first_hops(results):
        rows = joined(results, "revisions").filter(pc.match_like(pc.field("id"), "ring-%-in"))
        rows = rows.filter(pc.field("revised_in") - pc.field("window") == 4)
        return rows.filter(pc.field("window") >= UNSEEN_FROM)

    edges = mule_rings.edges
    cash_outs = edges.filter(pc.match_like(edges["id"], "ring-%-out%"))
    verdicts = edge_labels(cash_outs, np.zeros(len(cash_outs), bool), 1)
    others = mule_rings.labels.filter(~pc.match_like(pc.field("id"), "ring-%-out%"))
    labels = pa.concat_tables([others, verdicts]).sort_by("known_at")
    cleared = first_hops(offline.score(replace(mule_rings, labels=labels), config, two_stage_model))
    fallen = cleared.filter(pc.field("score") < pc.field("previous"))
    assert len(fallen) > 0.8 * len(cleared) > len(first_hops(results))


def test_a_close_gives_its_cases_the_likely_frauds_that_have_not_alerted(
    mule_rings, config, two_stage_model
):
    policy = policy_of(config, "amount > 0 AND id NOT LIKE 'ring%'")
    point = replace(two_stage_model.detector.operating_point, threshold=1.0)
    mute = replace(two_stage_model.detector, operating_point=point)
    model = replace(two_stage_model, detector=mute, second_stage=None)
    *_, last = (each for each in offline.score(mule_rings, config, model, policy) if each.alerts)
    rings = mule_rings.edges.filter(pc.starts_with(pc.field("id"), "ring"))
    ends = zip(*(hash_ids(rings[end]).tolist() for end in ("src", "dst")), strict=True)
    assert set() < set(map(tuple, last.likely_pairs.tolist())) <= set(ends)


@pytest.mark.parametrize("lookback", [{}, {"suspects": 500, "over": "4d"}])
def test_a_restart_after_every_commit_changes_nothing_and_verifies(
    mule_rings, two_stage_model, tmp_path, lookback
):
    config = config_for(mule_rings, lookback=lookback, window={"max_edges": 150})
    restarted, steady = (Archive(str(tmp_path / name), config.axis) for name in "ab")
    write(restarted, config, two_stage_model, mule_rings, range(31))
    fill(restarted, config, two_stage_model, mule_rings, range(31, 38))
    write(steady, config, two_stage_model, mule_rings, range(38))
    for table in ("scores", "alerts", "revisions", "suspects", "account_scores", "case_log"):
        assert query(restarted, f"FROM {table}") == query(steady, f"FROM {table}"), table
    assert len(query(steady, "FROM alerts WHERE revised_in > 31"))
    assert differences(restarted, config, {"1": two_stage_model}, range(33, 38)) == []


def test_verify_follows_a_change_of_limits_and_what_retention_has_left(
    mule_rings, two_stage_model, tmp_path
):
    sections = [{"suspects": 100}, {"over": "2d"}, {}]
    for n, lookback in enumerate(sections):
        config = config_for(mule_rings, lookback=lookback, storage={"retention": "20d"})
        archive = Archive(str(tmp_path), config.axis)
        last = write(
            archive, config, two_stage_model, mule_rings, [range(3), range(3, 33), range(33, 40)][n]
        )
    assert last.base
    assert differences(archive, config, {"1": two_stage_model}, EVERY) == []


@pytest.mark.parametrize(
    ("table", "column", "cause"),
    [
        ("revisions", "score", "revisions differ"),
        ("revisions", None, "revisions differ"),
        ("suspects", "first_score", "differ"),
    ],
)
def test_verify_finds_altered_rows(
    mule_rings, config, two_stage_model, tmp_path, table, column, cause
):
    archive = Archive(str(tmp_path), config.axis)
    file = tmp_path / write(archive, config, two_stage_model, mule_rings, range(6)).tables[table]
    rows = pq.read_table(file)
    if column:
        rows = rows.set_column(rows.column_names.index(column), column, pc.divide(rows[column], 2))
    pq.write_table(rows if column else rows[:0], file)
    [found] = differences(archive, config, {"1": two_stage_model})
    assert (found.window, cause in found.cause) == (5, True)


def test_through_kafka_first_hops_alert_days_later_and_join_their_rings_case(
    cluster, stream, mule_rings, two_stage_model, results, tmp_path
):
    rig = Rig(cluster, stream, mule_rings, two_stage_model, tmp_path)
    rig.active_models = ActiveModels()
    rig.replay(range(33))
    rig.work()  # these are collected, and scored once there is a model
    rig.active_models = None
    for windows in (range(33, 37), range(37, DAYS)):
        rig.replay(windows)
        rig.work()
    rig.assert_scored_as_offline()
    fields = ("id", "window", "revised_in", "previous", "score", "alert")
    sent = [{name: each[name] for name in fields} for each in rig.read("revisions")]
    assert sent == joined(results, "revisions").select(fields).to_pylist()

    alerts = [each for each in rig.read("alerts") if "revised_in" in each]
    hops = [each for each in alerts if "-in" in each["id"]]
    assert len(hops) > 0.6 * len(alerts) > 10
    case_of = {id: each["case_id"] for each in rig.read("cases") for id in each["added"]}
    held = dict(
        zip(
            *query(rig.archive, "SELECT id, case_id FROM case_alerts").to_pydict().values(),
            strict=True,
        )
    )
    assert case_of.keys() == held.keys()
    late = [each for each in hops if each["revised_in"] - each["window"] >= 3]
    assert len(late) > 10
    for alert in late:
        assert held[alert["id"]] == held[alert["id"].partition("-in")[0] + "-out0"]
        codes = [each["code"] for each in alert["reasons"]]
        assert codes[:2] == ["revised", "dst.suspects"]
        assert f"{alert['revised_in'] - alert['window']} days after" in alert["reasons"][0]["text"]
    assert differences(rig.archive, rig.config, {"1": two_stage_model}, EVERY) == []


def test_a_challenger_reads_the_champions_suspects_and_changes_none(
    mule_rings, config, two_stage_model, results
):
    first_alone = replace(two_stage_model, second_stage=None)
    engine = Engine(config, ServedModel(first_alone))
    engine.challenger = ServedModel(two_stage_model, alerts=False)
    stepped = [engine.step(window) for window in mule_rings.windows(config.spec)]
    assert joined(stepped, "shadow_scores")["score"] == joined(results, "scores")["score"]
    assert not len(joined(stepped, "revisions"))
    log = joined(stepped, "suspect_log")
    assert log["score"] == log["first_score"]


def test_a_revised_alert_is_explained_from_its_first_score(streamed, config, two_stage_model):
    [alert] = query(streamed, "FROM alerts WHERE revised_in > 0 LIMIT 1").to_pylist()
    reconstructor = ScoreReconstructor(streamed, config, lambda _: two_stage_model)
    found = explain(reconstructor, find_score(streamed, "edge", alert["id"]))
    [[first]] = query(
        streamed, f"SELECT any_value(first_score) FROM suspects WHERE id = '{found.id}'"
    )
    assert (found.score, found.revised_in) == (alert["score"], alert["revised_in"])
    assert found.first_score == first.as_py() < found.score
    assert found.score_without < found.score


def test_a_forgotten_mule_leaves_the_graph_and_its_scores_as_they_were(
    mule_rings, config, two_stage_model, results, tmp_path
):
    home = Home(tmp_path)
    archive = Archive(home.archive_uri(config), config.axis)
    write(archive, config, two_stage_model, mule_rings, range(36))
    [[mule]] = query(archive, "SELECT max(dst) FROM alerts WHERE revised_in = 35")
    forgetting.begin(home, config, forgetting.plan(home, config, [mule.as_py()]).ids)
    forgetting.finish(home, config)
    for table in (name for name, schema in ARCHIVED.items() if "dst" in schema.names):
        assert not len(query(archive, f"FROM {table} WHERE '{mule}' IN (src, dst)")), table
    assert differences(archive, config, {"1": two_stage_model}, range(30, 36)) == []


def test_the_gate_and_evaluate_measure_the_scores_that_are_served(
    streamed, mule_rings, config, two_stage_model, results, tmp_path, mlflow_uri, stream
):
    windows = range(33, 36)
    gated = RetrainingDataset(streamed, config, tmp_path).score(two_stage_model, windows)
    served = joined([each for each in results if each.window.index in windows], "scores")
    assert gated.scores == pytest.approx(served["score"].to_numpy(), abs=1e-3)

    config = config_for(mule_rings, stream={"name": stream}, storage={"mlflow": mlflow_uri})
    registry, quiet = Registry(Home(tmp_path), config), lambda *_: None
    found = evaluate(mule_rings, config, registry, 1, ["summed-scores"], quiet, quiet).results
    assert list(found) == [
        "trees",
        "first-stage",
        "revised",
        "summed-scores",
        "summed-scores-revised",
        "arrival",
    ]
    for name, at in (("trees", "close"), ("revised", "3d"), ("arrival", "arrival")):
        rows = scores_at(at, mule_rings, config, two_stage_model)
        rows = rows.filter(pc.field("window") >= UNSEEN_FROM)
        expected = pr_auc(np.asarray(pc.starts_with(rows["id"], "ring")), rows["score"].to_numpy())
        assert found[name]["pr_auc"].mean == pytest.approx(expected, abs=1e-3)


def test_retraining_gives_a_second_stage_to_a_stream_that_had_none(
    streamed, mule_rings, two_stage_model, tmp_path, mlflow_uri, stream
):
    config = config_for(mule_rings, stream={"name": stream}, storage={"mlflow": mlflow_uri})
    registry = Registry(Home(tmp_path), config)
    result = JobRunner(streamed, config, registry).run([], lambda _: None)
    assert result.outcome == "promoted", result.detail
    assert registry.champion().second_stage.later.slope > 0


def test_other_targets_move_the_threshold_of_revisions_too(two_stage_model, config):
    for score in (0.01, 0.99):
        model = with_targets(two_stage_model, {"review": f"score={score}"}, ["close"], config)
        assert model.reviser.later_threshold == score


@pytest.mark.parametrize(
    "name", ["second.json", "second.safetensors", "second.curve.safetensors", "second.trees.json"]
)
def test_a_damaged_second_stage_is_refused(two_stage_model, config, name):
    files = two_stage_model.files()
    for damaged in (
        files | {name: files[name][:-9]},
        {k: v for k, v in files.items() if k != name},
    ):
        with pytest.raises(ModelError, match="second stage"):
            Model.load(damaged, "1", config)
