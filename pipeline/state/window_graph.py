"""A window's edges as arrays over its own nodes."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ...streams.records import columns
from .keys import Keys, combine
from .numbering import find, number, rank


@dataclass(frozen=True)
class WindowGraph:
    """N nodes, E edges in the order of time, and the P ordered pairs of nodes that they join."""

    keys: Keys  # [N]
    described: NDArray[np.int64]  # the node of each node record
    src: NDArray[np.int64]  # [E]
    dst: NDArray[np.int64]  # [E]
    pair: NDArray[np.int64]  # [E]
    time: NDArray[np.int64]  # [E]
    amount: NDArray[np.float64]  # [E], NaN where there is none
    pair_src: NDArray[np.int64]  # [P]
    pair_dst: NDArray[np.int64]  # [P]
    reverse: NDArray[np.int64]  # [P]: the pair in the other direction, or −1

    @classmethod
    def of(
        cls, edges: pa.Table, src_keys: Keys, dst_keys: Keys, described_keys: Keys
    ) -> "WindowGraph":
        mentions = np.concatenate([src_keys, dst_keys, described_keys])
        keys, node = rank(mentions)
        src, dst, described = np.split(node, [len(edges), 2 * len(edges)])
        first, pair = number(codes := src * len(keys) + dst)
        pair_src, pair_dst = src[first], dst[first]
        reverse = find(codes[first], pair_dst * len(keys) + pair_src)
        time, amount = (columns.array(edges, name) for name in ("time", "amount"))
        return cls(keys, described, src, dst, pair, time, amount, pair_src, pair_dst, reverse)

    @cached_property
    def size(self) -> NDArray[np.float64]:
        """Each edge's amount, whatever its sign, or 0."""
        return np.nan_to_num(np.abs(self.amount))

    def pair_keys(self, *, reverse: bool = False) -> Keys:
        src, dst = self.keys[self.pair_src], self.keys[self.pair_dst]
        return combine(dst, src) if reverse else combine(src, dst)

    def total(self, node: NDArray[np.int64], weights: NDArray[Any] | None = None) -> NDArray[Any]:
        """Sum the weights, or count, by node."""
        return np.bincount(node, weights, minlength=len(self.keys))
