"""The interface of a policy: what turns scores into actions."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ...models.core.snapshot import GraphSnapshot
from ...streams.records import columns


class Action(IntEnum):
    """What is to be done about an edge or a node. Any action but `ALLOW` raises an alert."""

    ALLOW = 0
    REVIEW = 1


@dataclass(frozen=True, slots=True)
class Decisions:
    """For each row, its `Action`, and the list of the names of the rules that fired."""

    actions: NDArray[np.int8]
    rules: pa.Array

    @property
    def alerts(self) -> NDArray[np.bool_]:
        return self.actions != Action.ALLOW


class Policy(ABC):
    """Decides on each scored row, from that row alone.

    A policy is no part of any fingerprint, so it can change while a stream runs. Each commit
    stores the `digest` of the policy that decided its rows, and `verify` decides by the same.
    """

    @property
    @abstractmethod
    def digest(self) -> str:
        """Equal for two policies only if they always decide alike."""

    @abstractmethod
    def decide(self, rows: pa.Table, features: GraphSnapshot) -> Decisions:
        """Decide on the scores of one graph.

        Args:
            rows: The edges or nodes, each with its `score` and its model's `threshold`.
            features: The model's input, whose edges or nodes are in the order of `rows`.
        """


class ThresholdPolicy(Policy):
    """Sends a row for review if its score reaches its model's threshold. It has no rules."""

    @property
    def digest(self) -> str:
        return "threshold"

    def decide(self, rows: pa.Table, features: GraphSnapshot) -> Decisions:
        review = reaches_threshold(columns.array(rows, "score"), columns.array(rows, "threshold"))
        actions = np.where(review, np.int8(Action.REVIEW), np.int8(Action.ALLOW))
        return Decisions(actions, columns.in_rows(pa.nulls(0, pa.string()), len(rows), 0))


def reaches_threshold(scores: NDArray[Any], threshold: NDArray[Any] | float) -> NDArray[np.bool_]:
    """Which scores a model would alert on by itself."""
    return scores >= threshold


# The policies by which archived commits may have been decided, by digest.
POLICIES: dict[str, Policy] = {each.digest: each for each in (ThresholdPolicy(),)}
