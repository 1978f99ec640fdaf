"""Networks with untamed weights, and a check that two ways to run one agree."""

from dataclasses import replace

import numpy as np
import torch

from deftstream.models.core import GraphSnapshot
from deftstream.models.deft import Classifier, ClassifierSpec
from deftstream.models.kernels import torch_predictor
from tests.models import synthetic


def network(settings, task="edge", memory=False):
    torch.manual_seed(0)
    example = synthetic.window(np.random.default_rng(0), task)
    if memory:
        example = replace(example, snapshot=synthetic.with_memory(example.snapshot))
    made = Classifier(ClassifierSpec.of(task, example.snapshot), settings).eval()
    made.observe(example)
    with torch.no_grad():  # or the filters would be all-pass, and attention nearly even
        for weight in made.parameters():
            weight += torch.randn_like(weight) * 0.8 / weight.shape[-1] ** 0.5
    return made


def windows(nodes=70, edges=200, memory=False):
    """With a hub, lone nodes, loops, repeats, gaps, and features that are missing or far out."""
    rng = np.random.default_rng(1)
    crowded = synthetic.window(rng, nodes=nodes, edges=edges).snapshot
    crowded.edge_index[1, ::3] = 2
    crowded.edge_index[:, :4] = [[0, 0, 1, 3], [1, 1, 0, 3]]
    crowded.edge_attr[:5, 0] = [np.nan, 1e30, -1e30, 1e-30, 0]
    sparse = replace(synthetic.window(rng, nodes=33, edges=5).snapshot, gap=9)
    lone = GraphSnapshot(crowded.x[:1], np.zeros((2, 0), np.int64), crowded.edge_attr[:0])
    every = [crowded, sparse, lone, crowded]
    return list(map(synthetic.with_memory, every)) if memory else every


def assert_agrees(infer, network, snapshots, tolerance):
    reference, states = torch_predictor(network), [{}, {}]
    for snapshot in snapshots:
        (ours, state), (theirs, expected) = (
            infer(snapshot, states[0]),
            reference(snapshot, states[1]),
        )
        np.testing.assert_allclose(ours, theirs, atol=tolerance, rtol=0, equal_nan=False)
        torch.testing.assert_close(state, expected, atol=tolerance, rtol=0, check_device=False)
        states = state, expected
