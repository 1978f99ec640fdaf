"""The part of the graph memory that one window needs, gathered so that it stands alone."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from ....models.core.jit import kernel
from ..component import Transaction
from ..keys import Keys, combine
from ..links import NO_LINK
from ..numbering import find, number
from ..record_table import Records, copy_of
from ..window_graph import Selection, WindowGraph
from . import timeline, walks
from .forgetting import forget
from .records import IN, LARGEST_AMOUNT, OUT, RECENT_DAYS
from .timeline import Events, Measures, Neighbourhood

Lookup = Callable[[Keys], Records]


class Tables(NamedTuple):
    """Where each kind of record is found by its key: in the stores, or in a larger view."""

    activity: Lookup
    pairs: Lookup
    counterparties: Lookup
    receipts: Lookup
    link_users: Lookup
    account_labels: Lookup


class Payments(NamedTuple):
    """A window's graph, with each edge's `links` [E, links] and its first category's bucket."""

    graph: WindowGraph
    links: Keys
    category: NDArray[np.int8]


class Outcome(NamedTuple):
    """The records after a window's events, and what each payment found on the way."""

    memory: Neighbourhood
    measures: Measures


@dataclass(frozen=True)
class MemoryView:
    """The memory around a window's accounts as it was before the window, with the window's events.

    Attributes:
        keys: The key of each numbered account. The graph's nodes come first, in its order.
        account_labels: The records of the labels on the accounts that have lists, by number.
        day: The ticks in a day, or 1 on a stream of steps.
        second: The same for a second.
    """

    payments: Payments
    keys: Keys
    before: Neighbourhood
    events: Events
    account_labels: Records
    day: int
    second: int

    @classmethod
    def gather(cls, tables: Tables, payments: Payments, day: int, second: int) -> Self:
        """Look up all that the payments and their graph's labels need: at most two hops."""
        graph, labels = payments.graph, payments.graph.labels.on_edges
        label_links = graph.labels.links.reshape(len(labels), payments.links.shape[1])
        touched, (_, payer, payee) = _numbered(graph.keys, labels["src"], labels["dst"])
        keys, counterparties = _two_hops(tables.counterparties, touched)

        links = np.concatenate([payments.links, label_links])
        present = links != NO_LINK
        link_payers = np.concatenate([graph.keys[graph.src], labels["src"]])[present.nonzero()[0]]
        link_keys, [link] = _numbered(links[present])
        pair_keys, (forward, reverse, labelled, link_pair) = _numbered(
            graph.pair_keys(),
            graph.pair_keys(reverse=True),
            combine(labels["src"], labels["dst"]),
            combine(link_payers, links[present]),
        )
        link_rows = np.full(links.shape, -1, timeline.LINK)
        for name, rows in (("activity", len(touched) + link), ("users", link), ("pair", link_pair)):
            link_rows[name][present] = rows

        edges = np.zeros(len(graph.src), timeline.PAYMENT)
        edges["payer"], edges["payee"], edges["time"] = graph.src, graph.dst, graph.time
        edges["src"], edges["dst"] = graph.keys[graph.src], graph.keys[graph.dst]
        edges["pair"], edges["reverse"] = forward[graph.pair], reverse[graph.pair]
        edges["magnitude"] = np.minimum(graph.magnitude, LARGEST_AMOUNT)
        edges["category"] = payments.category

        changes = np.zeros(len(labels), timeline.LABEL)
        changes["payer"], changes["payee"], changes["pair"] = payer, payee, labelled
        for name in ("time", "illicit", "licit"):
            changes[name] = labels[name]
        # A label counts for the payments that are dated after it, and that follow its own.
        dated_after = np.searchsorted(graph.time, labels["known_at"], side="right")
        changes["before"] = np.maximum(dated_after, labels["edge"] + 1)
        changes["in_window"] = labels["edge"] >= 0
        order = np.argsort(changes["before"], kind="stable")

        before = Neighbourhood(
            activity=tables.activity(np.concatenate([touched, link_keys])),
            pairs=tables.pairs(pair_keys),
            counterparties=counterparties,
            receipts=tables.receipts(graph.keys),
            link_users=tables.link_users(link_keys),
        )
        events = Events(
            edges, link_rows[: len(edges)], changes.take(order), link_rows[len(edges) :][order]
        )
        listed = keys[: len(counterparties) // 2]
        account_labels = tables.account_labels(listed)
        changed = find(listed, graph.labels.accounts)
        account_labels["label"][changed[changed >= 0]] = graph.labels.account_labels[changed >= 0]
        return cls(payments, keys, before, events, account_labels, day, second)

    @cached_property
    def at_close(self) -> Outcome:
        """The window taken in without the labels on its own edges, which no score of it may see."""
        events, earlier = self.events, ~self.events.labels["in_window"]
        labels, links = events.labels.compress(earlier), events.label_links[earlier]
        return self._run(events._replace(labels=labels, label_links=links), in_full=False)

    def after(self) -> Neighbourhood:
        """The records as they are to be stored."""
        if self.events.labels["in_window"].any():
            return self._run(self.events, in_full=False).memory
        return self.at_close.memory

    def at_arrival(self) -> Measures:
        """All that each payment could have been told as it came, its walks included."""
        return self._run(self.events, in_full=True).measures

    def walks_at(self, time: int) -> NDArray[np.float32]:
        """The walks [P, ROWS, LANES] between the ends of each of the graph's pairs, at close."""
        graph, since = self.payments.graph, time - RECENT_DAYS * self.day
        lists = self.at_close.memory.counterparties
        return walks.count_all_walks(lists, graph.pair_src, graph.pair_dst, since, len(self.keys))

    def links_at(self, time: int) -> Records:
        """The `LINK_MEASURES` [E, links] of each payment's links, at close."""
        links = self.events.payment_links
        found = np.full(links.shape, np.nan, timeline.LINK_MEASURES)
        timeline.measure_links(self.at_close.memory, links, time, self.day, self.second, found)
        return found

    def by_key(self, counterparties: Records) -> Records:
        """A copy of some lists, whose entries name accounts by key again."""
        lists = copy_of(counterparties)
        _rename(lists, self.keys[_accounts_in(lists)])
        return lists

    def select(self, part: Selection) -> Self:
        whole, links, category = self.payments
        lone = np.setdiff1d(part.nodes, [whole.src[part.edges], whole.dst[part.edges]])
        graph, _ = whole.subgraph(part.edges, lone)
        return self._within(self.before, Payments(graph, links[part.edges], category[part.edges]))

    def without(self, earlier: Sequence[Transaction], graph: WindowGraph, window: int) -> Self:
        """What a transaction displaced from a list does not come back, nor do its links forget."""
        memory, own = self._copy(), self.payments.graph
        labels = own.labels
        for transaction in earlier:
            labels = forget(transaction, memory, labels, self.keys, self.day)
        return self._within(memory, self.payments._replace(graph=replace(own, labels=labels)))

    def _within(self, before: Neighbourhood, payments: Payments) -> Self:
        """Gather a view from records that are numbered like this one's, and hold all it needs."""
        tables = Tables(
            activity=_among(before.activity),
            pairs=_among(before.pairs),
            counterparties=lambda keys: self.by_key(_among(before.counterparties)(keys)),
            receipts=_among(before.receipts),
            link_users=_among(before.link_users),
            account_labels=_among(self.account_labels),
        )
        return self.gather(tables, payments, self.day, self.second)

    def _copy(self) -> Neighbourhood:
        return Neighbourhood._make(map(copy_of, self.before))

    def _run(self, events: Events, *, in_full: bool) -> Outcome:
        memory, (edges, links) = self._copy(), events.payment_links.shape
        measures = Measures.blank(edges, links, memory.activity.dtype, in_full=in_full)
        sizes = (len(memory.counterparties), len(self.keys)) if in_full else (0, 0)
        scratch = walks.new_scratch(*sizes)
        timeline.run(memory, events, measures, scratch, self.day, self.second)
        return Outcome(memory, measures)


def side_keys(accounts: Keys) -> Keys:
    """The keys of the accounts' lists of counterparties, at `2·position + side`."""
    keys = np.empty((len(accounts), 2), np.uint64)
    keys[:, OUT], keys[:, IN] = accounts, combine(accounts)
    return keys.ravel()


def _numbered(*parts: Keys) -> tuple[Keys, list[NDArray[np.int64]]]:
    """The distinct keys in the order in which they first occur, and each part's numbers."""
    every = np.concatenate(parts)
    first, numbers = number(every)
    return every[first], np.split(numbers, np.cumsum([len(each) for each in parts[:-1]], dtype=int))


def _two_hops(lookup: Lookup, accounts: Keys) -> tuple[Keys, Records]:
    """Number the accounts within two hops, and give the lists of those within one, by number."""
    near = lookup(side_keys(accounts))
    keys, (_, numbers) = _numbered(accounts, _accounts_in(near))
    _rename(near, numbers.view(np.uint64))
    far = lookup(side_keys(keys[len(accounts) :]))
    keys, (_, numbers) = _numbered(keys, _accounts_in(far))
    _rename(far, numbers.view(np.uint64))
    both = np.concatenate([near.view(np.uint8), far.view(np.uint8)])
    return keys, both.view(near.dtype)


def _among(records: Records) -> Lookup:
    return lambda keys: records.take(find(records["key"], keys))


@kernel
def _accounts_in(lists: Records) -> Keys:
    accounts, count = np.empty(lists["length"].sum(), np.uint64), 0
    for listed in lists:
        for n in range(listed["length"]):
            accounts[count] = listed["entries"][n]["account"]
            count += 1
    return accounts


@kernel
def _rename(lists: Records, accounts: Keys) -> None:
    """Overwrite the accounts that `_accounts_in` gave, in the same order."""
    count = 0
    for row in range(len(lists)):
        for n in range(lists[row]["length"]):
            lists[row]["entries"][n]["account"] = accounts[count]
            count += 1
