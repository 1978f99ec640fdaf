"""The two-layer perceptron that DEFT's modules share."""

from typing import cast

from torch import nn


class Mlp(nn.Sequential):
    """A two-layer perceptron, `last(LeakyReLU(first(x)))`: [N, inputs] to [N, outputs].

    It is a `Sequential` because stored weights are named by position. Code uses the names.
    """

    def __init__(self, inputs: int, hidden: int, outputs: int, *, output_bias: bool = True) -> None:
        super().__init__(
            nn.Linear(inputs, hidden), nn.LeakyReLU(), nn.Linear(hidden, outputs, bias=output_bias)
        )

    @property
    def first(self) -> nn.Linear:
        return cast(nn.Linear, self[0])

    @property
    def last(self) -> nn.Linear:
        return cast(nn.Linear, self[-1])
