"""DEFT's layers, stacked."""

from dataclasses import replace

from torch import Tensor, nn

from ..core.network import Encoder
from ..core.settings import DeftSettings
from ..core.state import State
from .graph import Graph
from .layer import DeftLayer


def own_state(state: State, layer: int) -> State:
    prefix = f"{layer}."
    return {key.removeprefix(prefix): state[key] for key in state if key.startswith(prefix)}


class DeftEncoder(Encoder):
    """Node features [N, F] to embeddings [N, hidden]. The state's keys are "<layer>.<name>"."""

    def __init__(self, features: int, settings: DeftSettings) -> None:
        super().__init__()
        widths = [features] + [settings.hidden] * (settings.layers - 1)
        self.layers = nn.ModuleList(
            DeftLayer(width, replace(settings, layers=1)) for width in widths
        )

    def forward(
        self, x: Tensor, edge_index: Tensor, state: State, gap: int
    ) -> tuple[Tensor, State]:
        return self._run(x, edge_index, state, gap, len(self.layers))

    def evolve(self, x: Tensor, edge_index: Tensor, state: State, gap: int) -> State:
        """The next state alone, which needs next to nothing of the last layer."""
        return self._run(x, edge_index, state, gap, len(self.layers) - 1)[1]

    def rerun(self, x: Tensor, edge_index: Tensor, state: State, gap: int) -> Tensor:
        """Embed another graph as a window was embedded, given the state after that window."""
        graph = Graph(edge_index, len(x), x.dtype)
        for n, layer in enumerate(self.layers):
            assert isinstance(layer, DeftLayer)
            x = layer._rerun(x, graph, own_state(state, n), gap)
        return x

    def _run(
        self, x: Tensor, edge_index: Tensor, state: State, gap: int, whole: int
    ) -> tuple[Tensor, State]:
        graph, evolved = Graph(edge_index, len(x), x.dtype), {}
        for n, layer in enumerate(self.layers):
            assert isinstance(layer, DeftLayer)
            own = own_state(state, n)
            x, own = layer(x, graph, own, gap) if n < whole else (x, layer._evolve(x, own))
            evolved |= {f"{n}.{name}": value for name, value in own.items()}
        return x, evolved
