"""Edge and node classification, with two classes or more."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy

from ..core.metrics import pr_auc
from ..core.network import EncoderFactory, Network
from ..core.scaling import Scaler
from ..core.settings import DeftSettings, Task
from ..core.snapshot import UNLABELLED, Example, GraphSnapshot
from ..core.state import ShardStates, State
from .encoder import DeftEncoder
from .heads import EdgeHead, NodeHead


@dataclass(frozen=True, slots=True)
class ClassifierSpec:
    """A classifier's task, and the sizes of its input and output."""

    task: Task
    node_features: int
    edge_features: int
    classes: int = 2


class Classifier(Network[Example]):
    """An encoder with an MLP head, which classifies each edge or each node of a window.

    Args:
        spec: The task and the numbers of features and classes.
        settings: The network's sizes and variant.
        encoder: Builds DEFT's encoder, or a baseline's.
    """

    def __init__(
        self, spec: ClassifierSpec, settings: DeftSettings, encoder: EncoderFactory = DeftEncoder
    ) -> None:
        super().__init__(spec.node_features, settings, encoder)
        self.spec = spec
        self.edge_scaler = Scaler(spec.edge_features)
        self._counts = np.ones(spec.classes)
        outputs = 1 if spec.classes == 2 else spec.classes
        self.head = (
            EdgeHead(settings.hidden, spec.edge_features, outputs, settings.dropout)
            if spec.task == "edge"
            else NodeHead(settings.hidden, outputs, settings.dropout)
        )

    def forward(self, snapshot: GraphSnapshot, state: State) -> tuple[Tensor, State]:
        """Return logits, [rows] or with more than two classes [rows, classes], and the state."""
        edge_index: Any = self.tensor(snapshot.edge_index)  # sent to the device only once
        h, state = self.embed(replace(snapshot, edge_index=edge_index), state)
        if self.spec.task == "node":
            return self.head(h).squeeze(1), state
        edge_attr = self.edge_scaler(self.tensor(snapshot.edge_attr))
        return self.head(h, edge_index, edge_attr).squeeze(1), state

    def observe(self, example: Example) -> int:
        self.node_scaler.observe(self.tensor(example.snapshot.x))
        self.edge_scaler.observe(self.tensor(example.snapshot.edge_attr))
        labels = example.y[example.y != UNLABELLED]
        # Start from the classes' shares, or the first epochs would go on learning only those.
        self._counts += np.bincount(labels, minlength=self.spec.classes)
        prior = np.log(self._counts / self._counts[0])
        with torch.no_grad():
            self.head.bias.copy_(self.tensor(prior[-len(self.head.bias) :]))
        return len(labels)

    def loss(self, example: Example, state: State) -> tuple[Tensor, State]:
        logits, y, state = self._labelled(example, state)
        if self.spec.classes == 2:
            return binary_cross_entropy_with_logits(logits, y.float(), reduction="sum"), state
        return cross_entropy(logits, y.long(), reduction="sum"), state

    def validation_score(self, examples: Iterable[Example], states: ShardStates) -> float:
        """PR-AUC or, with more than two classes, accuracy."""
        parts, states = [], dict(states)
        for example in examples:
            logits, y, state = self._labelled(example, states.get(example.shard, {}))
            states[example.shard] = state
            parts.append((logits, y))
        logits, y = (torch.cat(each).cpu().numpy() for each in zip(*parts, strict=True))
        return (
            pr_auc(y, logits) if self.spec.classes == 2 else float(np.mean(logits.argmax(1) == y))
        )

    def _labelled(self, example: Example, state: State) -> tuple[Tensor, Tensor, State]:
        logits, state = self(example.snapshot, state)
        known = np.flatnonzero(example.y != UNLABELLED)  # here, since a mask would stall a GPU
        return logits.index_select(0, self.tensor(known)), self.tensor(example.y[known]), state
