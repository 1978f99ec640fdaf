import numpy as np
import pytest

from deftstream.pipeline.config import SuspectLimits
from deftstream.pipeline.suspects import (
    AT_ARRIVAL,
    FLOOR,
    SUSPECT,
    Evidence,
    Neighbourhoods,
    Risks,
    SuspectGraph,
    Suspicion,
)
from deftstream.streams.windowing import NEVER

LIMITS = SuspectLimits(over=14, memory=28, most=2_900)


def suspects(window, *payments):
    """Each payment is (payer, payee, first score). Their keys count from the window's thousand."""
    records = np.zeros(len(payments), SUSPECT)
    records["src"], records["dst"], records["first"] = zip(*payments, strict=True)
    records["key"] = 1_000 * window + np.arange(len(payments))
    records["window"] = records["time"] = window
    records["label"], records["labelled_in"], records["amount"] = -1, NEVER, 10
    records["added_in"], records["score"] = window, records["first"]
    records["src_label"] = records["dst_label"] = -1
    return records


def graph_of(window, *payments):
    return SuspectGraph(LIMITS).at(window).joined_by(suspects(window, *payments))


def labels(window, *pairs, of_accounts=False):
    kind = [("key", "u8"), ("window", "i8"), ("label", "i1")]
    given = np.array([(key, window, label) for key, label in pairs], kind)
    both = (given[:0], given) if of_accounts else (given, given[:0])
    return Evidence(window, 1, np.empty(0, SUSPECT), *both)


def features(graph, position):
    return Neighbourhoods(graph, 14, 1).around(np.array([position])).features[0]


@pytest.mark.parametrize("limits", [LIMITS, SuspectLimits(over=336, memory=672, most=2_900)])
def test_a_flood_raises_the_bar_and_leaves_the_weeks_before_it(limits):
    rng, graph = np.random.default_rng(0), SuspectGraph(limits)
    graph = graph.at(0).joined_by(suspects(0, (1, 2, 0.5)))
    for window in range(1, limits.memory // 2):
        first = rng.uniform(0, 1, 1_000)
        chosen = graph.choose(window, first, np.zeros(len(first), bool))
        assert first[chosen].min(initial=1) > 0.85
        graph = graph.at(window).joined_by(
            suspects(window, *[(3, 4, each) for each in first])[chosen]
        )
    assert graph.records["window"][0] == 0
    assert len(graph) > limits.most / 3


def test_a_confirmed_accounts_flood_has_no_more_than_the_quota():
    graph = SuspectGraph(limits := SuspectLimits(over=336, memory=672, most=2_900))
    for window in range(limits.period):
        flood = suspects(window, *[(1, 2, 0.0)] * 80)
        flood["src_label"] = 1
        chosen = graph.choose(window, flood["first"], np.ones(80, bool))
        graph = graph.at(window).joined_by(flood[chosen])
    assert len(graph) == limits.quota


def test_the_graph_is_bounded_in_size_and_in_age_and_takes_nothing_negligible():
    graph = graph_of(0, *[(1, 2, 0.5)] * 2_000)
    graph = graph.at(1).joined_by(suspects(1, *[(1, 2, 0.5)] * 2_000))
    assert np.bincount(graph.records["window"]).tolist() == [900, 2_000]
    assert len(graph.at(29)) == 2_000
    first, held = np.array([FLOOR / 2, FLOOR, np.nan, 0]), np.array([0, 0, 0, 1], bool)
    assert graph.choose(2, first, held).tolist() == [1, 3]


def test_a_label_replaces_suspicion_from_its_window_on_and_a_withdrawal_brings_it_back():
    graph = graph_of(1, (1, 2, 0.3), (2, 3, 0.4), (3, 4, 0.5))
    graph, changed = graph.labelled(labels(2, (1_000, 1), (1_001, 0), (7, 1)), 180)
    assert (changed.tolist(), graph.suspicion.tolist()) == ([0, 1], [0.3, 0.4, 0.5])
    graph = graph.at(2)
    assert graph.suspicion.tolist() == [1, 0, 0.5]
    graph, _ = graph.at(3).labelled(labels(3, (1_001, -1)), 180)
    assert graph.suspicion.tolist() == [1, 0.4, 0.5]
    assert not len(graph.labelled(labels(9, (1_002, 1)), horizon=7)[1])  # it is of another edge


def test_a_cleared_payment_leaves_its_neighbours_as_if_it_had_never_been_suspect():
    both = graph_of(1, (1, 2, 0.01), (2, 3, 0.9))
    both = both.at(2)
    alone = SuspectGraph(LIMITS, both.records[:1], 2)
    cleared, _ = both.labelled(labels(2, (1_001, 0)), 180)
    assert (
        features(cleared, 0).tolist() == features(alone, 0).tolist() != features(both, 0).tolist()
    )


def test_suspicion_at_the_ends_and_between_them_is_that_of_the_adjacency_matrix():
    rng, accounts = np.random.default_rng(0), 12
    adjacency = rng.uniform(0.2, 1, (accounts, accounts)) * (rng.random((accounts, accounts)) < 0.3)
    adjacency = np.triu(adjacency, 1) + np.tril(adjacency, -1) * (adjacency.T == 0)
    src, dst = adjacency.nonzero()
    graph = graph_of(0, *zip(src, dst, adjacency[src, dst], strict=True))
    for n, (payer, payee) in enumerate(zip(src, dst, strict=True)):
        others = adjacency.copy()
        others[payer, payee] = 0
        sides, found = (others, others.T), features(graph, n)
        sums = [side[end].sum() for end in (payer, payee) for side in sides]
        two = [(last @ first.T)[payee, payer] for last in sides for first in sides]
        three = [(a @ b @ c.T)[payee, payer] for a in sides for b in sides for c in sides]
        assert found[:36:9] == pytest.approx(100 * np.array(sums), rel=1e-4)
        assert found[40:52] == pytest.approx(1_000 * np.array(two + three), rel=1e-4)


def test_a_hub_passes_on_only_its_strongest_suspects():
    weak, strong = (
        [(n, 1, 0.01) for n in range(10, 2_000)],
        [(n, 1, 0.5) for n in range(3_000, 3_024)],
    )
    graph = graph_of(0, (2, 1, 0.002), *weak[:900], *strong, *weak[900:])
    without = graph_of(0, (2, 1, 0.002), *strong)
    assert features(graph, 0).tolist() == features(without, 0).tolist()


def test_a_payment_finds_at_arrival_what_its_accounts_have_paid_and_received():
    graph = graph_of(1, (1, 2, 0.3), (5, 2, 0.2), (2, 3, 0.4), (3, 4, 0.5))
    graph, _ = graph.labelled(labels(2, (1_001, 1)), 180)  # which came with that close
    src, dst = np.array([[2, 8], [4, 9]], np.uint64)
    known, strangers = Suspicion(graph, 1).found_by(src, dst, np.full(2, 1), np.full(2, 10.0))
    found = dict(zip(AT_ARRIVAL, known / 100, strict=True))
    expected = {"src_received.sum": 1.3, "src_received.confirmed": 1, "src_paid.sum": 0.4}
    expected |= {"src_paid.paid_on": 0.4 * 0.5, "dst_received.sum": 0.5, "dst_paid.sum": 0}
    assert {name: found[name] for name in expected} == pytest.approx(expected)
    assert not strangers.any()


def risks(graph):
    found = Risks.of(graph)
    return dict(zip(found.keys.tolist(), found.scores.tolist(), strict=True))


def test_an_accounts_risk_grows_with_what_it_receives_and_by_half_with_what_it_pays():
    graph = graph_of(1, (1, 2, 0.5), (3, 2, 0.5), (2, 4, 0.4), (5, 6, 0.002))
    assert risks(graph) == {1: 0.25, 3: 0.25, 2: 0.8, 4: 0.4}
    graph.records["dst_counterparties"][2] = 300  # a shop
    assert risks(graph)[4] == 0.04


def test_a_confirmation_reaches_one_hop_and_a_clearance_takes_it_back():
    graph = graph_of(1, (1, 2, 0.002), (2, 3, 0.002), (3, 4, 0.02))
    confirmed, changed = graph.labelled(labels(2, (2, 1), of_accounts=True), 180)
    assert (changed.tolist(), confirmed.suspicion.tolist()) == ([0, 1], [0.5, 0.5, 0.02])
    assert risks(confirmed) == {1: 0.25, 2: 1, 3: 0.505, 4: 0.02}
    cleared, _ = confirmed.labelled(labels(3, (2, 0), of_accounts=True), 180)
    assert cleared.suspicion.tolist() == graph.suspicion.tolist()
    assert risks(cleared) == risks(graph) == {3: 0.01, 4: 0.02}
