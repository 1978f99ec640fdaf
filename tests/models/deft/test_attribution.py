from dataclasses import replace

import numpy as np
import pytest
import torch

from deftstream.models.core import Example, GraphSnapshot
from deftstream.models.deft import integrated_gradients, typical_row
from tests.models import synthetic
from tests.models.networks import network

VARIANTS = [{}, {"layers": 2}, {"aggregator": "gat", "spectral": "static"}, {"spatial": False}]


@pytest.fixture
def snapshot():
    return synthetic.window(np.random.default_rng(2)).snapshot


@pytest.mark.parametrize("variant", VARIANTS, ids=str)
def test_embed_frozen_under_a_windows_state_gives_its_embeddings(snapshot, variant):
    made = network(replace(synthetic.SMALL, **variant))
    h, state = made.embed(replace(snapshot, gap=3), made.embed(snapshot, {})[1])
    torch.testing.assert_close(made.encoder.embed_frozen(*made._inputs(snapshot), state, 3), h)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("task", ["edge", "node"])
def test_a_typical_row_has_no_contributions(snapshot, task, device):
    made, rows = network(synthetic.SMALL, task).to(device), snapshot.rows(task)
    with torch.no_grad():
        _, state = made(snapshot, {})
    found = integrated_gradients(made, rows, rows[0], state, 1)
    assert np.isfinite(found).all() and found[7].any() and not found[0].any()
    assert all(weight.grad is None for weight in made.parameters())


def test_typical_is_the_median_unless_mostly_missing():
    x = np.array([[1, np.nan, np.nan], [9, 4, np.nan], [2, 6, 5]], np.float32)
    none = np.empty((2, 0), np.int64), np.empty((0, 0), np.float32)
    examples = [
        Example(GraphSnapshot(each, *none), np.zeros(len(each), np.int8)) for each in (x, x[:0])
    ]
    np.testing.assert_equal(typical_row(examples, "node"), [2, 4, np.nan])
