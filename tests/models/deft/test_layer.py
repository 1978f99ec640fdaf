import doctest

import pytest
import torch

from deftstream.models import DeftLayer, DeftSettings
from deftstream.models.deft import DeftEncoder

SIZES = {"hidden": 12, "attention_heads": 2, "filter_heads": 3, "order": 5}
VARIANTS = [
    {},
    {"aggregator": "gat"},
    {"aggregator": "mlp"},
    {"layers": 2},
    {"evolution": "input-free"},
    {"spectral": "off"},
    {"spectral": "static"},
    {"spatial": False},
    {"hrm": False},
    {"order": 16, "scales": (0.1, 1.0, 10.0), "filter_heads": 1},
]


@pytest.fixture(params=VARIANTS, ids=str)
def encoder(request):
    return DeftEncoder(3, DeftSettings(**SIZES | request.param)).eval()


def test_relabelling_the_nodes_permutes_the_embeddings_and_keeps_the_state(encoder, edges):
    x, order = torch.randn(7, 3), torch.randperm(7)
    h, state = encoder(x, edges, {}, 1)
    relabelled = order.argsort()[edges][:, torch.randperm(edges.shape[1])]
    torch.testing.assert_close(encoder(x[order], relabelled, {}, 1), (h[order], state))


def test_every_parameter_gets_a_gradient(encoder, edges):
    _, state = encoder(torch.randn(7, 3), edges, {}, 1)
    h, _ = encoder(torch.randn(7, 3), edges, state, 3)
    (h * torch.randn_like(h)).sum().backward()
    assert [
        name for name, p in encoder.named_parameters() if p.grad is None or not p.grad.any()
    ] == []


def test_evolving_alone_gives_the_state_of_a_full_pass(encoder, edges):
    full = quick = {}
    for x in torch.randn(3, 7, 3):
        full, quick = encoder(x, edges, full, 2)[1], encoder.evolve(x, edges, quick, 2)
    weights = [
        {k: v for k, v in each.items() if not k.endswith("filters")} for each in (full, quick)
    ]
    torch.testing.assert_close(*weights)


@pytest.mark.parametrize("nodes", [0, 1, 20_000], ids=["empty", "one node", "hub"])
def test_extreme_window_is_embedded(encoder, edges, nodes):
    _, before = encoder(torch.randn(7, 3), edges, {}, 1)
    star = torch.stack([torch.zeros(nodes, dtype=torch.long), torch.arange(nodes)])
    h, state = encoder(torch.randn(nodes, 3), star, before, 1)
    assert h.shape == (nodes, 12)
    assert all(each.isfinite().all() for each in (h, *state.values()))
    assert all(state[name] is before[name] for name in before) == (nodes == 0)


def test_public_layer_takes_and_returns_its_state_without_changing_it(edges):
    layer, x = DeftLayer(3).eval(), torch.randn(7, 3)
    first, state = layer(x, edges, None)
    kept = {name: value.clone() for name, value in state.items()}
    second, _ = layer(x, edges, state)
    assert first.shape == (7, 64)
    assert not torch.allclose(first, second)
    assert torch.equal(layer(x, edges, state)[0], second)
    torch.testing.assert_close(state, kept, rtol=0, atol=0)


@pytest.mark.parametrize(("spectral", "varies"), [("evolving", True), ("static", False)])
def test_only_evolving_filters_follow_the_window(edges, spectral, varies):
    layer = DeftLayer(3, DeftSettings(spectral=spectral))
    one, other = (layer(x, edges)[1]["filters"] for x in torch.randn(2, 7, 3))
    assert torch.equal(one, other) != varies


@pytest.mark.parametrize("public", [DeftLayer, DeftSettings])
def test_docstrings_example_runs(public):
    example = doctest.DocTestFinder(recurse=False).find(public)[0]
    failed, attempted = doctest.DocTestRunner().run(example)
    assert attempted and not failed


def test_layer_refuses_to_stand_for_two():
    with pytest.raises(ValueError, match="stack"):
        DeftLayer(3, DeftSettings(layers=2))
