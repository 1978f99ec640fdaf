from itertools import permutations

import numpy as np
import pytest
import torch
from sklearn.metrics import average_precision_score
from torch.nn.functional import binary_cross_entropy_with_logits

from deftstream.models.core import (
    GraphSnapshot,
    LinkExample,
    average_precision,
    mean_reciprocal_rank,
)
from deftstream.models.deft import link_predictor
from tests.models.synthetic import SMALL

# Five of six nodes have been seen.
LINKS = np.array([[0, 0, 1, 2], [1, 3, 3, 5]])
TRUTH = np.zeros((6, 6), bool)
TRUTH[tuple(LINKS)] = TRUTH[tuple(LINKS[::-1])] = True


@pytest.fixture
def example():
    rng = np.random.default_rng(0)
    x, attr = (rng.normal(size=size).astype(np.float32) for size in ((5, 3), (2, 4)))
    snapshot = GraphSnapshot(x, np.array([[0, 4, 0], [1, 2, 1]]), np.empty((3, 0), np.float32))
    return LinkExample(snapshot, np.array([[0, 2], [1, 4]]), attr, LINKS, all_nodes=6)


@pytest.fixture(params=range(3))
def scores(request):
    half = np.triu(np.random.default_rng(request.param).integers(3, size=(5, 5)))
    return (half + half.T).astype(np.float32)


def test_average_precision_is_scikit_learns_over_all_pairs(example, scores):
    upper = np.triu_indices(6, 1)
    expected = average_precision_score(
        TRUTH[upper], np.pad(scores, (0, 1), constant_values=-1)[upper]
    )
    assert average_precision(scores, example) == pytest.approx(expected)


def test_reciprocal_rank_is_the_mean_over_every_way_to_break_ties(example, scores):
    padded, by_node = np.pad(scores, (0, 1), constant_values=-1), []
    for node in np.unique(LINKS):
        orders = (
            sorted(p, key=lambda j: -padded[node, j]) for p in permutations({*range(6)} - {node})
        )
        by_node.append(
            np.mean([1 / n for o in orders for n, j in enumerate(o, 1) if TRUTH[node, j]])
        )
    assert mean_reciprocal_rank(scores, example) == pytest.approx(np.mean(by_node))


def test_sampled_loss_is_on_average_the_cross_entropy_of_all_pairs(example, monkeypatch):
    torch.manual_seed(0)
    network = link_predictor.LinkPredictor(example, SMALL).eval().requires_grad_(False)
    network.observe(example)
    logits, _ = network(example, {})
    torch.testing.assert_close(logits, logits.T)
    pairs = ~np.eye(5, dtype=bool)
    truth = torch.tensor(TRUTH[:5, :5][pairs]).float()
    expected = binary_cross_entropy_with_logits(logits[pairs], truth, reduction="sum").item()
    monkeypatch.setattr(link_predictor, "_PAIRS_PER_STEP", 5)
    losses = [network.loss(example, {})[0].item() for _ in range(300)]
    assert len(set(losses)) > 1
    assert np.mean(losses) == pytest.approx(expected, rel=0.03)


def test_past_contact_decays_and_has_no_direction(example):
    [counts] = link_predictor.past_contact([example, example], half_life=1, start=1)
    assert (counts[0, 1], counts[1, 0], counts[2, 4], counts.sum()) == (3, 3, 1.5, 9)
