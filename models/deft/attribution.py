"""Feature attribution: what each feature adds to a row's logit, against a typical row."""

from collections.abc import Sequence

import numpy as np
import torch
from torch.nn.functional import pad

from ..core.settings import Task
from ..core.snapshot import Example, Rows
from ..core.state import State
from .classifier import Classifier
from .encoder import DeftEncoder

_SAMPLE_ROWS = 20_000
_ROWS_PER_BATCH = 512


def typical_row(examples: Sequence[Example], task: Task) -> Rows:
    """The baseline for attribution: each feature's median in a sample, or NaN if mostly missing."""
    share = max(_SAMPLE_ROWS // len(examples), 1)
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
    """Integrated gradients [rows, features] from `typical` to each row, by the midpoint rule.

        (z − z₀) · mean_t ∇logit(z₀ + t(z − z₀)),  for scaled features z, and z₀ those of `typical`

    Each row is taken as a graph of its own, under the weights and filters that its window left in
    `state`. So the cost does not depend on the window, and neighbours, remembered edges and walks
    count only through features.
    """
    parts = (rows[n : n + _ROWS_PER_BATCH] for n in range(0, len(rows), _ROWS_PER_BATCH))
    state = {name: each.to(network.device) for name, each in state.items()}
    return np.concatenate([_integrate(network, part, typical, state, gap) for part in parts])


@torch.enable_grad()
def _integrate(network: Classifier, rows: Rows, typical: Rows, state: State, gap: int) -> Rows:
    assert isinstance(network.encoder, DeftEncoder)
    spec, both = network.spec, network.tensor(np.vstack([typical, rows]))
    by_edge = spec.task == "edge"
    widths = [spec.node_features, 0]
    if by_edge:
        widths = [spec.node_features, spec.node_features, spec.edge_features]
    *nodes, edges = both.split(widths, dim=1)
    edges = network.edge_scaler(edges) if by_edge else edges
    scaled = torch.cat([*map(network.node_scaler, nodes), edges], dim=1)
    change, points = scaled[1:] - scaled[0], spec.attribution_points
    path = torch.cat([scaled[0] + (n + 0.5) / points * change for n in range(points)])

    *nodes, edges = path.requires_grad_().split(widths, dim=1)
    pairs = torch.arange(2 * len(path) if by_edge else 0, device=network.device).view(2, -1)
    h = network.encoder.embed_frozen(torch.cat(nodes), pairs, state, gap)
    edges = pad(edges, (0, network.wavelet_count))
    logits = network.head(h, pairs, edges) if by_edge else network.head(h)
    [gradient] = torch.autograd.grad(logits.sum(), path)
    return (gradient.view(points, *change.shape).mean(0) * change).cpu().numpy()
