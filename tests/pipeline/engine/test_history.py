"""History, seen through the features of set 1. A window is ten steps."""

import numpy as np
import pytest

from deftstream.pipeline.features import feature_set_for
from tests.support import STEPS, config_of, history_for, recording_of

CONFIG = config_of(
    STEPS,
    window={"length": 10},
    history={"features": "v1", "half_lives": [1], "label_horizon": 50, "evict_after": 80},
    nodes={"features": 1},
)


def observe(edges=(), labels=(), nodes=()):
    history = history_for(CONFIG)
    windows = recording_of(edges, labels, nodes).windows(CONFIG.spec)
    return {window.index: history.advance(window) for window in windows}


def features_of(step, account):
    feature_set, context = feature_set_for(CONFIG), step.context
    row = feature_set.compute(context).x[context.node_rows()["id"].to_pylist().index(account)]
    return dict(zip(feature_set.column_names["nodes"], row.tolist(), strict=True))


def applied(steps):
    rows = [row for each in steps.values() for row in each.context.applied_labels.to_pylist()]
    return [(row["id"], row["label"], row["applied_window"]) for row in rows]


PAY, LOOK = ("1", "a", "b", 5, 8.0), ("2", "a", "c", 35, None)


def test_past_activity_decays_and_excludes_the_window_itself():
    a = features_of(observe([PAY, LOOK])[3], "a")
    assert (a["out_count.1w"], a["out_amount.1w"], a["in_count.1w"]) == (1 / 8, 1, 0)
    assert (a["out_degree"], a["age"], a["since_out"], a["new"]) == (1, 3, 25, 0)


@pytest.mark.parametrize(
    ("labels", "illicit", "licit"),
    [
        ([(1, 15)], 1 / 8, 0),
        ([(1, 39)], 1 / 8, 0),  # known just before the window ends
        ([(1, 40)], 0, 0),
        ([(1, 15), (1, 25)], 1 / 8, 0),  # confirmed
        ([(1, 15), (0, 25)], 0, 1 / 8),  # corrected
        ([(1, 15), (0, 16)], 0, 1 / 8),  # within one window
        ([(1, 15), (None, 25)], 0, 0),  # withdrawn
    ],
)
def test_last_label_known_by_the_windows_end_holds(labels, illicit, licit):
    a = features_of(observe([PAY, LOOK], [("edge", "1", *each) for each in labels])[3], "a")
    assert (a["out_illicit.1w"], a["out_licit.1w"]) == (illicit, licit)


@pytest.mark.parametrize("known_at", [-20, 6])
def test_label_that_comes_with_or_before_its_edge_waits_for_the_next_window(known_at):
    steps = observe([PAY, LOOK], [("edge", "1", 1, known_at)])
    assert features_of(steps[0], "a")["out_illicit.1w"] == 0
    assert features_of(steps[3], "a")["out_illicit.1w"] == 1 / 8
    assert applied(steps) == [("1", 1, 1)]


@pytest.mark.parametrize(("known_at", "expected"), [(59, [("1", 1, 5)]), (60, [])])
def test_label_past_the_horizon_is_not_applied(known_at, expected):
    assert (
        applied(observe([PAY], [("edge", "1", 1, known_at), ("edge", "nobody", 1, 20)])) == expected
    )


def test_node_label_and_own_features_persist():
    steps = observe([LOOK], [("node", "a", 1, 12)], [("a", 1, [1.0]), ("a", 2, [2.5])])
    a, c = features_of(steps[3], "a"), features_of(steps[3], "c")
    assert (a["known_illicit"], a["own.0"], c["payers.known_illicit"]) == (1, 2.5, 1)
    assert np.isnan(c["own.0"])


@pytest.mark.parametrize(("time", "new"), [(89, 0), (90, 1)])
def test_idle_account_is_forgotten(time, new):
    assert features_of(observe([PAY, ("2", "a", "c", time, None)])[time // 10], "a")["new"] == new


def test_repeated_id_counts_once_and_other_content_under_it_is_a_conflict():
    earlier_but_sent_later = ("1", "a", "b", 4, 8.0)
    same_pair = ("3", *PAY[1:])
    steps = observe([PAY, PAY, earlier_but_sent_later, same_pair, ("1", "a", "b", 15, 8.0)])
    assert steps[0].context.window.edges.select(["id", "offset"]).to_pydict() == {
        "id": ["1", "3"],
        "offset": [0, 3],
    }
    assert (steps[0].duplicates, steps[0].conflicts["offset"].to_pylist()) == (1, [2])
    assert (len(steps[1].context.window.edges), len(steps[1].conflicts)) == (0, 1)
