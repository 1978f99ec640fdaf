"""The spatial module, ESpatial: a graph convolution whose weights evolve."""

from torch import Tensor, nn
from torch.nn.functional import leaky_relu, linear

from .evolution import Evolution
from .graph import Graph


class Spatial(nn.Module):
    """A graph convolution `H' = σ(Â H W_tᵀ)`, whose weights `W_t` evolve between windows.

    `Â` is the normalised adjacency with self-loops. The arguments are those of `Evolution`.
    """

    def __init__(self, channels: int, *, reads_input: bool) -> None:
        super().__init__()
        self.evolution = Evolution(channels, reads_input=reads_input)
        # The GRU's entries are of order one; this brings them to the size of a layer's weights.
        self.gain = 2 / channels**0.5

    def forward(self, h: Tensor, graph: Graph, weight: Tensor | None) -> tuple[Tensor, Tensor]:
        """Return `H'` [N, C] and `W_t`, from `h` [N, C] and `W_{t−1}` [C, C] or None."""
        evolved: Tensor = self.evolution(h, weight)
        return self.convolve(h, graph, evolved), evolved

    def convolve(self, h: Tensor, graph: Graph, weight: Tensor) -> Tensor:
        """Return `H'` [N, C] under a given `W_t`."""
        return leaky_relu(linear(graph.propagate(h), self.gain * weight))
