"""The graph memory's tables, and the one way to read and write them.

`gather` copies out the records that some events need, `timeline.run` takes those through the
events, and `store` writes back what has changed. It is the same for one payment and for a million.
"""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from ....models.core import inline, kernel
from ....streams.windowing import NEVER
from ..keys import Keys, combine_two, mix
from ..links import NO_LINK
from ..numbering import distinct
from ..record_table import Records, RecordTable, record_type
from ..storage import SEEN, WIDTH, WORD, Handle, load_all, store, words_at
from .records import FIELDS, IN, OUT
from .timeline import PAYMENT, UPDATE, Events, Neighbourhood

_ACTIVITY, _PAIR, _COUNTERPARTIES, _RECEIPTS, _LINK_USERS, _ = (
    record_type(**each) for each in FIELDS.values()
)
# What has happened to a gathered record. Only a payment makes a record, or delays its eviction.
_READ, _CHANGED, _PAID = range(3)


class MemoryTables(NamedTuple):
    """A graph memory: the stream's whole one, or a *sub-memory* of what was gathered from that."""

    activity: RecordTable
    pairs: RecordTable
    counterparties: RecordTable
    receipts: RecordTable
    link_users: RecordTable
    account_labels: RecordTable

    @classmethod
    def empty(cls, lifetime: int) -> Self:
        return cls(**{name: RecordTable(lifetime, **fields) for name, fields in FIELDS.items()})

    @classmethod
    def holding(cls, gathered: Neighbourhood, account_labels: Records) -> Self:
        """The sub-memory of some gathered records."""
        tables, none = cls.empty(0), Events.blank(0, 0)
        tables.account_labels.put(account_labels)
        tables.store(gathered, none, NEVER, changed_only=False)
        return tables

    def gather(self, nodes: Keys, events: Events, links: Keys, two_hops: int) -> Neighbourhood:
        """Copy out what some accounts and events need, and write its rows into the events.

        Args:
            nodes: Accounts that are to be numbered first, and in this order.
            links: [events, links]. The keys of the events' links.
            two_hops: The first so many accounts also get their neighbours' lists, which cost most.
                Only from those may walks and fans be read.
        """
        handles = tuple(each.handle() for each in self[:-1])
        return Neighbourhood(*_gather(handles, nodes, *events, links, two_hops))

    def store(
        self, memory: Neighbourhood, events: Events, window: int, *, changed_only: bool = True
    ) -> None:
        """Write back the records that the events have changed, as of a window."""
        memory = memory.changeable() if changed_only else memory
        tables = zip(self, memory[1:], strict=False)
        handles = tuple(table.handle(len(records)) for table, records in tables)
        _store(handles, memory, *events, window, _READ if changed_only else _CHANGED)


@kernel
def _gather(
    tables: tuple[Handle, ...],
    nodes: Keys,
    events: Records,
    rows: Records,
    links: Keys,
    two_hops: int,
) -> tuple[Any, ...]:
    activity, pairs, counterparties, receipts, link_users = tables
    count, width = links.shape
    ends, paired = np.empty(len(nodes) + 2 * count, np.uint64), np.empty(count * (2 + width), "u8")
    used, present = np.empty(count * width, np.uint64), 0
    for n, node in enumerate(nodes):
        ends[n] = node
    for e, event in enumerate(events):
        src, dst = event["src"], event["dst"]
        ends[len(nodes) + 2 * e], ends[len(nodes) + 2 * e + 1] = src, dst
        paired[2 * e], paired[2 * e + 1] = combine_two(src, dst), combine_two(dst, src)
        for link in links[e]:
            if link != NO_LINK:
                used[present], paired[2 * count + present] = link, combine_two(src, link)
                present += 1
    accounts, account = distinct(ends)
    pair_keys, pair = distinct(paired[: 2 * count + present])
    link_keys, link = distinct(used[:present])

    present = 0
    for e, event in enumerate(events):
        event["payer"], event["payee"] = (
            account[len(nodes) + 2 * e],
            account[len(nodes) + 2 * e + 1],
        )
        event["pair"], event["reverse"] = pair[2 * e], pair[2 * e + 1]
        for n, row in enumerate(rows[e]):
            row["activity"] = row["users"] = row["pair"] = -1
            if links[e, n] != NO_LINK:
                row["activity"], row["users"] = len(accounts) + link[present], link[present]
                row["pair"] = pair[2 * count + present]
                present += 1

    active = np.empty(len(accounts) + len(link_keys), _ACTIVITY)
    _load(activity, accounts, active)
    _load(activity, link_keys, active[len(accounts) :])
    own = np.empty(2 * len(accounts), _COUNTERPARTIES)
    _load_lists(counterparties, accounts, own)
    followed = 2 * min(two_hops, len(accounts))
    near = _number_named(accounts, own[:followed])
    lists = np.empty(2 * len(near), _COUNTERPARTIES)
    for n in range(len(own)):
        lists[n] = own[n]
    _load_lists(counterparties, near[len(accounts) :], lists[len(own) :])
    return (
        _number_named(near, lists[followed:]),
        active,
        _load(pairs, pair_keys, np.empty(len(pair_keys), _PAIR)),
        lists,
        _load(receipts, accounts, np.empty(len(accounts), _RECEIPTS)),
        _load(link_users, link_keys, np.empty(len(link_keys), _LINK_USERS)),
    )


@inline
def _load(table: Handle, keys: Keys, out: Records) -> Records:
    load_all(table, keys, np.int64(out.ctypes.data))
    return out


@kernel
def _load_lists(table: Handle, accounts: Keys, lists: Records) -> None:
    keys = np.empty(len(lists), np.uint64)
    for n, account in enumerate(accounts):
        keys[2 * n + OUT], keys[2 * n + IN] = account, mix(account)
    _load(table, keys, lists)


@kernel
def _number_named(accounts: Keys, lists: Records) -> Keys:
    """Have some lists name accounts by number. Return the `accounts`, and then the new ones."""
    count = len(accounts)
    for listed in lists:
        count += listed["length"]
    named, count = np.empty(count, np.uint64), len(accounts)
    for n, account in enumerate(accounts):
        named[n] = account
    for listed in lists:
        for n in range(listed["length"]):
            named[count], count = listed["entries"][n]["account"], count + 1
    reached, numbers = distinct(named)
    count = len(accounts)
    for listed in lists:
        for n in range(listed["length"]):
            listed["entries"][n]["account"], count = numbers[count], count + 1
    return reached


@kernel
def _store(
    tables: tuple[Handle, ...],
    memory: Neighbourhood,
    events: Records,
    rows: Records,
    window: int,
    unmarked: int,
) -> None:
    """Mark what the events did to each record, and store it. The others count as `unmarked`."""
    activity, pairs, counterparties, receipts, link_users = tables
    active, paired = _marks(len(memory.activity), unmarked), _marks(len(memory.pairs), unmarked)
    listed = _marks(len(memory.counterparties), unmarked)
    received = _marks(len(memory.receipts), unmarked)
    used = _marks(len(memory.link_users), unmarked)
    for e, event in enumerate(events):
        mark = _PAID if event["kind"] == PAYMENT and not event["is_refund"] else _CHANGED
        paired[event["pair"]] = max(paired[event["pair"]], mark)
        for end in (event["payer"], event["payee"]):
            active[end] = max(active[end], mark)
            listed[2 * end + OUT] = listed[2 * end + IN] = active[end]
        if mark == _PAID or event["kind"] == UPDATE:
            received[event["payee"]] = max(received[event["payee"]], mark)
        for link in rows[e]:
            if link["activity"] >= 0:
                active[link["activity"]] = max(active[link["activity"]], mark)
                if mark == _PAID:
                    paired[link["pair"]] = used[link["users"]] = _PAID

    _store_marked(activity, np.int64(memory.activity.ctypes.data), active, window)
    _store_marked(pairs, np.int64(memory.pairs.ctypes.data), paired, window)
    _store_marked(receipts, np.int64(memory.receipts.ctypes.data), received, window)
    _store_marked(link_users, np.int64(memory.link_users.ctypes.data), used, window)
    by_key = np.empty(1, _COUNTERPARTIES)
    for row in range(len(listed)):
        if listed[row] and memory.counterparties[row]["length"]:
            by_key[0] = memory.counterparties[row]
            for entry in by_key[0]["entries"][: by_key[0]["length"]]:
                entry["account"] = memory.keys[entry["account"]]
            _store_marked(
                counterparties, np.int64(by_key.ctypes.data), listed[row : row + 1], window
            )


@kernel
def _marks(count: int, mark: int) -> NDArray[np.int8]:
    return np.full(count, mark, np.int8)


@kernel
def _store_marked(table: Handle, records: Any, marks: NDArray[np.int8], window: int) -> None:
    """Store those of the records at an address that have been changed, or paid in `window`."""
    for n, mark in enumerate(marks):
        record = records + WORD * words_at(table)[WIDTH] * n
        # A backdated payment brings no eviction forward.
        seen = max(words_at(record)[SEEN], window if mark == _PAID else NEVER)
        if mark != _READ and seen != NEVER:
            store(table, record)[SEEN] = seen
