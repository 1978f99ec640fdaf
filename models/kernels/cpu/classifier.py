"""Scores a window with the CPU kernels, from a trained `Classifier`'s weights."""

import numpy as np
import torch
from numpy.typing import NDArray

from ...core.snapshot import GraphSnapshot
from ...core.state import State
from ...deft.classifier import Classifier
from ...deft.encoder import DeftEncoder, layer_state
from ...deft.heads import EdgeHead
from .adjacency import Adjacency
from .context import KernelContext
from .head import KernelEdgeHead
from .layer import KernelLayer, lane_order
from .scaling import Moments


def has_kernels(network: Classifier) -> bool:
    """Whether the kernels can run this network: a binary DEFT-T of any size, on the CPU."""
    settings = network.settings
    complete = settings.spectral == "evolving" and settings.spatial and settings.hrm
    return (
        complete
        and settings.aggregator == "transformer"
        and type(network.encoder) is DeftEncoder
        and network.spec.classes == 2
        and network.device.type == "cpu"
    )


class KernelClassifier:
    """The kernels' counterpart of `Classifier.forward`. It copies the weights when it is built."""

    @torch.no_grad()
    def __init__(self, network: Classifier) -> None:
        assert isinstance(network.encoder, DeftEncoder)
        self._network, heads = network, network.settings.attention_heads
        self._lanes = lanes = lane_order(network.settings.hidden, heads)
        self._layers = [
            KernelLayer(layer, lanes, heads, None if n else Moments.of(network.node_scaler))
            for n, layer in enumerate(network.encoder.layers)
        ]
        self._edge_head = None
        if isinstance(network.head, EdgeHead):
            moments = Moments.of(network.edge_scaler, network.wavelet_count)
            self._edge_head = KernelEdgeHead(network.head, moments, lanes)
        self._context = KernelContext(network.context, lanes) if network.context else None

    @torch.no_grad()
    def __call__(self, snapshot: GraphSnapshot, state: State) -> tuple[NDArray[np.float32], State]:
        h, edge_index, edge_attr = self._checked(snapshot)
        if not len(h):
            return np.empty(0, np.float32), state
        graph, evolved = Adjacency.of(edge_index, len(h)), {}
        for n, layer in enumerate(self._layers):
            h, own = layer(h, graph, layer_state(state, n), snapshot.gap)
            evolved |= {f"{n}.{name}": value for name, value in own.items()}
        if self._context and len(snapshot.context_slot):
            self._context.add_to(h, snapshot.context_slot, snapshot.context_attr)
        if self._edge_head:
            wavelets = np.empty((len(edge_attr), 0), np.float32)
            if self._network.wavelet_count:
                wavelets = self._network.wavelets(snapshot, evolved).contiguous().numpy()
            if wavelets.shape != (len(edge_attr), self._network.wavelet_count):
                raise ValueError(f"the walks' shape is {snapshot.walks.shape}")
            return self._edge_head(h, edge_index, edge_attr, wavelets), evolved
        embeddings = torch.from_numpy(h)[:, self._lanes.argsort()]
        return self._network.head(embeddings).squeeze(1).numpy(), evolved

    def _checked(self, snapshot: GraphSnapshot) -> tuple[NDArray, NDArray, NDArray]:
        """Validate the arrays: kernels check no index, and recompile for another array type."""
        x, edge_attr = (
            np.require(a, np.float32, ["C", "W"]) for a in (snapshot.x, snapshot.edge_attr)
        )
        edge_index = np.require(snapshot.edge_index, np.int64, ["C", "W"])
        spec = self._network.spec
        found = [x.shape[1:], edge_index.shape, edge_attr.shape]
        edges = edge_index.shape[-1]
        wanted = [(spec.node_features,), (2, edges), (edges, spec.edge_features)]
        if any(a != b for a, b in zip(found, wanted[: 3 if self._edge_head else 2], strict=False)):
            raise ValueError(f"the snapshot's shapes are {found}, and should be {wanted}")
        if edges and not 0 <= edge_index.min() <= edge_index.max() < len(x):
            raise ValueError(f"an edge names a node that is not among the {len(x)}")
        return x, edge_index, edge_attr
