import numpy as np
import pytest

from deftstream.pipeline.config import SuspectLimits
from deftstream.pipeline.suspects import FLOOR, SUSPECT, Neighbourhoods, SuspectGraph
from deftstream.streams.windowing import NEVER

LIMITS = SuspectLimits(over=14, memory=28, most=2_900)


def suspects(window, *payments):
    """Each payment is (payer, payee, first score). Their keys count from the window's thousand."""
    records = np.zeros(len(payments), SUSPECT)
    records["src"], records["dst"], records["first"] = zip(*payments, strict=True)
    records["key"] = 1_000 * window + np.arange(len(payments))
    records["window"] = records["time"] = window
    records["label"], records["labelled_in"], records["amount"] = -1, NEVER, 10
    return records


def labels(window, *pairs):
    kind = [("key", "u8"), ("window", "i8"), ("label", "i1")]
    return np.array([(key, window, label) for key, label in pairs], kind)


def features(graph, position):
    return Neighbourhoods(graph, 14, 1).around(np.array([position])).features[0]


@pytest.mark.parametrize("limits", [LIMITS, SuspectLimits(over=336, memory=672, most=2_900)])
def test_a_flood_raises_the_bar_and_leaves_the_weeks_before_it(limits):
    rng, graph = np.random.default_rng(0), SuspectGraph(limits)
    graph = graph.at(0, suspects(0, (1, 2, 0.5)))
    for window in range(1, limits.memory // 2):
        first = rng.uniform(0, 1, 1_000)
        chosen = graph.choose(window, first)
        assert first[chosen].min(initial=1) > 0.85
        graph = graph.at(window, suspects(window, *[(3, 4, each) for each in first])[chosen])
    assert graph.records["window"][0] == 0
    assert len(graph) > limits.most / 3


def test_the_graph_is_bounded_in_size_and_in_age_and_takes_nothing_negligible():
    graph = SuspectGraph(LIMITS).at(0, suspects(0, *[(1, 2, 0.5)] * 2_000))
    graph = graph.at(1, suspects(1, *[(1, 2, 0.5)] * 2_000))
    assert np.bincount(graph.records["window"]).tolist() == [900, 2_000]
    assert len(graph.at(29, graph.records[:0])) == 2_000
    assert graph.choose(2, np.array([FLOOR / 2, FLOOR, np.nan])).tolist() == [1]


def test_a_label_replaces_suspicion_from_its_window_on_and_a_withdrawal_brings_it_back():
    graph = SuspectGraph(LIMITS).at(1, suspects(1, (1, 2, 0.3), (2, 3, 0.4), (3, 4, 0.5)))
    graph, changed = graph.labelled(labels(2, (1_000, 1), (1_001, 1), (1_001, 0), (7, 1)), 180)
    assert (changed.tolist(), graph.suspicion.tolist()) == ([0, 1], [0.3, 0.4, 0.5])
    graph = graph.at(2, graph.records[:0])
    assert graph.suspicion.tolist() == [1, 0, 0.5]
    graph, _ = graph.at(3, graph.records[:0]).labelled(labels(3, (1_001, -1)), 180)
    assert graph.suspicion.tolist() == [1, 0.4, 0.5]
    assert not len(graph.labelled(labels(9, (1_002, 1)), horizon=7)[1])  # it is of another edge


def test_a_cleared_payment_leaves_its_neighbours_as_if_it_had_never_been_suspect():
    both = SuspectGraph(LIMITS).at(1, suspects(1, (1, 2, 0.01), (2, 3, 0.9)))
    both = both.at(2, both.records[:0])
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
    graph = SuspectGraph(LIMITS).at(
        0, suspects(0, *zip(src, dst, adjacency[src, dst], strict=True))
    )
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
    graph = SuspectGraph(LIMITS).at(
        0, suspects(0, (2, 1, 0.002), *weak[:900], *strong, *weak[900:])
    )
    without = SuspectGraph(LIMITS).at(0, suspects(0, (2, 1, 0.002), *strong))
    assert features(graph, 0).tolist() == features(without, 0).tolist()
