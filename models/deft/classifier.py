"""Edge and node classification, and what each feature adds to a logit against a typical row."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy, pad

from ..core import (
    UNLABELLED,
    DeftSettings,
    EncoderFactory,
    Example,
    GraphSnapshot,
    Network,
    Rows,
    Scaler,
    ShardStates,
    State,
    Task,
    bound,
    pr_auc,
    signed_log1p,
)
from .heads import ContextAggregation, EdgeHead, NodeHead, pair_wavelets
from .layer import DeftEncoder


@dataclass(frozen=True, slots=True)
class ClassifierSpec:
    """A classifier's task, and the sizes of its input and output. See `GraphSnapshot`.

    Attributes:
        attribution_points: The gradients behind an alert's reasons. A logit that rises in one sharp
            step has none on either side, so a single point may miss it. A stored model that names
            no number has one, and so keeps its reasons.
    """

    task: Task
    node_features: int
    edge_features: int
    classes: int = 2
    context_features: int = 0
    walk_signals: int = 0
    attribution_points: int = 1

    @classmethod
    def of(cls, task: Task, snapshot: GraphSnapshot, classes: int = 2) -> "ClassifierSpec":
        """The spec that takes snapshots like this one."""
        return cls(
            task=task,
            node_features=snapshot.x.shape[1],
            edge_features=snapshot.edge_attr.shape[1],
            classes=classes,
            context_features=snapshot.context_attr.shape[1],
            walk_signals=snapshot.walks.shape[1],
            attribution_points=2,
        )


class Classifier(Network[Example]):
    """An encoder with an MLP head, which classifies each edge or each node of a window.

    Where snapshots come with a graph memory, DEFT reads it in two more ways. Each node's embedding
    gets messages from its remembered edges (`ContextAggregation`), and each edge gets the window's
    wavelets between its two ends (`pair_wavelets`). Without one, this is the paper's model.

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
        reads_memory = self.encoder.reads_memory
        has_wavelets = reads_memory and settings.pair_wavelet and settings.spectral != "off"
        self.wavelet_count = spec.walk_signals * settings.filter_heads if has_wavelets else 0
        edge_inputs = spec.edge_features + self.wavelet_count
        self.head = (
            EdgeHead(settings.hidden, edge_inputs, outputs, settings.dropout)
            if spec.task == "edge"
            else NodeHead(settings.hidden, outputs, settings.dropout)
        )
        self.context = None
        if reads_memory and settings.context and spec.context_features:
            self.context = ContextAggregation(spec.context_features, settings.hidden)

    def forward(self, snapshot: GraphSnapshot, state: State) -> tuple[Tensor, State]:
        """Return logits, [rows] or with more than two classes [rows, classes], and the state."""
        h, state = self.embed(snapshot, state)
        if self.context is not None and len(snapshot.context_slot):
            slot, attr = self.tensor(snapshot.context_slot), self.tensor(snapshot.context_attr)
            h = h + self.context(len(h), slot, attr)
        if self.spec.task == "node":
            return self.head(h).squeeze(1), state
        blocks = [self.edge_scaler(self.tensor(snapshot.edge_attr))]
        if self.wavelet_count:
            blocks.append(bound(signed_log1p(self.wavelets(snapshot, state))))
        return self.head(h, self.tensor(snapshot.edge_index), *blocks).squeeze(1), state

    def wavelets(self, snapshot: GraphSnapshot, state: State) -> Tensor:
        """[E, wavelet_count], under the first layer's filters in the state after the window."""
        if 0 in snapshot.walks.shape:
            return self.head.bias.new_zeros(len(snapshot.edge_attr), self.wavelet_count)
        return pair_wavelets(self.tensor(snapshot.walks), state["0.filters"])

    def observe(self, example: Example) -> int:
        self.node_scaler.observe(self.tensor(example.snapshot.x))
        self.edge_scaler.observe(self.tensor(example.snapshot.edge_attr))
        if self.context is not None:
            self.context.scaler.observe(self.tensor(example.snapshot.context_attr))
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

    @property
    def rare_labels(self) -> float:
        return float(self._counts.min())

    def penalty(self, rare_labels: float) -> Tensor | float:
        """A group lasso on the weights of each input, which silences those that tell nothing.

        Trees ignore a useless feature by themselves; a network fits its noise. That noise grows
        with the square root of the rare labels, and so does the penalty.
        """
        layers = [self.encoder.input_layer]
        if isinstance(self.head, EdgeHead):
            layers.append(self.head.edge)
        norms = sum(torch.linalg.vector_norm(each.weight, dim=0).sum() for each in layers)
        return self.settings.sparsity * rare_labels**0.5 * norms

    def validation_score(self, examples: Iterable[Example], states: ShardStates) -> float:
        """PR-AUC or, with more than two classes, accuracy."""
        parts, states = [], dict(states)
        for example in examples:
            logits, y, state = self._labelled(example, states.get(example.shard, {}))
            if example.ends_window:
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


_SAMPLE_ROWS = 20_000
_ROWS_PER_BATCH = 512


def typical_row(examples: Sequence[Example], task: Task) -> Rows:
    """The baseline for attribution: each feature's median in a sample, or NaN if mostly missing."""
    share = max(_SAMPLE_ROWS // len(examples), 1)
    sample = np.concatenate(
        [
            each.snapshot.rows(task, np.arange(0, len(each.y), -(-len(each.y) // share)))
            for each in examples
            if len(each.y)
        ]
    )
    known = (~np.isnan(sample)).sum(0)
    medians = np.sort(sample, axis=0)[(known - 1) // 2, np.arange(sample.shape[1])]  # NaN is last
    return np.where(2 * known > len(sample), medians, np.float32(np.nan))


def integrated_gradients(
    network: Classifier, rows: Rows, typical: Rows, state: State, gap: int
) -> Rows:
    """Integrated gradients [rows, features] from `typical` to each row, by the midpoint rule.

        (z − z₀) · mean_t ∇logit(z₀ + t(z − z₀)),  for scaled features z, and z₀ those of `typical`

    Each row is taken as a graph of its own, under the weights and filters that its window left in
    `state`. So the cost does not depend on the window, and neighbours, remembered edges and walks
    count only through features.
    """
    parts = (rows[n : n + _ROWS_PER_BATCH] for n in range(0, len(rows), _ROWS_PER_BATCH))
    state = {name: each.to(network.device) for name, each in state.items()}
    return np.concatenate([_integrate(network, part, typical, state, gap) for part in parts])


@torch.enable_grad()
def _integrate(network: Classifier, rows: Rows, typical: Rows, state: State, gap: int) -> Rows:
    assert isinstance(network.encoder, DeftEncoder)
    spec, both = network.spec, network.tensor(np.vstack([typical, rows]))
    by_edge = spec.task == "edge"
    widths = [spec.node_features, 0]
    if by_edge:
        widths = [spec.node_features, spec.node_features, spec.edge_features]
    *nodes, edges = both.split(widths, dim=1)
    edges = network.edge_scaler(edges) if by_edge else edges
    scaled = torch.cat([*map(network.node_scaler, nodes), edges], dim=1)
    change, points = scaled[1:] - scaled[0], spec.attribution_points
    path = torch.cat([scaled[0] + (n + 0.5) / points * change for n in range(points)])

    *nodes, edges = path.requires_grad_().split(widths, dim=1)
    pairs = torch.arange(2 * len(path) if by_edge else 0, device=network.device).view(2, -1)
    h = network.encoder.embed_frozen(torch.cat(nodes), pairs, state, gap)
    edges = pad(edges, (0, network.wavelet_count))
    logits = network.head(h, pairs, edges) if by_edge else network.head(h)
    [gradient] = torch.autograd.grad(logits.sum(), path)
    return (gradient.view(points, *change.shape).mean(0) * change).cpu().numpy()
