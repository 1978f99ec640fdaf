"""Accounts in a stream of payments: their risk, and what a label on one does."""

import csv
from dataclasses import replace
from itertools import product

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

from deftstream.models.core import pr_auc
from deftstream.pipeline.archive import ARCHIVED, Archive
from deftstream.pipeline.config import Home
from deftstream.pipeline.engine import Engine, ServedModel
from deftstream.pipeline.erasure import forgetting
from deftstream.pipeline.lifecycle.evaluation import offline
from deftstream.pipeline.query import query
from deftstream.streams.records import DAY
from tests.pipeline.checkpoints.steps import differences, fill, write
from tests.rig import ORIGIN, Rig
from tests.rings import DAYS
from tests.support import Rule, backfill, config_for, policy_of, recording_of, until

pytestmark = pytest.mark.slow

# Nothing about these stands out: each is (payer, payee, day).
QUIET = {
    "too-old": ("victim", "mule", 29),
    "in": ("victim", "mule", 33),
    "out": ("mule", "onward", 35),
    "beyond": ("onward", "shop", 35),
    "next-in": ("other", "mule", 37),
    "next-out": ("mule", "other", 38),
    "last": ("mule", "shop", 41),
}
CONFIRMED, CLEARED = (1, 36.5), (0, 39.5)


def ticks(day):
    return ORIGIN * 10**6 + int(day * DAY)


def with_mule(rings, *labels):
    """Each of the mule's labels is (label, day)."""
    return plus(rings, QUIET, [("mule", *each) for each in labels])


def plus(recording, payments, labels=(), amount=50.0):
    """Payments are as in `QUIET`, and each label is (account, label, day)."""
    more = recording_of(
        [(id, src, dst, ticks(day + 0.25), amount) for id, (src, dst, day) in payments.items()],
        [("node", account, label, ticks(day)) for account, label, day in labels],
    )
    edges = pa.concat_tables([recording.edges, more.edges]).sort_by("time")
    labels = pa.concat_tables([recording.labels, more.labels]).sort_by("known_at")
    return replace(recording, edges=edges, labels=labels)


def days_of(recording, start, stop):
    time = pc.field("time")
    return replace(
        recording, edges=recording.edges.filter((time >= ticks(start)) & (time < ticks(stop)))
    )


@pytest.fixture(scope="module")
def config(mule_rings):
    return config_for(mule_rings)


@pytest.fixture(scope="module")
def confirmed(mule_rings):
    return with_mule(mule_rings, CONFIRMED)


def run(recording, config, model, *policy):
    """The alerts on the quiet payments by their ids, and all of `account_scores`."""
    results = list(offline.score(recording, config, model, *policy))
    alerts, accounts = (
        pa.concat_tables(getattr(each, name) for each in results)
        for name in ("alerts", "account_scores")
    )
    return alerts.filter(pc.field("id").isin(list(QUIET))).to_pylist(), accounts


def when(alerts):
    return [(each["id"], each["revised_in"]) for each in alerts]


def risks_at(accounts, window):
    rows = accounts.filter(pc.field("window") <= window).to_pylist()
    return {each["id"]: each["score"] for each in rows}


def test_mules_rank_above_other_accounts_before_any_label_names_them(
    mule_rings, config, two_stage_model
):
    alerts, accounts = run(with_mule(mule_rings), config, two_stage_model)
    assert alerts == []
    edges, risks = until(mule_rings, config, 41).edges, risks_at(accounts, 40)
    recent = edges.filter(pc.field("time") >= ticks(40 - config.suspect_limits.memory))
    paid_by_rings = set(recent.filter(pc.starts_with(pc.field("id"), "ring"))["dst"].to_pylist())
    every = edges["dst"].unique().to_pylist()
    truth, scores = zip(*((a in paid_by_rings, risks.get(a, 0)) for a in every), strict=True)
    assert pr_auc(np.array(truth), np.array(scores)) > 0.9
    assert all(each["reasons"] for each in accounts.filter(accounts["alert"]).to_pylist())


@pytest.mark.parametrize("stages", [1, 2])
def test_a_confirmation_holds_later_payments_and_recalls_earlier_ones(
    confirmed, config, two_stage_model, stages
):
    model = two_stage_model if stages == 2 else replace(two_stage_model, second_stage=None)
    alerts, accounts = run(confirmed, config, model)
    held = [(id, None) for id in ("next-in", "next-out", "last")]
    assert when(alerts) == [("in", 36), ("out", 36), *held]
    assert {each["action"] for each in alerts} == {"review"}
    before, after = (risks_at(accounts, window) for window in (35, 36))
    assert max(before.get(id, 0) for id in ("mule", "onward")) < 0.1
    assert after["mule"] == 1 > after["onward"] >= 0.5 > after["victim"] > after.get("shop", 0)
    onward = accounts.filter((pc.field("id") == "onward") & (pc.field("window") == 36))
    assert onward["reasons"][0].as_py()[0] == {
        "code": "received",
        "text": "It received 1 recent suspect payment: 1 from a confirmed account",
    }


def test_a_clearance_ends_the_holds_and_takes_the_risk_back(mule_rings, config, two_stage_model):
    alerts, accounts = run(with_mule(mule_rings, CONFIRMED, CLEARED), config, two_stage_model)
    assert [each["id"] for each in alerts] == ["in", "out", "next-in", "next-out"]
    risks = risks_at(accounts, 39)
    assert risks["mule"] == 0 and max(risks["onward"], risks["victim"]) < 0.1


@pytest.mark.parametrize("at_arrival", [False, True])
def test_a_confirmation_lasts_however_long_the_account_lies_idle(
    mule_rings, config, two_stage_model, at_arrival
):
    idle = 2 * config.history_config.evict_after
    payments = {"next-out": ("mule", "x", idle), "last": ("mule", "x", 3 * idle)}
    labels = [("mule", *CONFIRMED), ("mule", None, 2 * idle)]
    recording = plus(days_of(mule_rings, 35, 37), payments, labels)
    model = two_stage_model.at_arrival() if at_arrival else two_stage_model
    assert when(run(recording, config, model)[0]) == [("next-out", None)]


@pytest.fixture(scope="module")
def unsuspecting(two_stage_model):
    """A model by which no quiet payment is a suspect until it is recalled."""
    detector = two_stage_model.detector
    point = replace(detector.operating_point, bias=detector.operating_point.bias - 3)
    return replace(two_stage_model, detector=replace(detector, operating_point=point))


def test_a_clearance_vouches_for_a_payment_that_is_recalled_later(mule_rings, config, unsuspecting):
    payments = {"a": ("mule", "shop", 34), "b": ("mule", "onward", 34)}
    labels = [("shop", 0, 35.5), ("onward", 0, 33.5), ("mule", *CONFIRMED)]
    _, accounts = run(plus(days_of(mule_rings, 33, 37), payments, labels), config, unsuspecting)
    risks = risks_at(accounts, 36)
    assert risks["shop"] == 0 and risks["onward"] >= 0.5


def test_scoring_at_arrival_recalls_by_the_scores_of_the_close(confirmed, config, unsuspecting):
    engines = [Engine(config, ServedModel(m)) for m in (unsuspecting, unsuspecting.at_arrival())]
    for engine, window in product(engines, days_of(confirmed, 33, 37).windows(config.spec)):
        engine.step(window)
    at_close, at_arrival = (each.suspects.graph.records for each in engines)
    assert (at_close["added_in"] > at_close["window"]).any()
    assert at_close["first"].tolist() == at_arrival["first"].tolist()


def test_a_risk_that_does_not_change_is_published_once_in_each_lookback(
    mule_rings, config, two_stage_model
):
    daily = {f"daily-{day}": (f"victim-{day}", "mule", day) for day in range(36, 60)}
    recording = plus(days_of(mule_rings, 35, 37), daily, [("mule", *CONFIRMED)])
    accounts = run(recording, config, two_stage_model)[1].filter(pc.field("id") == "mule")
    assert accounts["window"].to_pylist() == [36, 42, 48, 54]


def test_a_label_in_a_window_without_payments_is_news_at_the_next_close_and_verifies(
    mule_rings, two_stage_model, tmp_path
):
    config = config_for(mule_rings, lookback={"over": "70d"})  # so that few looks are regular
    before = days_of(mule_rings, 34, 38)
    accounts = before.edges.filter(pc.field("amount") > 130)["dst"].unique().to_pylist()[:200]
    later = {f"later-{n}": (account, "shop", 40) for n, account in enumerate(accounts)}

    def revisions(name, payments, *labels):
        labels = [(account, *each) for each in labels for account in accounts]
        archive = Archive(str(tmp_path / name), config.axis)
        write(archive, config, two_stage_model, plus(before, payments, labels, 150.0), range(41))
        assert differences(archive, config, {"1": two_stage_model}, range(41)) == []
        return query(archive, "SELECT id FROM revisions WHERE revised_in = 40 ORDER BY id")

    other = {"other": ("a", "b", 40)}
    assert revisions("idle", other, (1, 39.5)) == revisions("busy", other, (1, 40.1))
    assert len(revisions("cleared", later, (1, 38.5), (0, 39.5)))


def test_a_rule_that_allows_outranks_a_confirmation(confirmed, config, two_stage_model):
    policy = policy_of(config, Rule("paid-in", "dst = 'mule'", "allow"))
    alerts, _ = run(confirmed, config, two_stage_model, policy)
    assert [each["id"] for each in alerts] == ["out", "next-out", "last"]


def test_at_arrival_a_label_holds_only_what_comes_after_it(mule_rings, config, two_stage_model):
    alerts, _ = run(with_mule(mule_rings, (1, 37.5)), config, two_stage_model.at_arrival())
    assert [each["id"] for each in alerts] == ["next-out", "last"]


def test_a_backfilled_payment_is_recalled_but_never_alerts(
    confirmed, config, two_stage_model, tmp_path
):
    archive = Archive(str(tmp_path), config.axis)
    backfill(archive, until(confirmed, config, 35), config, two_stage_model, close_all=True)
    write(archive, config, two_stage_model, confirmed, range(35, 37))
    of_mule = "SELECT DISTINCT id FROM {} WHERE 'mule' IN (src, dst) ORDER BY id"
    assert query(archive, of_mule.format("alerts"))["id"].to_pylist() == ["out"]
    assert "in" in query(archive, of_mule.format("suspects"))["id"].to_pylist()


def test_restarts_change_nothing_and_a_forgotten_mule_still_verifies(
    mule_rings, config, two_stage_model, tmp_path
):
    recording, home = with_mule(mule_rings, CONFIRMED, CLEARED), Home(tmp_path)
    restarted = Archive(home.archive_uri(config), config.axis)
    steady, models = Archive(str(tmp_path / "steady"), config.axis), {"1": two_stage_model}
    write(restarted, config, two_stage_model, recording, range(35))
    fill(restarted, config, two_stage_model, recording, range(35, 41))
    write(steady, config, two_stage_model, recording, range(41))
    for table in ("alerts", "revisions", "suspects", "account_scores", "case_log"):
        assert query(restarted, f"FROM {table}") == query(steady, f"FROM {table}"), table
    assert differences(restarted, config, models, range(35, 41)) == []

    forgetting.begin(home, config, forgetting.plan(home, config, ["mule"]).ids)
    forgetting.finish(home, config)
    for table in (name for name, schema in ARCHIVED.items() if "id" in schema.names):
        assert "'mule'" not in str(query(restarted, f"FROM {table}").to_pylist()), table
    assert differences(restarted, config, models, range(35, 41)) == []


def test_verify_finds_an_altered_risk(mule_rings, config, two_stage_model, tmp_path):
    archive = Archive(str(tmp_path), config.axis)
    last = write(archive, config, two_stage_model, mule_rings, range(6))
    rows = pq.read_table(file := tmp_path / last.tables["account_scores"])
    pq.write_table(rows[1:], file)
    [found] = differences(archive, config, {"1": two_stage_model})
    assert (found.window, "accounts' scores" in found.cause) == (5, True)


def test_through_kafka_the_topic_has_what_offline_scoring_gives(
    cluster, stream, confirmed, config, two_stage_model, tmp_path
):
    rig = Rig(cluster, stream, confirmed, two_stage_model, tmp_path)
    for windows in (range(35), range(35, DAYS)):
        rig.replay(windows)
        rig.work()
    alerts, accounts = run(confirmed, config, two_stage_model)
    assert [{k: v for k, v in each.items() if k != "v"} for each in rig.read("account_scores")] == (
        accounts.to_pylist()
    )
    sent = {each["id"]: each for each in rig.read("alerts") if each["id"] in QUIET}
    assert list(sent) == [each["id"] for each in alerts]
    codes = {id: each["reasons"][0]["code"] for id, each in sent.items()}
    assert codes == {
        id: "src.confirmed" if QUIET[id][0] == "mule" else "dst.confirmed" for id in sent
    }
    cases = query(rig.archive, f"SELECT DISTINCT case_id FROM case_alerts WHERE id IN {(*sent,)}")
    assert len(cases) == 1


@pytest.fixture
def export(mule_rings, tmp_path):
    edges = until(with_mule(mule_rings), config_for(mule_rings), 38).edges
    edges = edges.filter(pc.field("time") >= ticks(20))
    columns = {name: edges[name] for name in ("id", "src", "dst", "amount")}
    columns["time"] = edges["time"].cast(pa.timestamp("us", "UTC"))
    labels = pc.starts_with(edges["id"], "ring").cast(pa.int8())
    columns["label"] = pc.if_else(pc.is_in(edges["id"], pa.array(QUIET)), None, labels)
    pq.write_table(pa.table(columns), tmp_path / "payments.parquet")
    return tmp_path / "payments.parquet"


def test_from_a_file_of_mules_to_a_file_of_risks(cli, export, tmp_path):
    (mules := tmp_path / "mules.csv").write_text("iban;confirmed_at\r\nmule;2024-02-06 12:00\r\n")
    cli.json("init", export, "--account-labels", mules, "--label-delay", "1d", "--window", "1d")
    cli.setenv({"DEFTSTREAM_TREES__ROUNDS": "10", "DEFTSTREAM_ARRIVAL__ENABLED": "false"})
    cli.json("train", export, "--scorer", "trees", "--split", "5/4", "--promote")
    totals = cli.json("score", export, "--out", "s.csv", "--accounts-out", "a.csv", "--at", "7d")
    scores, accounts = (
        list(csv.DictReader((tmp_path / name).read_text().splitlines()))
        for name in ("s.csv", "a.csv")
    )
    alerted = [each["id"] for each in scores if each["id"] in QUIET and each["alert"] == "true"]
    assert alerted == ["too-old", "in", "out", "next-in"]
    assert totals["account_scores"] == len(accounts)
    *_, mule = (each for each in accounts if each["id"] == "mule")
    assert float(mule["score"]) == 1 and "confirmed as illicit" in mule["reasons"]
    for flags, cause in (
        (("--accounts-out", mules), "would overwrite the input"),
        (("--accounts-out", "s.csv"), "would overwrite the scores"),
        (("--accounts-out", "a.csv", "--at", "arrival"), "at the close or later"),
    ):
        assert cause in cli.refusal("score", export, "--out", "s.csv", *flags)
    mules.write_text("iban;date\nmule;2024-02-06\n")
    assert "labels.accounts.known_at" in cli.refusal("score", export, "--out", "s.csv")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("iban\nmule\n", "must say when each account was confirmed"),
        ("iban,confirmed_at\nmule,2024-02-06\nonward,\n", "'onward' has no confirmed_at"),
    ],
)
def test_an_account_needs_the_date_of_its_label(cli, export, tmp_path, text, cause):
    (mules := tmp_path / "mules.csv").write_text(text)
    assert cause in cli.refusal("init", export, "--account-labels", mules, "--window", "1d")
