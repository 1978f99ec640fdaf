"""Rules in the worker: before there is a model, as they change, and under `verify`."""

import pyarrow.compute as pc
import pyarrow.parquet as pq

from deftstream.pipeline.config import Home, Rule
from deftstream.pipeline.engine import ALL_WINDOWS, ActiveModels
from deftstream.pipeline.maintenance import Verifier
from deftstream.pipeline.policies import RulesWatcher
from deftstream.pipeline.query import query
from tests.rig import DAY, ORIGIN
from tests.support import aggregate, edge, policy_of

BUSY = """SELECT id, "window", count(*) OVER (
    PARTITION BY src ORDER BY epoch_us(time) RANGE 172799999999 PRECEDING) AS paid FROM edges"""


def differences(rig):
    verifier = Verifier(rig.config, lambda _: rig.model)
    list(verifier.check(rig.archive, ALL_WINDOWS))
    return verifier.report.windows, [each.cause for each in verifier.report.differences]


def test_rules_alert_from_the_first_day_and_change_as_the_stream_runs(rig):
    rig.configure(sections={"aggregates": [aggregate("paid", "src", "count", "", "2d")]})
    large, busy = Rule("large", "amount > 300", "block"), Rule("busy", "paid > 12", "review")
    trial = Rule("trial", "amount < 5", "block", shadow=True)
    rig.active_models = ActiveModels(policy=policy_of(rig.config, large, trial))

    def ids(sql):
        return sorted(query(rig.archive, sql)["id"].to_pylist())

    rig.replay(range(17))
    totals, early = rig.work(), rig.read("alerts")
    assert sorted(each["id"] for each in early) == ids("FROM edges WHERE amount > 300") != []
    assert {(a["model"], a["score"], a["action"], *a["rules"]) for a in early} == {
        ("", 0, "block", "large")
    }
    assert (totals.alerts, totals.scores, rig.read("scores")) == (len(early), 0, [])
    assert (
        ids("FROM rule_hits WHERE shadow_rules = ['trial']")
        == ids("FROM edges WHERE amount < 5")
        != []
    )
    assert differences(rig) == (17, [])

    # The first model scores what was collected, and a new rule reads an aggregate's whole past.
    rig.active_models = ActiveModels(rig.model, policy=policy_of(rig.config, large, busy))
    rig.work()
    rig.replay(range(17, 20))
    rig.work()
    rig.assert_scored_as_offline()
    alerts = [each["id"] for each in rig.read("alerts")]
    assert len(set(alerts)) == len(alerts) and sorted(alerts) == ids("FROM alerts")
    expected = ids(f'FROM ({BUSY}) WHERE paid > 12 AND "window" >= 17')
    assert ids("""FROM alerts WHERE 'busy' IN rules AND "window" >= 17""") == expected != []
    assert differences(rig) == (20, [])

    commits = [each for each in rig.archive.commits(rig.archive.last()) if "alerts" in each.tables]
    for commit in (commits[0], commits[-1]):
        rows = pq.read_table(path := rig.archive.store.locate(commit.tables["alerts"]))
        renamed = pc.split_pattern(rows["action"], ",")
        pq.write_table(rows.set_column(rows.column_names.index("rules"), "rules", renamed), path)
    assert set(differences(rig)[1]) == {
        "Its alerts from before the first model are not those of its rules.",
        "Its alerts name other rules than those that fire.",
    }


def test_an_edge_whose_currency_has_no_rate_is_reviewed(rig, tmp_path):
    edges = {"rates": {"EUR": 1}, "required": ["amount"], "message": {"currency": "ccy"}}
    rig.configure(sections={"edges": edges, "storage": {"archive": str(rig.folder)}})
    rig.active_models = ActiveModels()
    RulesWatcher(Home(tmp_path), rig.config, rig.active_models.enforce)
    sent = [edge(ccy, ORIGIN, amount=5, ccy=ccy) for ccy in ("EUR", "CHF")]
    rig.send(*sent, {"watermark": ORIGIN + DAY})
    rig.work()
    [alert] = rig.read("alerts")
    assert (alert["id"], alert["action"], alert["rules"]) == ("CHF", "review", ["no-rate"])
    assert differences(rig) == (1, [])
