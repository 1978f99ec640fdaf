"""The two modules that read the graph memory."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from deftstream.models.deft import Classifier, ClassifierSpec, ContextAggregation, Graph
from deftstream.models.deft.heads import UNIT, pair_wavelets
from deftstream.models.deft.modules import apply_filter
from deftstream.models.scorers import NoGraphEncoder
from tests.models.networks import network, windows
from tests.models.synthetic import SMALL


@pytest.mark.parametrize("order", [1, 2, 4, 5])
def test_a_pair_wavelet_is_the_filter_of_an_impulse_at_one_end_read_at_the_other(
    edges, adjacency, order
):
    scale = adjacency.sum(1).clamp(min=1).rsqrt()
    powers = [torch.linalg.matrix_power(scale[:, None] * adjacency * scale, k) for k in range(1, 5)]
    pairs, filters = (
        torch.tensor([[0, 0, 1, 4, 0], [1, 3, 3, 5, 6]]),
        torch.randn(3, order).double(),
    )
    walks = torch.stack([each[*pairs] for each in powers], dim=1)[:, None]

    impulses, graph = torch.eye(7).double(), Graph(edges, 7, torch.float64)
    filtered = [apply_filter(impulses, graph, each[:, None].expand(-1, 7)) for each in filters]
    expected = torch.stack([each[*pairs] for each in filtered], dim=1)
    torch.testing.assert_close(pair_wavelets(walks, filters) * UNIT, expected)


def test_context_tells_directions_apart_and_leaves_other_nodes_alone():
    module, attr = ContextAggregation(3, 8), torch.randn(20, 3)
    module.scaler.observe(attr)
    paid, was_paid = (module(3, torch.tensor([slot, slot]), attr[:2]) for slot in (2, 3))
    assert not torch.allclose(paid[1], was_paid[1])
    assert not paid[[0, 2]].any()
    torch.testing.assert_close(module(3, torch.tensor([2, 2]), attr[[1, 0]]), paid)


@pytest.mark.parametrize(
    ("field", "ablation"), [("context_attr", "context"), ("walks", "pair_wavelet")]
)
def test_each_part_counts_unless_it_is_ablated(field, ablation):
    def reads(made):
        snapshot = windows(memory=True)[0]
        changed = replace(snapshot, **{field: 2 * getattr(snapshot, field)})
        return not torch.equal(made.eval()(snapshot, {})[0], made(changed, {})[0])

    made = network(SMALL, memory=True)
    assert reads(made)
    assert not reads(network(replace(SMALL, **{ablation: False}), memory=True))
    assert not reads(Classifier(made.spec, SMALL, NoGraphEncoder))


def test_without_a_memory_the_model_is_the_papers():
    papers = replace(SMALL, context=False, pair_wavelet=False)
    default, ablated = (Classifier(ClassifierSpec("edge", 5, 3), each) for each in (SMALL, papers))
    shapes = [{k: v.shape for k, v in each.state_dict().items()} for each in (default, ablated)]
    np.testing.assert_equal(*shapes)
