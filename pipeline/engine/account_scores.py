"""The records of `account_scores`: each account whose risk a close has changed, with reasons."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..features import counted, probability
from ..labels import label_codes, of_kind
from ..state import Positions, WindowContext, find, hash_ids, last_of_each
from ..suspects import RISKY, Risks
from .reasons import AlertReasons
from .suspects import Suspects
from .tables import ACCOUNT_SCORES, REASONS

_CONFIRMED = ("confirmed", "It has been confirmed as illicit")
_SIDES = {1: ("received", "received", "from"), 0: ("paid", "made", "to")}


def changed_accounts(
    before: Suspects, after: Suspects, context: WindowContext, **constants: Any
) -> pa.Table:
    """The `ACCOUNT_SCORES` of one close. Each account's last is its risk as it stands.

    Once in each `over`, risks that have not changed come again. So a reader need look no further
    back than that, and a topic learns of the risks that a backfill left.

    Args:
        constants: The `shard` and the `model`.
    """
    old, new = before.risks, after.risks
    window, over = context.window.index, after.graph.limits.over
    # A replay's context has the labels of earlier windows too, if those had no payments.
    if len(labels := of_kind(context.applied_labels, "node")):
        labels = labels.filter(labels["applied_window"].to_numpy() >= window)
        labels = labels.take(np.sort(last_of_each(hash_ids(labels["id"]))))
    labelled = hash_ids(labels["id"])
    previous = np.append(old.scores, 0)[find(old.keys, new.keys)]
    is_renewed = context.subject_count > 0 and window // over != (window - context.gap) // over
    is_news = (new.scores != previous) | (is_renewed & (new.scores > 0))
    changed = np.flatnonzero(is_news & (find(labelled, new.keys) < 0))
    # A confirmed account stays at 1 when its payments have left the graph.
    gone = (old.scores > 0) & ~old.is_confirmed & (find(new.keys, old.keys) < 0)
    gone = np.flatnonzero(gone & (find(labelled, old.keys) < 0))

    ids = [_ids(after, changed), _ids(before, gone), labels["id"].combine_chunks()]
    rows = np.concatenate([changed, np.full(len(gone), -1), find(new.keys, labelled)])
    confirmed = np.append(new.is_confirmed, False)[rows]
    confirmed[len(rows) - len(labels) :] = label_codes(labels) == 1
    scores = np.where(confirmed, 1, np.append(new.scores, 0)[rows])
    found = zip(confirmed.tolist(), _in_words(new, rows), strict=True)
    reasons = [[_CONFIRMED, *own] if is_confirmed else own for is_confirmed, own in found]
    fields: dict[str, Any] = {"id": pa.concat_arrays(ids), "score": scores, "alert": scores > RISKY}
    fields |= {name: pa.repeat(value, len(rows)) for name, value in constants.items()}
    fields["window"] = np.full(len(rows), window)
    return pa.table(fields | {"reasons": pa.array(reasons, REASONS)}, ACCOUNT_SCORES)


def _ids(suspects: Suspects, accounts: Positions) -> pa.Array:
    suspect, end = np.divmod(suspects.risks.named_by[accounts], 2)
    payers, payees = (suspects.names[name].take(suspect) for name in ("src", "dst"))
    ids: Any = pc.if_else(pa.array(end == 0), payers, payees)
    return ids.combine_chunks()


def _in_words(risks: Risks, accounts: Positions) -> list[AlertReasons]:
    """What each of some accounts has received and paid. The account −1 has no suspects."""
    reasons: list[AlertReasons] = [[] for _ in accounts]
    known = np.flatnonzero(accounts >= 0)
    for side, (code, verb, towards) in _SIDES.items():
        rows = known[risks.counts[accounts[known], side] > 0]
        figures = (each[accounts[rows], side].tolist() for each in risks[-4:])
        for row, count, highest, frauds, associated in zip(rows.tolist(), *figures, strict=True):
            facts = [f"{frauds:,} confirmed as fraud"] if frauds else []
            facts += [f"{associated:,} {towards} a confirmed account"] if associated else []
            facts = facts or [f"the highest score is {probability(highest)}"]
            text = f"It {verb} {counted(count, 'recent suspect payment')}: {' and '.join(facts)}"
            reasons[row].append((code, text))
    return reasons
