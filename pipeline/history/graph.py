"""A window's edges as arrays over its own nodes."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ...streams import columns
from .keys import Keys, combine, hash_ids


@dataclass(frozen=True, slots=True)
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
    def of(cls, edges: pa.Table, src_keys: Keys, dst_keys: Keys, nodes: pa.Table) -> "WindowGraph":
        mentions = np.concatenate([src_keys, dst_keys, hash_ids(nodes["id"])])
        keys, node = np.unique(mentions, return_inverse=True)
        src, dst, described = np.split(node, [len(edges), 2 * len(edges)])
        count = max(len(keys), 1)
        codes, pair = np.unique(src * count + dst, return_inverse=True)
        pair_src, pair_dst = np.divmod(codes, count)
        reversed_codes = pair_dst * count + pair_src
        place = np.searchsorted(codes, reversed_codes).clip(max=len(codes) - 1)
        reverse = np.where(codes[place] == reversed_codes, place, -1)
        time, amount = (columns.array(edges, name) for name in ("time", "amount"))
        return cls(keys, described, src, dst, pair, time, amount, pair_src, pair_dst, reverse)

    @property
    def size(self) -> NDArray[np.float64]:
        """Each edge's amount, whatever its sign, or 0."""
        return np.nan_to_num(np.abs(self.amount))

    def pair_keys(self, *, reverse: bool = False) -> Keys:
        src, dst = self.keys[self.pair_src], self.keys[self.pair_dst]
        return combine(dst, src) if reverse else combine(src, dst)

    def total(self, node: NDArray[np.int64], weights: NDArray[Any] | None = None) -> NDArray[Any]:
        """Sum the weights, or count, by node."""
        return np.bincount(node, weights, minlength=len(self.keys))
