"""The weights that a network evolves from one window to the next."""

from torch import Tensor

# Tensors by name. It is empty before the first window, and always empty for trees.
State = dict[str, Tensor]

# Each shard is a graph of its own, so each has its own state. A shard not yet met has no entry.
ShardStates = dict[int, State]
