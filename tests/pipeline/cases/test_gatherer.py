"""Which alerts end in one case. Here a rule raises them: on each payment of 100 or more."""

import random
from collections import defaultdict
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pytest

from deftstream.pipeline.cases import Casebook, CaseGatherer, updates_in
from deftstream.pipeline.engine import Engine
from deftstream.pipeline.state import hash_id
from deftstream.pipeline.suspects import SUSPECT, SuspectGraph
from deftstream.streams.records import DAY, columns
from tests.support import config_of, policy_of, recording_of


def results_of(payments, config, devices=None):
    """Payments are (payer, payee, day, amount). Their ids are their places in the list."""
    rows = [(str(n), a, b, day * DAY + n, sum) for n, (a, b, day, sum) in enumerate(payments)]
    recording = recording_of(rows)
    if devices:
        links = columns.in_rows(pa.array(devices, pa.string()), len(rows), 1)
        position = recording.edges.column_names.index("links")
        field = recording.edges.schema.field(position)
        recording = replace(recording, edges=recording.edges.set_column(position, field, links))
    engine = Engine(config, policy=policy_of(config, "amount >= 100 AND amount != 990"))
    return [engine.step(window) for window in recording.windows(config.spec)]


def log_of(payments, devices=None, **settings):
    links = ["device"] if devices else []
    config = config_of(window={"length": "1d"}, edges={"links": links}, cases=settings)
    gatherer = CaseGatherer(config)
    return pa.concat_tables(map(gatherer.gather, results_of(payments, config, devices)))


def cases_of(payments, devices=None, **settings):
    log, casebook, cases = log_of(payments, devices, **settings), Casebook(), defaultdict(list)
    casebook.add_merges(log)
    for row in log.filter(log["alert"]).to_pylist():
        cases[casebook.survivor(row["case_id"])].append(int(row["id"]))
    return dict(cases)


def test_a_mules_payments_in_and_out_are_one_case_and_a_strangers_another():
    fan_in = [(f"victim-{n}", "mule", n // 3, 200.0) for n in range(9)]
    payments = [*fan_in, ("x", "y", 3, 500.0), ("mule", "boss", 4, 1_800.0), ("a", "mule", 4, 5.0)]
    assert cases_of(payments) == {"C-1": [*range(9), 10], "C-2": [9]}


def test_a_device_ties_payments_that_share_no_account():
    payments = [(f"card-{n}", f"shop-{n}", n, 300.0) for n in range(5)]
    devices = ["phone", None, "phone", None, "laptop"]
    assert list(cases_of(payments, devices).values()) == [[0, 2], [1], [3], [4]]


@pytest.mark.parametrize(("passed_on", "cases"), [(990.0, [[0, 2]]), (9.0, [[0], [2]])])
def test_money_is_followed_through_a_payment_that_raised_no_alert(passed_on, cases):
    chain = [("a", "b", 0, 1_000.0), ("b", "c", 1, passed_on), ("c", "d", 2, 980.0)]
    assert list(cases_of(chain).values()) == cases


@pytest.mark.parametrize(
    ("between", "payees", "cases"),
    [
        ({"score": 0.6}, 1, 1),
        ({"score": 0.01, "label": 1, "labelled_in": 1}, 1, 1),
        ({"score": 0.4}, 1, 2),
        ({"score": 0.6, "label": 0, "labelled_in": 1}, 1, 2),
        ({"score": 0.6, "dst_counterparties": 500}, 1, 2),
        ({"score": 0.6, "window": -6}, 1, 2),
        ({"score": 0.6}, 5, 2),  # it is a weak tie, which draws into no large case
    ],
)
def test_a_likely_fraud_in_the_suspect_graph_ties_the_alerts_at_its_ends(between, payees, cases):
    config = config_of(window={"length": "1d"})
    payments = [*[("a", payee, 0, 200.0) for payee in "bwxyz"[:payees]], ("c", "d", 2, 5_000.0)]
    suspect = np.zeros(1, SUSPECT)
    usual = {"src": hash_id("b"), "dst": hash_id("c"), "label": -1, "may_alert": True}
    for name, value in (usual | between).items():
        suspect[name] = value
    graph, gatherer = SuspectGraph(config.suspect_limits, suspect, 2), CaseGatherer(config)
    pairs = graph.likely_pairs(config.cases.hub_counterparties)
    for result in results_of(payments, config):
        gatherer.gather(replace(result, likely_pairs=pairs))
    assert gatherer.opened == cases


@pytest.mark.parametrize(("customers", "cases"), [(150, 3), (20, 1)])
def test_a_large_shop_does_not_join_strangers(customers, cases):
    usual = [(f"customer-{n}", "shop", 0, 5.0) for n in range(customers)]
    assert len(cases_of(usual + [(f"card-{n}", "shop", 1, 300.0) for n in range(3)])) == cases


def test_nor_does_a_cash_account_or_a_device_that_everybody_uses():
    usual = [("cash", f"customer-{n}", 0, 5.0) for n in range(150)]
    assert len(cases_of(usual + [("cash", f"b{n}", 1, 300.0) for n in range(3)])) == 3
    payments = [(f"a{n}", f"b{n}", n // 150, 5.0 if n < 150 else 300.0) for n in range(153)]
    assert len(cases_of(payments, ["proxy"] * 153)) == 3


def test_an_account_that_is_busy_only_with_alerts_is_no_hub():
    assert len(cases_of([(f"victim-{n}", "mule", n // 60, 200.0) for n in range(180)])) == 1


def test_ties_last_for_the_span():
    payments = [("a", "b", day, 100.0) for day in (0, 3, 6, 10)]
    assert list(cases_of(payments, span="3d").values()) == [[0, 1, 2], [3]]


def test_only_the_latest_leads_are_remembered(monkeypatch):
    payments = [
        ("a", "b", 0, 300.0),
        ("c", "d", 0, 300.0),
        ("a", "e", 1, 700.0),
        ("c", "f", 1, 700.0),
    ]
    monkeypatch.setattr("deftstream.pipeline.cases.gatherer.MOST_LEADS", 1)
    assert list(cases_of(payments).values()) == [[0], [1, 3], [2]]


def test_a_full_case_is_followed_by_another():
    cases = cases_of([("a", "b", 0, 100.0)] * 7, max_alerts=3)
    assert list(map(len, cases.values())) == [3, 3, 1]


def test_the_older_case_survives_a_merge_and_the_topic_says_so():
    payments = [("a", "b", 0, 100.0), ("c", "d", 0, 200.0), ("b", "c", 1, 400.0)]
    assert cases_of(payments) == {"C-1": [0, 1, 2]}
    told = [
        (each.case_id, each.window, each.added, each.merged, each.alerts, each.merged_into)
        for each in updates_in(log_of(payments))
    ]
    assert told == [
        ("C-1", 0, ["0"], [], 1, None),
        ("C-2", 0, ["1"], [], 1, None),
        ("C-2", 1, [], [], 0, "C-1"),
        ("C-1", 1, ["2"], ["C-2"], 3, None),
    ]


def test_two_rings_stay_apart_though_one_payment_links_them():
    rings = [(f"{mule}-{n}", mule, 0, 100.0) for mule in "ab" for n in range(6)]
    assert sorted(map(len, cases_of([*rings, ("a", "b", 1, 5_000.0)]).values())) == [6, 7]


def chain(origin, name, hops, amounts=None):
    accounts = [origin, *(f"{name}-{n}" for n in range(hops))]
    amounts = amounts or [1_000.0] * hops
    return [(a, b, 0, sum) for (a, b), sum in zip(pairwise(accounts), amounts, strict=True)]


def test_a_long_chain_counts_as_one_alert_so_its_origins_next_chain_joins_it():
    assert len(cases_of([*chain("boss", "x", 8), ("boss", "y", 5, 4_000.0)])) == 1
    unrelated_sums = chain("boss", "x", 5, [100.0 * 3**n for n in range(5)])
    assert len(cases_of([*unrelated_sums, ("boss", "y", 5, 4_000.0)])) == 2


def test_two_cases_of_chains_merge_when_a_payment_links_them():
    chains = [hop for boss in "ab" for n in range(3) for hop in chain(boss, f"{boss}{n}", 3)]
    assert list(map(len, cases_of(chains).values())) == [9, 9]
    assert list(map(len, cases_of([*chains, ("a", "b", 1, 5_000.0)]).values())) == [19]


def test_a_case_of_chains_does_not_swallow_a_ring():
    chains = [hop for n in range(3) for hop in chain("a", f"a{n}", 3)]
    ring = [(f"b-{n}", "b", 0, 100.0) for n in range(6)]
    assert len(cases_of([*chains, *ring, ("a", "b", 1, 5_000.0)])) == 2


@pytest.mark.parametrize("seed", range(3))
def test_a_restart_after_any_window_gives_the_same_cases(seed):
    chance, amounts = random.Random(seed), [5.0, 100.0, 980.0, 990.0, 990.0, 1_000.0]

    def account():
        return chance.choice(["hub", *[str(chance.randrange(120))] * 6])

    days = sorted(chance.choice([*range(12), *range(18, 26)]) for _ in range(500))
    payments = [(account(), account(), day, chance.choice(amounts)) for day in days]
    devices = [chance.choice([None, None, str(chance.randrange(200))]) for _ in days]
    cases = {"span": "3d", "hub_counterparties": 12, "max_alerts": 20}
    config = config_of(window={"length": "1d"}, edges={"links": ["device"]}, cases=cases)
    results, steady = results_of(payments, config, devices), CaseGatherer(config)
    logs, opened = [], []
    for result in results:
        logs.append(steady.gather(result))
        opened.append(steady.opened)
    whole = pa.concat_tables(logs).to_pylist()
    assert all(any(row[name] for row in whole) for name in ("merged", "hops"))
    for cut in range(1, len(results)):
        (restarted := CaseGatherer(config)).restore(
            pa.concat_tables(logs[max(cut - 4, 0) : cut]), opened[cut - 1]
        )
        assert [restarted.gather(each) for each in results[cut:]] == logs[cut:]
