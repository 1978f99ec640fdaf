"""EvolveGCN (Pareja et al., 2020), the model that DEFT builds on, as a baseline."""

import torch
from torch import Tensor, nn
from torch.nn.functional import leaky_relu

from ..core.network import Encoder
from ..core.settings import DeftSettings
from ..core.state import State
from ..deft.graph import Graph


class EvolveGcn(Encoder):
    """EvolveGCN-O: two graph convolutions whose weights evolve without reading the input.

        W_t = GRU(W_{t−1}, W_{t−1})
        H'  = σ(Â H W_t)

    A convolution blurs a node's own features, which matter most here. So the output also gets them
    through a skip connection, as its authors' code allows.
    """

    def __init__(self, features: int, settings: DeftSettings) -> None:
        super().__init__()
        self.layers = nn.ModuleList(
            _MatrixGru(rows, settings.hidden) for rows in (features, settings.hidden)
        )
        self.skip = nn.Linear(features, settings.hidden)

    @property
    def input_layer(self) -> nn.Linear:
        return self.skip

    def forward(
        self, x: Tensor, edge_index: Tensor, state: State, gap: int
    ) -> tuple[Tensor, State]:
        h, graph, state = x, Graph(edge_index, len(x)), self.evolve(x, edge_index, state, gap)
        for n in range(len(self.layers)):
            h = leaky_relu(graph.propagate(h @ state[str(n)]))
        return h + self.skip(x), state

    def evolve(self, x: Tensor, edge_index: Tensor, state: State, gap: int) -> State:
        return {str(n): gru(state.get(str(n))) for n, gru in enumerate(self.layers)}


class _MatrixGru(nn.Module):
    """A GRU over the columns of `W` [rows, columns]. Each entry has biases of its own."""

    def __init__(self, rows: int, columns: int) -> None:
        super().__init__()
        bound = rows**-0.5
        self.initial = nn.Parameter(torch.empty(rows, columns).uniform_(-bound, bound))
        self.mix = nn.Parameter(torch.empty(4, rows, rows).uniform_(-bound, bound))
        self.bias = nn.Parameter(torch.empty(3, rows, columns).uniform_(-bound, bound))

    def forward(self, weight: Tensor | None) -> Tensor:
        weight = self.initial if weight is None else weight
        update, reset = (self.mix[:2] @ weight + self.bias[:2]).sigmoid()
        candidate = (self.mix[2] @ weight + self.mix[3] @ (reset * weight) + self.bias[2]).tanh()
        return weight.lerp(candidate, update)
