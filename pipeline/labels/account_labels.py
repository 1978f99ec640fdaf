"""The label of an account in one window, given that an account can be cleared and then go bad.

A clearance (the label 0) vouches for every window that began before its date. In later windows the
account's last label holds. So a conviction (the label 1) reaches back to the last clearance, and a
clearance overturns the convictions before it.

A withdrawal cancels every label before it. A conviction that is dated at most one window's length
after a clearance is a correction, and cancels that clearance.
"""

import numpy as np
from numpy.typing import NDArray

from ...models.core.snapshot import UNLABELLED
from ...streams.windowing.spec import WindowSpec
from ..state.record_table import Records
from .precedence import Positions, codes_at, last_where
from .subjects import HeldLabels, Subjects


def account_labels(
    row: Positions, labels: Records, accounts: Subjects, spec: WindowSpec
) -> HeldLabels:
    """The label that holds for each account in its window, among those of `LabelLog.find`."""
    count, code, window = len(accounts), labels["label"], accounts.window[row]

    withdrawn = np.arange(len(row)) < last_where(row, code == UNLABELLED, count)[row]
    cancelled = withdrawn | _is_corrected(row, labels, spec)
    vouches = (code == 0) & ~cancelled & (window <= spec.index(labels["known_at"] - 1))

    clearance = last_where(row, vouches, count)
    holding = np.where(clearance >= 0, clearance, last_where(row, np.ones_like(vouches), count))
    held, applied = codes_at(labels, holding), labels["window"] <= window
    return HeldLabels(
        labels=held,
        in_features=np.append(applied, False)[holding],
        known_illicit=codes_at(labels, last_where(row, applied, count)) == 1,
        after_clearance=(held == 0) & (clearance < 0),
    )


def _is_corrected(row: Positions, labels: Records, spec: WindowSpec) -> NDArray[np.bool_]:
    """Whether a conviction follows each label within a window's length."""
    convictions = np.flatnonzero(labels["label"] == 1)
    following = np.searchsorted(convictions, np.arange(len(row)))
    exists = following < len(convictions)
    conviction = np.append(convictions, 0)[following]
    soon = labels["known_at"][conviction] <= labels["known_at"] + spec.length
    return exists & (row[conviction] == row) & soon
