"""Link prediction: which pairs of the nodes seen so far are joined in the next window."""

from collections.abc import Iterable, Iterator

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.functional import layer_norm, softplus

from ..core import (
    DeftSettings,
    EncoderFactory,
    LinkExample,
    Network,
    Scaler,
    ShardStates,
    State,
    average_precision,
)
from .heads import NodeHead
from .layer import DeftEncoder

_PAIRS_PER_STEP = 1 << 20
# Where the logits start: one pair in 1,000 is linked, and 100 times more among those with a past.
_BASE_LOGIT, _PAST_CONTACT_LOGIT = -np.log(1_000), np.log(100)


class LinkPredictor(Network[LinkExample]):
    """An encoder with a head that scores every pair of nodes.

        s_ij = p_i·q_j + p_j·q_i + b_i + b_j,  where (p, q, b) = MLP(h)

    So all pairs cost one matrix product. A pair that has been in contact gets a further term, from
    an MLP of its own features and its nodes' embeddings.

    Args:
        first: Any example, from which the numbers of features are read.
        settings: The network's sizes and variant.
        encoder: Builds DEFT's encoder, or a baseline's.
    """

    def __init__(
        self, first: LinkExample, settings: DeftSettings, encoder: EncoderFactory = DeftEncoder
    ) -> None:
        super().__init__(first.snapshot.x.shape[1], settings, encoder)
        channels, features = settings.hidden, first.pair_attr.shape[1]
        self.pair_scaler = Scaler(features)
        self.factors = NodeHead(channels, 2 * channels + 1, settings.dropout)
        self.past = NodeHead(channels, 1, settings.dropout) if features else None
        self.past_input = nn.Linear(features + 2 * channels, channels) if features else None

    def forward(
        self, example: LinkExample, state: State, rows: Tensor | None = None
    ) -> tuple[Tensor, State]:
        """The logits [rows, N] of links from some nodes, by default all, to every node."""
        h, state = self.embed(example.snapshot, state)
        h = layer_norm(h, h.shape[1:])
        rows = torch.arange(len(h), device=h.device) if rows is None else rows
        p, q, b = self.factors(h).split(h.shape[1], dim=1)
        b, ones = b + _BASE_LOGIT / 2, torch.ones_like(b)
        logits = (
            torch.cat([p, q, b, ones], 1).index_select(0, rows) @ torch.cat([q, p, ones, b], 1).T
        )
        if self.past is None or self.past_input is None:
            return logits, state

        pairs = self.tensor(example.pairs)
        one, other = (h.index_select(0, end) for end in pairs)
        own = self.pair_scaler(self.tensor(example.pair_attr))
        extra = self.past(self.past_input(torch.cat([own, one + other, one * other], 1))).squeeze(1)
        cells, kept = _cells(pairs, rows, len(h))
        extra = (extra + _PAST_CONTACT_LOGIT).repeat(2)[kept]
        return logits.view(-1).index_add(0, cells, extra).view_as(logits), state

    def observe(self, example: LinkExample) -> int:
        self.node_scaler.observe(self.tensor(example.snapshot.x))
        self.pair_scaler.observe(self.tensor(example.pair_attr))
        return 2 * example.links.shape[1]

    def loss(self, example: LinkExample, state: State) -> tuple[Tensor, State]:
        """Cross-entropy over whole rows of the adjacency matrix, so no negative is too easy."""
        nodes = len(example.snapshot.x)
        links = torch.from_numpy(example.links[:, (example.links < nodes).all(0)])
        rows, weights = map(self.tensor, _sample_rows(links, nodes))
        logits, state = self(example, state, rows)
        linked, _ = _cells(self.tensor(links), rows, nodes)
        by_row = softplus(logits).sum(1) - softplus(logits.gather(1, rows[:, None])).squeeze(1)
        by_row = by_row.index_add(0, linked // nodes, -logits.view(-1).index_select(0, linked))
        return by_row @ weights, state

    def validation_score(self, examples: Iterable[LinkExample], states: ShardStates) -> float:
        """Mean average precision."""
        precisions, states = [], dict(states)
        for example in examples:
            logits, states[example.shard] = self(example, states.get(example.shard, {}))
            if example.links.size:
                precisions.append(average_precision(logits.cpu().numpy(), example))
        return float(np.mean(precisions))


def past_contact(
    examples: Iterable[LinkExample], half_life: float, start: int
) -> Iterator[NDArray[np.float32]]:
    """A baseline: each pair's decayed count of edges, for the examples from `start` on."""
    counts = np.zeros((0, 0), np.float32)
    for n, example in enumerate(examples):
        snapshot = example.snapshot
        if (new_nodes := len(snapshot.x) - len(counts)) > 0:
            counts = np.pad(counts, (0, new_nodes))
        counts *= 2 ** (-snapshot.gap / half_life)
        for ends in (snapshot.edge_index, snapshot.edge_index[::-1]):
            np.add.at(counts, tuple(ends), 1)
        if n >= start:
            yield counts


def _sample_rows(links: Tensor, nodes: int) -> tuple[Tensor, Tensor]:
    """Many nodes that have links and a few that have none, each with how many it stands for."""
    linked, most = links.ravel().bincount(minlength=nodes) > 0, _PAIRS_PER_STEP // nodes + 1
    rows, weights = [], []
    for members, count in ((linked, most), (~linked, most // 8 + 1)):
        every = members.nonzero().squeeze(1)
        rows.append(chosen := every[torch.randperm(len(every))[:count]])
        weights.append(torch.full((len(chosen),), len(every) / max(len(chosen), 1)))
    return torch.cat(rows), torch.cat(weights)


def _cells(pairs: Tensor, rows: Tensor, nodes: int) -> tuple[Tensor, Tensor]:
    """Where pairs, taken both ways round, lie in the flattened `rows` of a matrix; and which do."""
    row, column = torch.cat([pairs, pairs.flip(0)], dim=1)
    place = rows.new_full((nodes,), -1).index_copy(
        0, rows, torch.arange(len(rows), device=rows.device)
    )
    kept = place[row] >= 0
    return (place[row] * nodes + column)[kept], kept
