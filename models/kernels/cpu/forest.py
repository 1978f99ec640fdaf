"""Evaluates XGBoost's trees from their JSON, without the library.

A block of rows goes through every split of a tree at once, from the leaves up: a split's value is
that of one of its children, lane by lane. For trees as shallow as ours, that is several times
sooner than to walk down them row by row, and a call has almost no cost of its own.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ...core import Rows, inline, kernel
from .simd import at_least, full, load, store
from .threads import map_chunks

_LANES, _ROWS_A_THREAD = 32, 4_096

# A leaf has the feature −1. `mean` is a leaf's value, or the mean of the leaves below a split.
# A split's right child follows its left one.
_NODE = np.dtype(
    [("feature", "i4"), ("below", "f4"), ("left", "i4"), ("if_missing", "i4"), ("mean", "f4")]
)
# `node` and `left` count from the tree's root, and `input` is a row of the block.
_SPLIT = np.dtype([("node", "u4"), ("left", "u4"), ("input", "u4"), ("below", "f4")])
_LEAF = np.dtype([("node", "u4"), ("value", "f4")])
# A feature, with what stands for a missing value: −∞ goes left at any split, and +∞ goes right.
_INPUT = np.dtype([("feature", "u4"), ("if_missing", "f4")])


@dataclass(frozen=True, slots=True)
class Forest:
    """A binary classifier's trees.

    Attributes:
        nodes: Those of all trees.
        roots: The position of each tree's first node.
        base: The logit to which the trees' leaves add. The sum has its type: as a float32, it is
            XGBoost's own to the bit.
        width: The number of features.
        program: The same trees as `_logits` takes them.
    """

    nodes: NDArray[Any]
    roots: NDArray[np.int64]
    base: np.floating
    width: int
    program: tuple[Any, ...]

    @classmethod
    def of(cls, learner: dict[str, Any], precision: type[np.floating] = np.float32) -> Self:
        """Read the `learner` in a booster's JSON. A damaged one raises `ValueError` or the like."""
        parameters = learner["learner_model_param"]
        width, rate = int(parameters["num_feature"]), parameters["base_score"].strip("[]")
        trees = learner["gradient_booster"]["model"]["trees"]
        sizes = np.array([len(each["left_children"]) for each in trees], np.int64)
        if not (len(sizes) and sizes.all()):
            raise ValueError("a tree is missing")
        nodes, roots = _nodes(trees, sizes, width), sizes.cumsum() - sizes
        base = precision(-math.log(1 / precision(rate) - 1))
        return cls(nodes, roots, base, width, _program(nodes, roots, sizes))

    def logits(self, rows: Rows) -> NDArray[np.float32]:
        return self.logits_in([rows], np.arange(len(rows))[None])

    def logits_in(self, tables: Sequence[Rows], rows: NDArray[np.int64]) -> NDArray[np.float32]:
        """The logits of rows that are in parts: row `n` joins row `rows[k, n]` of each table."""
        self._require_width(sum(each.shape[1] for each in tables))
        tables = tuple(np.require(each, np.float32, ["C", "W"]) for each in tables)
        logits = np.empty(rows.shape[1], np.float32)
        arguments: Any = *self.program, self.base, tables, np.ascontiguousarray(rows), logits
        if len(logits) <= _ROWS_A_THREAD:
            _logits(0, len(logits), *arguments)
        else:
            map_chunks(_logits, len(logits), _ROWS_A_THREAD, *arguments)
        return logits

    def contributions(self, rows: Rows) -> Rows:
        """Saabas's attribution [rows, features]: a split's change of mean is its feature's."""
        self._require_width(rows.shape[1])
        return _contributions(self.nodes, self.roots, np.ascontiguousarray(rows, np.float32))

    def _require_width(self, width: int) -> None:
        if width != self.width:
            raise ValueError(f"the trees take {self.width} features, not {width}")


def _nodes(trees: list[dict[str, Any]], sizes: NDArray[np.int64], width: int) -> NDArray[Any]:
    """All the trees' nodes, with every position checked, since the kernels check none."""

    def joined(name: str, kind: type) -> NDArray[Any]:
        if [len(each[name]) for each in trees] != sizes.tolist():
            raise ValueError(f"a tree has too few or too many {name}")
        return np.array([value for each in trees for value in each[name]], kind)

    left, right, feature = (joined(name, np.int64) for name in _POSITIONS)
    first, is_split = (sizes.cumsum() - sizes).repeat(sizes), left >= 0
    follows = (first + left > np.arange(len(left))) & (right == left + 1)
    fits = (right < sizes.repeat(sizes)) & (feature >= 0) & (feature < width)
    if (is_split & ~(follows & fits)).any():
        raise ValueError("a tree's nodes are not as XGBoost grows them")
    nodes, values = np.empty(len(left), _NODE), joined("split_conditions", np.float64)
    nodes["feature"], nodes["left"] = np.where(is_split, feature, -1), first + left
    nodes["if_missing"] = nodes["left"] + ~joined("default_left", bool)
    nodes["below"] = values
    _fill_means(nodes, values, joined("sum_hessian", np.float64))
    return nodes


_POSITIONS = "left_children", "right_children", "split_indices"


@kernel
def _fill_means(
    nodes: NDArray[Any], mean: NDArray[np.float64], weight: NDArray[np.float64]
) -> None:
    for n in range(len(nodes) - 1, -1, -1):
        if nodes[n]["feature"] >= 0:
            a, b = nodes[n]["left"], nodes[n]["left"] + 1
            mean[n] = (mean[a] * weight[a] + mean[b] * weight[b]) / weight[n]
        nodes[n]["mean"] = mean[n]


def _program(
    nodes: NDArray[Any], roots: NDArray[np.int64], sizes: NDArray[np.int64]
) -> tuple[Any, ...]:
    """The first arguments of `_logits`."""
    root, is_split = roots.repeat(sizes), nodes["feature"] >= 0
    within, own = np.arange(len(nodes)) - root, nodes[is_split]
    used, number = np.unique(
        2 * own["feature"] + (own["if_missing"] - own["left"]), return_inverse=True
    )
    inputs, splits = np.empty(len(used), _INPUT), np.empty(len(own), _SPLIT)
    inputs["feature"], inputs["if_missing"] = used // 2, np.where(used % 2, np.inf, -np.inf)
    splits["node"], splits["left"] = within[is_split], own["left"] - root[is_split]
    splits["input"], splits["below"] = number, own["below"]
    leaves = np.empty(len(nodes) - len(own), _LEAF)
    leaves["node"], leaves["value"] = within[~is_split], nodes["mean"][~is_split]
    ends = np.column_stack([each.cumsum()[roots + sizes - 1] for each in (is_split, ~is_split)])
    return inputs, splits, leaves, ends, int(sizes.max())


@kernel
def _logits(
    start: int,
    stop: int,
    inputs: NDArray[Any],
    splits: NDArray[Any],
    leaves: NDArray[Any],
    ends: NDArray[np.int64],
    most_nodes: int,
    base: Any,
    tables: tuple[Rows, ...],
    rows: NDArray[np.int64],
    out: NDArray[np.float32],
) -> None:
    """Write the logits of some rows. `ends` [trees, 2] is where a tree's splits and leaves end."""
    block, totals = np.zeros((len(inputs), _LANES), np.float32), np.full(_LANES, base)
    values = np.empty((most_nodes, _LANES), np.float32)
    for first in range(start, stop, _LANES):
        count = min(_LANES, stop - first)
        _transpose(inputs, tables, rows[:, first : first + count], block)
        totals[:] = base
        first_split = first_leaf = 0
        for tree in range(len(ends)):
            for n in range(first_leaf, ends[tree, 1]):
                leaf = leaves[np.uint64(n)]
                store(values, leaf["node"], full(leaf["value"], _LANES))
            for n in range(ends[tree, 0] - 1, first_split - 1, -1):
                split = splits[np.uint64(n)]
                given, left = load(block, split["input"], _LANES), split["left"]
                below, above = load(values, left, _LANES), load(values, left + 1, _LANES)
                store(values, split["node"], at_least(given, split["below"], above, below))
            first_split, first_leaf = ends[tree, 0], ends[tree, 1]
            for lane in range(_LANES):
                totals[lane] += values[0, lane]
        for lane in range(count):
            out[first + lane] = totals[lane]


@inline
def _transpose(
    inputs: NDArray[Any], tables: tuple[Rows, ...], rows: NDArray[np.int64], block: Rows
) -> None:
    """Give each of some rows a lane of the block."""
    first = offset = 0
    for k in range(len(tables)):
        table, stop = tables[k], first
        while stop < len(inputs) and inputs[stop]["feature"] < offset + table.shape[1]:
            stop += 1
        for lane in range(rows.shape[1]):
            row = rows[k, lane]
            for n in range(first, stop):
                wanted = inputs[np.uint64(n)]
                value = table[row, np.uint64(wanted["feature"] - offset)]
                block[np.uint64(n), lane] = wanted["if_missing"] if math.isnan(value) else value
        first, offset = stop, offset + table.shape[1]


@inline
def _child(node: Any, row: NDArray[np.float32]) -> Any:
    value = row[node["feature"]]
    return node["if_missing"] if math.isnan(value) else node["left"] + (value >= node["below"])


@kernel
def _contributions(nodes: NDArray[Any], roots: NDArray[np.int64], rows: Rows) -> Rows:
    found = np.zeros(rows.shape, np.float32)
    for n in range(len(rows)):
        row = rows[n]
        for node in roots:
            while nodes[node]["feature"] >= 0:
                child = _child(nodes[node], row)
                found[n, nodes[node]["feature"]] += nodes[child]["mean"] - nodes[node]["mean"]
                node = child
    return found
