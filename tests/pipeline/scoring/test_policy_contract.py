"""What every policy must do. A new one is tested by being added to `POLICIES`."""

from dataclasses import replace

import numpy as np
import pytest

from deftstream.pipeline.features.catalog import feature_set_for
from deftstream.pipeline.scoring.active_models import ServedModel
from deftstream.pipeline.scoring.policy import POLICIES, Action, ThresholdPolicy
from deftstream.pipeline.scoring.window_scorer import WindowScorer
from tests.support import config_for, last_context, until

every_policy = pytest.mark.parametrize("policy", POLICIES.values(), ids=POLICIES)


@pytest.fixture(scope="module")
def scored(recording, eager_model):
    """A window that the model has not seen: its context, its features and its score rows."""
    config = config_for(recording)
    context = last_context(until(recording, config, 16), config)
    [result] = WindowScorer(config).score(context, [ServedModel(eager_model)])
    return context, feature_set_for(config).compute(context), result.scores.drop_columns("alert")


def edges_of(snapshot, edges):
    return replace(
        snapshot, edge_index=snapshot.edge_index[:, edges], edge_attr=snapshot.edge_attr[edges]
    )


@every_policy
@pytest.mark.parametrize("count", [0, 1, 300])
def test_each_row_gets_an_action_and_a_list_of_rules(scored, policy, count):
    _, features, rows = scored
    decisions = policy.decide(rows[:count], edges_of(features, np.arange(count)))
    assert len(decisions.actions) == len(decisions.rules) == count
    assert set(decisions.actions.tolist()) <= set(Action)
    assert str(decisions.rules.type) == "list<item: string>" and not decisions.rules.null_count


@every_policy
def test_a_row_is_decided_alike_among_any_others(scored, policy):
    _, features, rows = scored
    some = np.random.default_rng(0).permutation(len(rows))[:150]
    whole, part = (
        policy.decide(rows, features),
        policy.decide(rows.take(some), edges_of(features, some)),
    )
    assert part.actions.tolist() == whole.actions[some].tolist()
    assert part.rules == whole.rules.take(some)


@every_policy
@pytest.mark.parametrize("alerts", [True, False])
def test_the_engine_alerts_on_what_is_not_allowed(scored, recording, eager_model, policy, alerts):
    context, features, rows = scored
    scorer = WindowScorer(config_for(recording))
    scorer.policy = policy
    [result] = scorer.score(context, [ServedModel(eager_model, alerts)])
    flagged = rows["id"].filter(policy.decide(rows, features).alerts).to_pylist()
    assert flagged
    assert result.alerts["id"].to_pylist() == (flagged if alerts else [])


def test_a_score_equal_to_the_threshold_is_reviewed(scored):
    _, features, rows = scored
    rows = rows[:3].set_column(rows.column_names.index("score"), "score", [[0.4, 0.5, 0.6]])
    rows = rows.set_column(rows.column_names.index("threshold"), "threshold", [[0.5] * 3])
    actions = ThresholdPolicy().decide(rows, edges_of(features, np.arange(3))).actions
    assert actions.tolist() == [Action.ALLOW, Action.REVIEW, Action.REVIEW]
