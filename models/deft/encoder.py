"""DEFT's layers, stacked."""

from dataclasses import replace
from typing import cast

from torch import Tensor, nn

from ..core.network import Encoder
from ..core.settings import DeftSettings
from ..core.state import State
from .graph import Graph
from .layer import DeftLayer


def layer_state(state: State, layer: int) -> State:
    """One layer's part of an encoder's state, without the layer's prefix."""
    prefix = f"{layer}."
    return {key.removeprefix(prefix): state[key] for key in state if key.startswith(prefix)}


class DeftEncoder(Encoder):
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
            x, own = layer(x, graph, own, gap) if n < full_layers else (x, layer._evolve(x, own))
            evolved |= {f"{n}.{name}": value for name, value in own.items()}
        return x, evolved
