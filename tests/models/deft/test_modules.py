"""The spatial, HRM and aggregation modules against dense arithmetic."""

import pytest
import torch
from torch.nn.functional import layer_norm, leaky_relu

from deftstream.models import DeftSettings
from deftstream.models.deft import Graph
from deftstream.models.deft.modules import Aggregation, Evolution, Hrm, Spatial, fourier_features


def test_spatial_module_is_a_graph_convolution_with_the_evolved_weight(edges, adjacency):
    module, h = Spatial(5, reads_input=True).double(), torch.randn(7, 5).double()
    result, weight = module(h, Graph(edges, 7, h.dtype), None)
    looped = adjacency + torch.eye(7)
    scale = looped.sum(1).rsqrt().diag()
    torch.testing.assert_close(
        result, leaky_relu(scale @ looped @ scale @ h @ weight.T * module.gain)
    )


@pytest.mark.parametrize("reads_input", [True, False])
def test_weights_depend_on_their_past_and_in_one_form_on_the_window(reads_input):
    evolve, (one, other) = Evolution(5, reads_input=reads_input), torch.randn(2, 7, 5)
    weight = evolve(one, None)
    assert not torch.allclose(evolve(one, weight), weight)
    assert torch.equal(evolve(one, weight), evolve(other, weight)) != reads_input


@pytest.mark.parametrize("aggregator", ["transformer", "gat", "mlp"])
def test_attention_equals_a_dense_masked_softmax(edges, adjacency, aggregator):
    module = (
        Aggregation(DeftSettings(hidden=12, attention_heads=3, aggregator=aggregator))
        .double()
        .eval()
    )
    h, attention = torch.randn(7, 12).double(), module.attention

    def by_head(linear):
        return linear(layer_norm(h, [12])).view(7, 3, 4).transpose(0, 1)

    def attend(scores, values):
        weights = scores.masked_fill(adjacency + torch.eye(7) == 0, -torch.inf).softmax(2)
        return (weights @ values).transpose(0, 1).reshape(7, 12)

    expected = h
    if aggregator == "transformer":
        scores = by_head(attention.lin_query) @ by_head(attention.lin_key).mT / 4**0.5
        expected = h + attend(scores, by_head(attention.lin_value))
    elif aggregator == "gat":
        values = by_head(attention.lin)
        own, theirs = (values @ a.view(3, 4, 1) for a in (attention.att_dst, attention.att_src))
        expected = h + attend(leaky_relu(own + theirs.mT, 0.2), values) + attention.bias
    expected = expected + module.mlp(layer_norm(expected, [12]))
    torch.testing.assert_close(module(h, Graph(edges, 7)), expected)


def test_hrm_is_shift_invariant():
    module, joined, seen = Hrm(9, 5).double(), torch.randn(7, 9).double(), []
    module.out.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]))
    module(joined)
    phases = module.phases(joined)
    module.phases[-1].bias.data += torch.randn(5)  # shifts every node's v alike
    module(joined)
    assert not torch.allclose(*seen)
    torch.testing.assert_close(seen[0], fourier_features(phases))
    for features in seen:
        torch.testing.assert_close(features @ features.T, (phases[:, None] - phases).cos().sum(2))
