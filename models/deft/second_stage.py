"""The second stage: a network that corrects a payment's first score by the suspicion around it."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor, nn
from torch.nn.functional import layer_norm, pad

from ..core import DeftSettings, Dropout, Rows, Scaler, State
from .layer import DeftLayer

_HIDDEN, _DROPOUT = 64, 0.2
_EMBEDDING_DROPOUT = 0.6  # a ring's payments share their accounts, which the layer would memorise
_SETTLING_STEPS = 8  # after which the evolving weights have all but forgotten where they began

# Suspicion has few channels, and attention over it did worse than none.
LAYER = DeftSettings(hidden=16, aggregator="mlp", attention_heads=2, filter_heads=2)


@dataclass(frozen=True, slots=True)
class Surroundings:
    """The suspicion around P payments, as one look at the suspect graph finds it.

    Attributes:
        x: [N, account features]. The suspicion at each account that a strong suspect touches.
        edge_index: [2, E]. The strong suspects, between rows of `x`.
        ends: [2, P]. Each payment's payer and payee, as rows of `x`, or N for any other account.
        features: [P, payment features]. Its own first score, and the suspicion at and between its
            ends.
    """

    x: NDArray[np.float32]
    edge_index: NDArray[np.int64]
    ends: NDArray[np.int64]
    features: Rows


class Corrector(nn.Module):
    """Gives each payment a correction to its first logit. Untrained, it corrects nothing.

        H = DeftLayer(X)      wavelets over the strong suspects, which evolve from look to look
        δ = MLP(features ‖ h_payer ‖ h_payee ‖ h_payer ⊙ h_payee)

    Args:
        account_features: The columns of `Surroundings.x`.
        payment_features: Those of `Surroundings.features`.
        layer: The DEFT layer's sizes and variant. None ablates it.
    """

    def __init__(
        self, account_features: int, payment_features: int, layer: DeftSettings | None = LAYER
    ) -> None:
        super().__init__()
        self.account_scaler = Scaler(account_features)
        self.payment_scaler = Scaler(payment_features)
        self.layer = DeftLayer(account_features, layer) if layer else None
        if layer:
            self.ends = nn.Sequential(
                Dropout(_EMBEDDING_DROPOUT), nn.Linear(3 * layer.hidden, _HIDDEN, bias=False)
            )
        self.own = nn.Sequential(Dropout(_DROPOUT / 2), nn.Linear(payment_features, _HIDDEN))
        self.middle = nn.Sequential(
            nn.SiLU(), Dropout(_DROPOUT), nn.Linear(_HIDDEN, _HIDDEN), nn.SiLU()
        )
        self.last = nn.Linear(_HIDDEN, 1)
        for weights in self.last.parameters():
            nn.init.zeros_(weights)

    def observe(self, around: Surroundings) -> None:
        """Fit the scalers to one more look."""
        self.account_scaler.observe(self._tensor(around.x))
        self.payment_scaler.observe(self._tensor(around.features))

    def forward(self, around: Surroundings, state: State) -> tuple[Tensor, State]:
        """Return the corrections [P], and the layer's next state."""
        hidden = self.own(self.payment_scaler(self._tensor(around.features)))
        if self.layer is not None:
            x = self.account_scaler(self._tensor(around.x))
            if not state:  # so a model that has just been promoted scores like one in service
                with torch.no_grad():
                    for _ in range(_SETTLING_STEPS):
                        state = self.layer.evolve(x, state)
            h, state = self.layer(x, self._tensor(around.edge_index), state)
            h = pad(layer_norm(h, h.shape[1:]), (0, 0, 0, 1))
            payer, payee = (h.index_select(0, end) for end in self._tensor(around.ends))
            hidden = hidden + self.ends(torch.cat([payer, payee, payer * payee], dim=1))
        return self.last(self.middle(hidden)).squeeze(1), state

    def _tensor(self, array: ArrayLike) -> Tensor:
        return torch.as_tensor(array).to(self.last.weight.device)
