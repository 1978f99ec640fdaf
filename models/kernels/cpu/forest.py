"""Evaluates XGBoost's trees for a few rows at a time, without the library's cost for each call.

That cost is about 0.2 ms for a prediction and 1 ms for its contributions, however few the rows.
"""

import json
import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...core import Rows, inline, kernel

# A leaf has the feature −1. `mean` is a leaf's value, or the mean of the leaves below a split.
# A split's right child follows its left one.
_NODE = np.dtype(
    [("feature", "i4"), ("below", "f4"), ("left", "i4"), ("if_missing", "i4"), ("mean", "f4")]
)


class Forest(NamedTuple):
    """A binary classifier's trees, as one array of nodes.

    Attributes:
        roots: The position of each tree's first node.
        base: The logit to which the trees' leaves add.
        width: The number of features.
    """

    nodes: NDArray[Any]
    roots: NDArray[np.int64]
    base: float
    width: int

    @classmethod
    def of(cls, saved: bytes | bytearray) -> "Forest":
        """Read a booster's JSON, which must have the objective `binary:logistic`."""
        learner = json.loads(saved)["learner"]
        parameters, parts, roots = learner["learner_model_param"], [], [0]
        for tree in learner["gradient_booster"]["model"]["trees"]:
            parts.append(_nodes(tree, roots[-1]))
            roots.append(roots[-1] + len(parts[-1]))
        rate = float(parameters["base_score"].strip("[]"))
        base, width = math.log(rate / (1 - rate)), int(parameters["num_feature"])
        return cls(np.concatenate(parts), np.array(roots[:-1]), base, width)

    def logits(self, rows: Rows) -> NDArray[np.float32]:
        return _logits(self.nodes, self.roots, self.base, self._checked(rows))

    def contributions(self, rows: Rows) -> Rows:
        """Saabas's attribution [rows, features]: a split's change of mean is its feature's."""
        return _contributions(self.nodes, self.roots, self._checked(rows))

    def _checked(self, rows: Rows) -> Rows:
        if rows.shape[1] != self.width:
            raise ValueError(f"the trees take {self.width} features, not {rows.shape[1]}")
        return np.ascontiguousarray(rows, np.float32)


def _nodes(tree: dict[str, Any], first: int) -> NDArray[Any]:
    """One tree's nodes, which will begin at the position `first`."""
    left, weight = np.array(tree["left_children"]), tree["sum_hessian"]
    splits, mean = np.flatnonzero(left >= 0), list(tree["split_conditions"])
    if (np.array(tree["right_children"])[splits] != left[splits] + 1).any():
        raise ValueError("a tree's nodes are not in the order in which XGBoost grows them")
    for node in reversed(splits.tolist()):
        a, b = left[node], left[node] + 1
        mean[node] = (mean[a] * weight[a] + mean[b] * weight[b]) / weight[node]
    nodes = np.empty(len(left), _NODE)
    nodes["feature"] = np.where(left >= 0, tree["split_indices"], -1)
    nodes["below"], nodes["left"], nodes["mean"] = tree["split_conditions"], first + left, mean
    nodes["if_missing"] = nodes["left"] + 1 - np.array(tree["default_left"])
    return nodes


@inline
def _child(node: Any, row: NDArray[np.float32]) -> Any:
    value = row[node["feature"]]
    return node["if_missing"] if math.isnan(value) else node["left"] + (value >= node["below"])


@kernel
def _logits(
    nodes: NDArray[Any], roots: NDArray[np.int64], base: float, rows: Rows
) -> NDArray[np.float32]:
    logits = np.empty(len(rows), np.float32)
    for n in range(len(rows)):
        total, row = base, rows[n]
        for node in roots:
            while nodes[node]["feature"] >= 0:
                node = _child(nodes[node], row)
            total += nodes[node]["mean"]
        logits[n] = total
    return logits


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
