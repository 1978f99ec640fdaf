"""Payments of confirmed accounts, which are held for review whatever their scores."""

import numpy as np
from numpy.typing import NDArray

from ...streams.windowing import NEVER
from ..labels import LabelLog, codes_at, last_where
from ..state import WindowContext

Confirmed = NDArray[np.bool_]  # [payments, 2]: whether each payer and each payee is confirmed

_REASONS = [
    ("src.confirmed", "The payer has been confirmed as illicit"),
    ("dst.confirmed", "The payee has been confirmed as illicit"),
]


def confirmed_at_close(context: WindowContext) -> Confirmed:
    graph, is_confirmed = context.graph, context.confirmed
    return np.column_stack([is_confirmed[graph.src], is_confirmed[graph.dst]])


def confirmed_at_arrival(context: WindowContext) -> Confirmed:
    """By the labels that were known before each payment's time."""
    graph, confirmed = context.graph, confirmed_at_close(context)
    if context.account_labels is None:
        return confirmed
    log = LabelLog([context.account_labels])
    for end, nodes in enumerate((graph.src, graph.dst)):
        row, labels = log.find(graph.keys[nodes])
        is_known = (labels["known_at"] < graph.time[row]) | (labels["window"] == NEVER)
        confirmed[row, end] = codes_at(labels, last_where(row, is_known, len(nodes)))[row] == 1
    return confirmed


def reasons_to_hold(payer: bool, payee: bool) -> list[tuple[str, str]]:
    """The codes and the texts for a payment, given which of its accounts are confirmed."""
    return [each for each, holds in zip(_REASONS, (payer, payee), strict=True) if holds]
