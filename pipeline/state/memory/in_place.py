"""Takes the graph memory through payments and labels one at a time, straight in its tables.

`MemoryView` gathers a window's records with NumPy, which costs about a millisecond however small
the window is. This gathers one payment's records within a kernel, gives them to the same
`timeline.run`, and stores them again. Its tests hold the two ways equal.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ....models.core.jit import inline, kernel
from ....streams.windowing.spec import NEVER
from ..categories import NO_BUCKET
from ..edge_batch import EdgeBatch
from ..hash_table import Handle, Rows, load, store
from ..keys import Keys, combine_two, mix
from ..links import NO_LINK
from ..list_table import load_list, store_list
from ..record_table import Records, as_words
from ..window_graph import magnitudes
from . import timeline, walks
from .component import GraphMemory
from .records import COUNTERPARTIES, COUNTERPARTY, LARGEST_AMOUNT, LINK_USER, RECEIPT
from .timeline import Events, Measures, Neighbourhood

_NEAR = 2 + 2 * 2 * COUNTERPARTIES  # the two ends, and the accounts one step from them
_REACHED = _NEAR * (1 + 2 * COUNTERPARTIES)  # and those two steps away
_SLOTS = 1 << (2 * _REACHED).bit_length()
_COUNTERPARTY, _RECEIPT, _USER = (each.itemsize // 8 for each in (COUNTERPARTY, RECEIPT, LINK_USER))


class _Tables(NamedTuple):
    """The memory's tables, in the order of a `Neighbourhood`'s fields."""

    activity: Handle
    pairs: Handle
    counterparties: Handle
    receipts: Handle
    link_users: Handle


class _Words(NamedTuple):
    """A `Neighbourhood`'s own arrays, seen as words."""

    activity: Rows
    pairs: Rows
    counterparties: Rows
    receipts: Rows
    link_users: Rows


class _Space(NamedTuple):
    """Room for one payment's records. Its links' come after those of its two ends.

    Attributes:
        keys: The key of each numbered account.
        numbers: A hash table of those numbers, with −1 in an empty slot.
        page: Room for a page of any list.
    """

    memory: Neighbourhood
    words: _Words
    events: Events
    scratch: walks.Scratch
    keys: Keys
    numbers: NDArray[np.int16]
    page: NDArray[np.int64]


class InPlaceMemory:
    """Measures and remembers single payments, in a memory that is neither forked nor frozen."""

    def __init__(self, memory: GraphMemory) -> None:
        self._axis, self._links = memory.config.axis, len(memory.config.edge_features.links)
        self._complete_from = memory.complete_from
        self._stores = [memory.store, *map(memory.more_stores.get, _Tables._fields[1:])]
        sizes = (2 + self._links, 2 + self._links, 2 * _NEAR, 2, self._links)
        self._most_stored = (*sizes[:2], 4, 1, self._links)
        records = [np.zeros(n, each.dtype) for n, each in zip(sizes, self._stores, strict=True)]
        self._space = _Space(
            memory=Neighbourhood(*records),
            words=_Words(*map(as_words, records)),
            events=Events(
                payments=np.zeros(1, timeline.PAYMENT),
                payment_links=np.zeros((1, self._links), timeline.LINK),
                labels=np.zeros(1, timeline.LABEL),
                label_links=np.zeros((0, self._links), timeline.LINK),
            ),
            scratch=walks.new_scratch(2 * _NEAR, _REACHED),
            keys=np.zeros(_REACHED, np.uint64),
            numbers=np.zeros(_SLOTS, np.int16),
            page=np.zeros(max(each.dtype.itemsize for each in self._stores) // 8, np.int64),
        )

    def blank_measures(self, edges: int) -> Measures:
        return Measures.blank(edges, self._links, self._stores[0].dtype, in_full=True)

    def add(self, edges: EdgeBatch, new: NDArray[np.bool_], window: int) -> Measures:
        """Measure each edge against all before it, and remember it if it is `new`."""
        count = len(new)
        payments = np.empty(count, timeline.PAYMENT)
        payments["src"], payments["dst"], payments["time"] = edges.src, edges.dst, edges.time
        payments["magnitude"] = np.minimum(magnitudes(edges.amount), LARGEST_AMOUNT)
        payments["category"] = edges.buckets[:, 0] if edges.buckets.size else NO_BUCKET
        return self._run(payments, edges.links, new, np.empty((0, 2), np.int8), window)

    def relabel(self, edges: Records, changes: NDArray[np.int8]) -> None:
        """Take in what `EdgeIndex.relabel` returns. A label delays no eviction."""
        payments = np.zeros(len(edges), timeline.PAYMENT)
        for name in ("src", "dst", "time"):
            payments[name] = edges[name]
        known = edges["seen"] >= self._complete_from
        self._run(payments, edges["links"].copy(), known, changes, NEVER)

    def _run(
        self,
        payments: Records,
        links: Keys,
        kept: NDArray[np.bool_],
        changes: NDArray[np.int8],
        window: int,
    ) -> Measures:
        rooms = zip(self._stores, self._most_stored, strict=True)
        tables, axis = _Tables(*(each.handle(len(kept) * n) for each, n in rooms)), self._axis
        out = self.blank_measures(len(kept) - len(changes))
        _run(
            tables, self._space, payments, links, kept, changes, out, window, axis.day, axis.second
        )
        return out


@kernel
def _run(
    tables: _Tables,
    space: _Space,
    payments: Records,
    links: Keys,
    kept: NDArray[np.bool_],
    changes: NDArray[np.int8],
    out: Measures,
    window: int,
    day: int,
    second: int,
) -> None:
    """Measure payments or, if there are `changes`, apply those to the payments' labels."""
    paid, own_links, labels, _ = space.events
    events = Events(paid, own_links, labels[:0], own_links)
    if len(changes):
        events = Events(paid[:0], own_links, labels, own_links)
    for e in range(len(payments)):
        paid[0] = payments[e]
        _gather(tables, space, links[e])
        if len(changes):
            label = labels[0]
            label["time"], label["payee"] = paid[0]["time"], paid[0]["payee"]
            label["illicit"], label["licit"] = changes[e, 0], changes[e, 1]
        one = slice(e, e + 1)
        own = Measures(
            out.payments[one], out.links[one], out.walks[one], out.ends[one], out.fans[one]
        )
        timeline.run(space.memory, events, own, space.scratch, day, second)
        if kept[e]:
            _scatter(tables, space, window)


@inline
def _gather(tables: _Tables, space: _Space, links: Keys) -> None:
    payment, words, page = space.events.payments[0], space.words, space.page
    src, dst = payment["src"], payment["dst"]
    other = int(src != dst)  # an account that pays itself has one record of each kind
    payment["payer"], payment["payee"], payment["pair"], payment["reverse"] = 0, other, 0, other
    for end, (own, far) in enumerate(((src, dst), (dst, src))):
        load(tables.activity, own, words.activity[end])
        load(tables.pairs, combine_two(own, far), words.pairs[end])
        load_list(tables.receipts, own, words.receipts[end], page, _RECEIPT)
    for n in range(len(links)):
        link = space.events.payment_links[0, n]
        link["activity"], link["users"], link["pair"] = -1, -1, -1
        if links[n] != NO_LINK:
            link["activity"], link["users"], link["pair"] = 2 + n, n, 2 + n
            load(tables.activity, links[n], words.activity[2 + n])
            load(tables.pairs, combine_two(src, links[n]), words.pairs[2 + n])
            load_list(tables.link_users, links[n], words.link_users[n], page, _USER)

    space.numbers[:] = -1
    _, count = _number(space, src, 0)
    _, count = _number(space, dst, count)
    first = 0
    for _ in range(2):  # the lists of the ends, and then those of the accounts that they name
        last = count
        for row in range(2 * first, 2 * last):
            account = space.keys[row // 2]
            key = mix(account) if row % 2 else account  # as `side_keys` has them
            load_list(tables.counterparties, key, words.counterparties[row], page, _COUNTERPARTY)
            listed = space.memory.counterparties[row]
            for entry in listed["entries"][: listed["length"]]:
                entry["account"], count = _number(space, entry["account"], count)
        first = last


@inline
def _number(space: _Space, key: Any, count: int) -> tuple[int, int]:
    """An account's number, and how many accounts have one now."""
    slot = np.int64(key) & (_SLOTS - 1)
    while space.numbers[slot] >= 0 and space.keys[space.numbers[slot]] != key:
        slot = (slot + 1) & (_SLOTS - 1)
    if space.numbers[slot] < 0:
        space.numbers[slot], space.keys[count] = count, key
        count += 1
    return int(np.int64(space.numbers[slot])), count


@inline
def _scatter(tables: _Tables, space: _Space, window: int) -> None:
    payee, words, page = space.events.payments[0]["payee"], space.words, space.page
    for end in range(payee + 1):
        store(tables.activity, _seen(words.activity[end], window))
    store(tables.pairs, _seen(words.pairs[0], window))
    store_list(tables.receipts, _seen(words.receipts[payee], window), page, _RECEIPT)
    for row in range(2 * (payee + 1)):
        listed = space.memory.counterparties[row]
        for entry in listed["entries"][: listed["length"]]:
            entry["account"] = space.keys[entry["account"]]
        store_list(
            tables.counterparties, _seen(words.counterparties[row], window), page, _COUNTERPARTY
        )
    for n, link in enumerate(space.events.payment_links[0]):
        if link["activity"] >= 0:
            store(tables.activity, _seen(words.activity[2 + n], window))
            store(tables.pairs, _seen(words.pairs[2 + n], window))
            store_list(tables.link_users, _seen(words.link_users[n], window), page, _USER)


@inline
def _seen(row: NDArray[np.int64], window: int) -> NDArray[np.int64]:
    row[1] = max(row[1], window)  # a backdated payment brings no eviction forward
    return row
