"""Finds the transactions of the flow chain, the cycle or other pattern that a payment is part of.

The graph memory holds only hashes. It says that a pattern exists, and the archive has its ids.
"""

from collections.abc import Callable, Iterator
from itertools import product

import numpy as np

from ..features.v2.walks import PATTERNS
from ..state.component import Transaction
from ..state.keys import hash_id
from ..state.memory import records
from ..state.memory.chains import likeliest_parent
from ..state.memory.component import GraphMemory
from ..state.memory.view import MemoryView
from .counterfactual import Counterfactual

# An account's transactions up to the window that is explained, in the order of the stream.
Activity = Callable[[str], list[Transaction]]
# A step of a walk: the number of the account that it leads to, and its pair's first time.
_Step = tuple[int, int]

_LONGEST_CHAIN = 12  # each hop reads the archive


def find_patterns(
    counterfactual: Counterfactual, id: str, activity: Activity
) -> dict[str, list[Transaction]]:
    """One instance of each pattern that the edge `id` completes, with that edge, by time."""
    context, edge = counterfactual.context, counterfactual.subject
    if context.task != "edge" or GraphMemory not in counterfactual.feature_set.state:
        return {}
    view, payer = context.view(GraphMemory), context.window.edges["src"][edge].as_py()
    payment = next(each for each in activity(payer) if each.id == id)
    hops = min(int(view.at_close.measures.payments["hop"][edge]), _LONGEST_CHAIN)
    found = {"chain": _chain(payment, hops, activity, view.day)}

    end = counterfactual.feature_set.config.spec.start(context.window.index + 1)
    for name, shapes in PATTERNS.items():
        walks = ((shape, walk) for shape in shapes for walk in _walks(view, edge, shape, end))
        if first := next(walks, None):
            found[name] = [*_transactions(view, payer, *first, activity), payment]
    return {
        name: sorted(members, key=lambda each: each.time)
        for name, members in found.items()
        if len(members) > 1
    }


def _chain(payment: Transaction, hops: int, activity: Activity, day: int) -> list[Transaction]:
    """Match each payment to its parent again, among the receipts that its payer then had."""
    chain = [payment]
    for _ in range(hops - 1):
        child, own = chain[0], activity(chain[0].src)
        received = [each for each in own[: own.index(child)] if each.dst == child.src]
        received = received[::-1][: records.RECEIPTS]
        [receipts] = np.zeros(1, [("length", "i8"), ("entries", records.RECEIPT, records.RECEIPTS)])
        receipts["length"] = len(received)
        for entry, each in zip(receipts["entries"], received, strict=False):
            entry["time"], entry["amount"] = each.time, _magnitude(each)
        if (place := likeliest_parent(receipts, child.time, _magnitude(child), day)) < 0:
            break  # retention has removed the parent
        chain.insert(0, received[place])
    return chain


def _magnitude(transaction: Transaction) -> np.float32:
    return np.float32(min(abs(transaction.amount or 0), records.LARGEST_AMOUNT))


def _walks(view: MemoryView, edge: int, shape: str, end: int) -> Iterator[list[_Step]]:
    """The walks of a shape from an edge's payer to its payee, as `count_walks` finds them."""
    graph, lists = view.payments.graph, view.at_close.memory.counterparties
    ends, since = (graph.src[edge], graph.dst[edge]), end - records.RECENT_DAYS * view.day

    def onward(start: int, sides: list[int]) -> list[list[_Step]]:
        walks: list[list[_Step]] = [[(start, 0)]]
        for side in sides:
            walks = [
                [*walk, (int(entry["account"]), int(entry["time"]))]
                for walk in walks
                for listed in [lists[2 * walk[-1][0] + side]]
                for entry in listed["entries"][: listed["length"]]
                if entry["time"] >= since and entry["account"] not in ends
            ]
        return walks

    middle = min(len(shape) - 1, 2)
    forward = [records.OUT if step == ">" else records.IN for step in shape[:middle]]
    backward = [records.IN if step == ">" else records.OUT for step in shape[middle:][::-1]]
    for near, far in product(onward(ends[0], forward), onward(ends[1], backward)):
        accounts = [account for account, _ in (*near, *far[-2::-1])]
        if near[-1][0] == far[-1][0] and len(set(accounts)) == len(accounts):
            times = [time for _, time in (*near[1:], *far[:0:-1])]
            yield list(zip(accounts[1:], times, strict=True))


def _transactions(
    view: MemoryView, payer: str, shape: str, walk: list[_Step], activity: Activity
) -> Iterator[Transaction]:
    """The first transaction of each of a walk's pairs, as far as the archive still has them."""
    account = payer
    for step, (number, time) in zip(shape, walk, strict=True):
        for each in activity(account):
            near, far = (each.src, each.dst) if step == ">" else (each.dst, each.src)
            if each.time == time and near == account and hash_id(far) == view.keys[number]:
                account = far
                yield each
                break
        else:
            return
