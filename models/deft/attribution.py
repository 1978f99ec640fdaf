"""How much each feature of an edge or a node adds to its logit, against a typical one's."""

from collections.abc import Sequence

import numpy as np
import torch

from ..core.settings import Task
from ..core.snapshot import Example, Rows
from ..core.state import State
from .classifier import Classifier
from .encoder import DeftEncoder

_SAMPLE = 20_000
_ROWS_AT_ONCE = 1_024


def typical_row(examples: Sequence[Example], task: Task) -> Rows:
    """Each feature's median over a sample, or NaN if it is mostly missing."""
    share = max(_SAMPLE // len(examples), 1)
    sample = np.concatenate(
        [
            each.snapshot.rows(task, np.arange(0, len(each.y), -(-len(each.y) // share)))
            for each in examples
            if len(each.y)
        ]
    )
    known = (~np.isnan(sample)).sum(0)
    medians = np.sort(sample, axis=0)[(known - 1) // 2, np.arange(sample.shape[1])]  # NaN is last
    return np.where(2 * known > len(sample), medians, np.float32(np.nan))


def integrated_gradients(
    network: Classifier, rows: Rows, typical: Rows, state: State, gap: int
) -> Rows:
    """`(z − z₀) · ∇logit((z + z₀) / 2)` for scaled features `z`: the integral, in one step.

    Each row is a graph of its own, under the weights and filters that its window has left in
    `state`. So its cost does not depend on the window, and it sees neighbours only as features.
    """
    parts = (rows[n : n + _ROWS_AT_ONCE] for n in range(0, len(rows), _ROWS_AT_ONCE))
    state = {name: each.to(network.device) for name, each in state.items()}
    return np.concatenate([_integrate(network, part, typical, state, gap) for part in parts])


@torch.enable_grad()
def _integrate(network: Classifier, rows: Rows, typical: Rows, state: State, gap: int) -> Rows:
    assert isinstance(network.encoder, DeftEncoder)
    shape, both = network.shape, network.tensor(np.vstack([typical, rows]))
    by_edge = shape.task == "edge"
    widths = [shape.node_features] * (1 + by_edge) + [shape.edge_features * by_edge]
    *nodes, edges = both.split(widths, dim=1)
    edges = network.edge_scaler(edges) if by_edge else edges
    scaled = torch.cat([*map(network.node_scaler, nodes), edges], dim=1)
    change, midway = scaled[1:] - scaled[0], ((scaled[1:] + scaled[0]) / 2).requires_grad_()

    *nodes, edges = midway.split(widths, dim=1)
    pairs = torch.arange(2 * len(rows) * by_edge, device=network.device).view(2, -1)
    h = network.encoder.rerun(torch.cat(nodes), pairs, state, gap)
    logits = network.head(h, pairs, edges) if by_edge else network.head(h)
    [gradient] = torch.autograd.grad(logits.sum(), midway)
    return (gradient * change).cpu().numpy()
