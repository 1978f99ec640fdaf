"""Each account's risk, as it follows from the scores and the labels of its suspect payments.

    risk = 1 − (1 − received) · (1 − paid / 2)

`received` is the chance that any payment to the account is illicit, and `paid` that any from it is.
Paying counts half, since a payer is often the victim. No labels on accounts are needed to learn it.
"""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from ...models.core import UNLABELLED
from ..state import Keys, Positions, number
from .graph import BY_ASSOCIATION, ENDS, SuspectGraph, has_confirmed_account

RISKY = 0.5  # an account alerts above this, which paying alone never passes
_LEAST = 0.01  # a lower score does not count, and a lower risk is 0
_FEW_COUNTERPARTIES = 30  # of more, each counts less, or every large shop would be at the top
_DIGITS = 3


class Risks(NamedTuple):
    """The accounts of a graph's suspects. The last four fields are [accounts, paid or received].

    Attributes:
        named_by: For each account, `2·suspect + end` of a suspect that has it.
        counts: Its payments that count.
        highest: Their highest score or label.
        frauds: Those of them that are labelled illicit.
        associated: Those with a confirmed account at their other end.
    """

    keys: Keys
    scores: NDArray[np.float64]
    is_confirmed: NDArray[np.bool_]
    named_by: Positions
    counts: Positions
    highest: NDArray[np.float64]
    frauds: Positions
    associated: Positions

    @classmethod
    def of(cls, graph: SuspectGraph) -> Self:
        every, is_held = graph.records, has_confirmed_account(graph.records)
        scores = np.maximum(every["score"], BY_ASSOCIATION * is_held)
        scores = np.where(every["label"] == UNLABELLED, scores, every["label"])
        suspects = np.flatnonzero((scores >= _LEAST) | is_held)
        records = every.take(suspects)

        def by_end(field: str) -> NDArray:
            return np.column_stack([records[end + field] for end in ENDS])

        keys, labels, scores = by_end(""), by_end("_label"), scores[suspects, None]
        firsts, account = number(keys.ravel())
        sides = 2 * account.reshape(-1, 2) + np.arange(2)
        counts = (labels != 0) & (scores >= _LEAST)  # a clearance vouches for what came before it

        def total(values: NDArray) -> NDArray:
            weights = (values * counts).ravel()
            return np.bincount(sides.ravel(), weights, 2 * len(firsts)).reshape(-1, 2)

        shares = _FEW_COUNTERPARTIES / np.maximum(by_end("_counterparties"), _FEW_COUNTERPARTIES)
        paid, received = -np.expm1(total(np.log1p(-np.minimum(scores * shares, 1 - 1e-9)))).T
        risks = (1 - (1 - received) * (1 - paid / 2)).round(_DIGITS)
        is_confirmed = np.bincount(account, labels.ravel() == 1, len(firsts)) > 0
        highest = np.zeros(2 * len(firsts))
        np.maximum.at(highest, sides.ravel(), (scores * counts).ravel())
        return cls(
            keys=keys.ravel()[firsts],
            scores=np.where(is_confirmed, 1, np.where(risks < _LEAST, 0, risks)),
            is_confirmed=is_confirmed,
            named_by=2 * suspects[firsts // 2] + firsts % 2,
            counts=total(counts).astype(np.int64),
            highest=highest.reshape(-1, 2),
            frauds=total(records["label"][:, None] == 1).astype(np.int64),
            associated=total(labels[:, ::-1] == 1).astype(np.int64),
        )
