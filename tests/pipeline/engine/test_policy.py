"""Which action wins, and what an alert says of the rules."""

from dataclasses import replace

import numpy as np
import pytest

from deftstream.models.core import Thresholds
from deftstream.pipeline.conditions import Values
from deftstream.pipeline.config import Rule
from deftstream.pipeline.engine import ACTIONS, Engine, Policy, ServedModel
from tests.support import by_account, config_for, config_of, policy_of


@pytest.mark.parametrize(
    ("fired", "score", "action"),
    [
        ([], 0.49, "allow"),
        ([], 0.5, "review"),
        ([], 0.9, "block"),
        ([], np.nan, "allow"),
        (["review"], 0.1, "review"),
        (["review"], 0.95, "block"),
        (["review", "block"], np.nan, "block"),
        (["block", "review"], 0.6, "block"),
        (["block", "allow", "review"], 0.99, "allow"),
    ],
)
def test_allow_outranks_block_and_block_outranks_review(fired, score, action):
    rules = [Rule(f"{each}-it", "TRUE", each) for each in fired]
    rules += [Rule("idle", "FALSE", "block"), Rule("trial", "TRUE", "allow", shadow=True)]
    policy = policy_of(config_of(), *rules)
    decisions = policy.decide(Values(1, None), np.array([score]), Thresholds(0.5, 0.9))
    named = [f"{each}-it" for each in fired]
    assert (ACTIONS[decisions.actions[0]], policy.names(decisions, 0)) == (
        action,
        (named, ["trial"]),
    )
    as_columns = {name: each[0].as_py() for name, each in policy.columns(decisions).items()}
    assert as_columns == {"action": action, "rules": named, "shadow_rules": ["trial"]}


@pytest.mark.parametrize(
    ("allows", "blocks", "only_allows"),
    [
        ("src IN VIP", "FALSE", True),
        ("NOT amount > 5 AND NOT (src NOT IN vip)", "dst = 'vip'", True),
        ("NOT (amount > 5 OR src IN vip)", "FALSE", False),
        ("src IN vip", "dst IN vip", False),
        ("amount > 5", "FALSE", False),
    ],
)
def test_a_list_only_allows_if_every_rule_that_reads_it_favours_its_entries(
    allows, blocks, only_allows
):
    rules = Rule("a", allows, "allow"), Rule("b", blocks, "block")
    assert policy_of(config_of(), *rules, vip=("x",)).only_allows("Vip") == only_allows


def test_the_digest_follows_rules_and_lists():
    config = config_of()
    digests = [
        policy_of(config, when, bad=entries).digest
        for when, entries in (
            ("src IN bad", ("a",)),
            ("src IN bad", ("b",)),
            ("dst IN bad", ("a",)),
        )
    ]
    assert len({*digests, Policy().digest}) == 4
    assert digests[0] == policy_of(config, "src IN bad", bad=("a",)).digest


def alerts_of(recording, config, model, policy):
    engine = Engine(config, model and ServedModel(model), with_reasons=True, policy=policy)
    return [
        row for w in recording.windows(config.spec) for row in engine.step(w).alerts.to_pylist()
    ]


def test_an_alert_gives_its_rules_first_and_the_models_reasons_only_above_the_threshold(
    recording, eager_model
):
    config = config_for(recording, window={"max_edges": 200})
    large = Rule("large", "amount  >\n100", "block")
    told = Rule("told", "amount > 100", "review", reason="A large sum")
    alerts = alerts_of(recording, config, eager_model, policy_of(config, told, large))
    kinds = {(each["amount"] > 100, each["score"] >= each["threshold"]) for each in alerts}
    assert kinds == {(True, True), (True, False), (False, True)}
    for alert in alerts:
        by_rule = [each["text"] for each in alert["reasons"] if each["code"].startswith("rule.")]
        assert (len(alert["reasons"]) > len(by_rule)) == (alert["score"] >= alert["threshold"])
        assert by_rule or not alert["in_sample"]
        if 100 < alert["amount"] < 1e5 and not alert["amount"].is_integer():
            found = f"(amount = {alert['amount']:,.2f})"
            assert by_rule == [f"Rule large: amount > 100 {found}", f"A large sum {found}"]
            assert (alert["action"], alert["rules"]) == ("block", ["told", "large"])
        elif alert["amount"] <= 100:
            assert (alert["action"], alert["rules"], by_rule) == ("review", [], [])


def test_a_models_second_threshold_blocks(recording, eager_model):
    config = config_for(recording)
    scores = sorted(each["score"] for each in alerts_of(recording, config, eager_model, None))
    point = replace(eager_model.detector.operating_point, block_threshold=scores[-5])
    strict = replace(eager_model, detector=replace(eager_model.detector, operating_point=point))
    blocked = [
        a["score"] for a in alerts_of(recording, config, strict, None) if a["action"] == "block"
    ]
    assert sorted(blocked) == scores[-5:]


def test_accounts_can_be_listed_too(recording):
    accounts = by_account(recording)
    config, watched = config_for(accounts), recording.edges["src"][0].as_py()
    alerts = alerts_of(accounts, config, None, policy_of(config, "id IN seen", seen=(watched,)))
    assert {(each["kind"], each["id"], each["model"]) for each in alerts} == {("node", watched, "")}
