"""Encoders that take DEFT's place in `evaluate`, to show what DEFT adds. They cannot be stored."""

from torch import Tensor

from ..core.network import EncoderFactory
from ..core.state import State
from ..deft.encoder import DeftEncoder
from .evolvegcn import EvolveGcn


class NoGraphEncoder(DeftEncoder):
    """DEFT on the same features, with no edges to pass messages along."""

    reads_memory = False

    def forward(
        self, x: Tensor, edge_index: Tensor, state: State, gap: int
    ) -> tuple[Tensor, State]:
        return super().forward(x, edge_index[:, :0], state, gap)

    def evolve(self, x: Tensor, edge_index: Tensor, state: State, gap: int) -> State:
        return super().evolve(x, edge_index[:, :0], state, gap)


BASELINE_ENCODERS: dict[str, EncoderFactory] = {"no-graph": NoGraphEncoder, "evolvegcn": EvolveGcn}
