"""One DEFT layer, which joins the paper's modules, and the encoder, which stacks such layers."""

import math
import re
from dataclasses import replace
from typing import cast

import torch
from torch import Tensor, nn

from ..core import DeftSettings, GraphEncoder, State
from .graph import Graph
from .modules import Aggregation, Hrm, Spatial, Spectral


def filters_in(state: State) -> list[list[float]]:
    """The Chebyshev coefficients of every head, layer by layer, in an encoder's state."""
    names = (name for name in sorted(state) if re.fullmatch(r"\d+\.filters", name))
    return [head for name in names for head in state[name].tolist()]


def encode_gap(gap: float) -> float:
    """The HRM's time input: a gap of 1 or more windows, mapped to [0, 1)."""
    return math.tanh(math.log(gap) / 2)


class DeftLayer(nn.Module):
    """One layer of DEFT, from "Learnable Spectral Wavelets on Dynamic Graphs to Capture Global
    Interactions" (Bastos et al.). It embeds the nodes of one snapshot of a dynamic graph.

        H   = Linear(X)
        H_g = Σ_j a_j ⊙ g_t(s_j L) H      spectral: wavelets, for long-range structure
        H_l = σ(Â H W_tᵀ)                 spatial: a graph convolution
        H'  = Aggregation(H + HRM(H_g ‖ H_l ‖ t))

    `L` is the normalised Laplacian, `Â` the normalised adjacency with self-loops, `s_j` are the
    scales and `t` encodes the time gap. GRUs evolve `W_t`, and the weights that generate the
    Chebyshev filter `g_t`, from snapshot to snapshot. Nothing is kept for any node, so the nodes
    may differ between snapshots.

    The state is a dict of tensors: the evolving weights under "spectral" and "spatial", and the
    Chebyshev coefficients that were just used under "filters". Detach its values to end
    backpropagation through time.

    Args:
        in_channels: The number of node features.
        settings: Sizes and variant; by default DEFT-T with 64 channels. `layers` must be 1.

    Shapes:
        Input: `x` [N, in_channels], `edge_index` [2, E], and the last state or None.
        Output: embeddings [N, hidden], and the next state.

    Example:
        >>> layer, state = DeftLayer(8, DeftSettings(hidden=32)), None
        >>> for nodes in (5, 7):
        ...     x, edge_index = torch.randn(nodes, 8), torch.randint(nodes, (2, 20))
        ...     h, state = layer(x, edge_index, state)
        >>> h.shape, sorted(state)
        (torch.Size([7, 32]), ['filters', 'spatial', 'spectral'])
    """

    def __init__(self, in_channels: int, settings: DeftSettings | None = None) -> None:
        super().__init__()
        settings = settings or DeftSettings()
        if settings.layers != 1:
            raise ValueError("a DeftLayer is one layer: stack several, each with its own state")
        channels, reads_input = settings.hidden, settings.evolution == "input"
        self.embed = nn.Linear(in_channels, channels)
        self.spectral = Spectral(settings) if settings.spectral != "off" else None
        self.spatial = Spatial(channels, reads_input=reads_input) if settings.spatial else None
        joined = channels * ((self.spectral is not None) + (self.spatial is not None)) + 1
        self.hrm = Hrm(joined, channels) if settings.hrm else nn.Linear(joined, channels)
        self.aggregation = Aggregation(settings)

    def forward(
        self, x: Tensor, edge_index: Tensor | Graph, state: State | None = None, gap: float = 1
    ) -> tuple[Tensor, State]:
        """Return the embeddings [N, hidden] and the next state.

        Args:
            x: [N, in_channels].
            edge_index: [2, E]. It is taken as undirected, and repeats count once.
            state: What the last call returned, or None at first. It is not changed in place.
            gap: The number of time steps since the last snapshot. An ever-growing timestamp would
                leave the range seen in training.
        """
        h, state = self.embed(x), dict(state or {})
        if not len(x):
            return h, state
        graph = edge_index if isinstance(edge_index, Graph) else Graph(edge_index, len(x), h.dtype)

        views = []
        if self.spectral is not None:
            state["filters"], weight = self.spectral.evolve_filters(h, graph, state.get("spectral"))
            if weight is not None:
                state["spectral"] = weight
            views.append(self.spectral(h, graph, state["filters"]))
        if self.spatial is not None:
            local, state["spatial"] = self.spatial(h, graph, state.get("spatial"))
            views.append(local)
        return self._join(h, views, graph, gap), state

    def _embed_frozen(self, x: Tensor, graph: Graph, state: State, gap: float) -> Tensor:
        """Embed under the weights and filters that `forward` has returned, evolving nothing."""
        h, views = self.embed(x), []
        if self.spectral is not None:
            views.append(self.spectral(h, graph, state["filters"]))
        if self.spatial is not None:
            views.append(self.spatial.convolve(h, graph, state["spatial"]))
        return self._join(h, views, graph, gap)

    def _join(self, h: Tensor, views: list[Tensor], graph: Graph, gap: float) -> Tensor:
        time = h.new_full((len(h), 1), encode_gap(gap))
        return self.aggregation(h + self.hrm(torch.cat([*views, time], dim=1)), graph)

    def evolve(self, x: Tensor, state: State) -> State:
        """The weights that `forward` would evolve. They depend only on the mean of `x`."""
        if not len(x):
            return state
        summary = self.embed(x.mean(0, keepdim=True))
        modules = {"spectral": self.spectral and self.spectral.gnn, "spatial": self.spatial}
        return {
            name: gnn.evolution(summary, state.get(name)) for name, gnn in modules.items() if gnn
        }


def layer_state(state: State, layer: int) -> State:
    """One layer's part of an encoder's state, without the layer's prefix."""
    prefix = f"{layer}."
    return {key.removeprefix(prefix): state[key] for key in state if key.startswith(prefix)}


class DeftEncoder(GraphEncoder):
    """A stack of `settings.layers` DEFT layers, from features [N, F] to embeddings [N, hidden].

    The state's keys are "<layer>.<name>", such as "0.spatial".
    """

    reads_memory = True
    graph_type: type[Graph] = Graph  # the GPU's kernels bring their own

    def __init__(self, features: int, settings: DeftSettings) -> None:
        super().__init__()
        widths = [features] + [settings.hidden] * (settings.layers - 1)
        self.layers = nn.ModuleList(
            DeftLayer(width, replace(settings, layers=1)) for width in widths
        )

    @property
    def input_layer(self) -> nn.Linear:
        return cast(DeftLayer, self.layers[0]).embed

    def forward(
        self, x: Tensor, edge_index: Tensor, state: State, gap: int
    ) -> tuple[Tensor, State]:
        return self._run(x, edge_index, state, gap, full_layers=len(self.layers))

    def evolve(self, x: Tensor, edge_index: Tensor, state: State, gap: int) -> State:
        """Return the next state alone. The last layer's embeddings are not computed."""
        _, evolved = self._run(x, edge_index, state, gap, full_layers=len(self.layers) - 1)
        return evolved

    def embed_frozen(self, x: Tensor, edge_index: Tensor, state: State, gap: int) -> Tensor:
        """Embed any graph under the weights and filters in `state`, without evolving them."""
        graph = Graph(edge_index, len(x), x.dtype)
        for n, layer in enumerate(self.layers):
            assert isinstance(layer, DeftLayer)
            x = layer._embed_frozen(x, graph, layer_state(state, n), gap)
        return x

    def _run(
        self, x: Tensor, edge_index: Tensor, state: State, gap: int, full_layers: int
    ) -> tuple[Tensor, State]:
        graph, evolved = self.graph_type(edge_index, len(x), x.dtype), {}
        for n, layer in enumerate(self.layers):
            assert isinstance(layer, DeftLayer)
            own = layer_state(state, n)
            x, own = layer(x, graph, own, gap) if n < full_layers else (x, layer.evolve(x, own))
            evolved |= {f"{n}.{name}": value for name, value in own.items()}
        return x, evolved
