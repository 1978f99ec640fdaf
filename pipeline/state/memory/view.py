"""The part of the graph memory that one window needs, gathered so that it stands alone."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from ..component import Transaction
from ..keys import Keys
from ..numbering import find
from ..record_table import Records, as_words, copy_of
from ..window_graph import Selection, WindowGraph, interleaved
from . import timeline, walks
from .forgetting import forget
from .records import RECENT_DAYS
from .tables import MemoryTables
from .timeline import Events, Measures, Neighbourhood


class Payments(NamedTuple):
    """A window's graph, with each edge's `links` [E, links] and its first category's bucket."""

    graph: WindowGraph
    links: Keys
    category: NDArray[np.int8]

    def events(self) -> tuple[Events, Keys]:
        """The payments, and the graph's labels and updates, as one timeline with its links."""
        graph, labels, updates = self.graph, self.graph.labels.on_edges, self.graph.updates
        places = np.append(graph.places_of(labels), graph.places_of(updates.records))
        paid, others = interleaved(len(graph.src), places)
        at, updated = np.split(others, [len(labels)])
        links = np.empty((len(paid) + len(others), self.links.shape[1]), np.uint64)
        events, src, dst = Events.blank(*links.shape), graph.keys[graph.src], graph.keys[graph.dst]
        events.set_payments(paid, src, dst, graph.time, graph.amount, graph.status, self.category)
        if len(updates):
            records, links[updated] = updates.records, updates.links
            events.set_updates(updated, records, records["before"], records["after"])
        kind = np.where(labels["edge"] >= 0, timeline.OWN_LABEL, timeline.LABEL)
        events.set_labels(at, labels, labels["illicit"], labels["licit"], kind)
        links[paid], links[at] = self.links, graph.labels.links.reshape(links[at].shape)
        return events, links


class Outcome(NamedTuple):
    """The records after a window's events, and what each payment found on the way."""

    memory: Neighbourhood
    measures: Measures


@dataclass(frozen=True)
class MemoryView:
    """The memory around a window's accounts as it was before the window, with the window's events.

    Attributes:
        before: The records that the events may change. The graph's nodes are numbered first, in
            its order. It lacks their neighbours' lists, which are many, and the same `at_close`.
        at_close: The window taken in without the labels on its own edges, which no score of it
            may see, and with their `status_at_close`.
        account_labels: The records of the labels on the accounts that have lists, by number.
        day: The ticks in a day, or 1 on a stream of steps.
        second: The same for a second.
    """

    payments: Payments
    before: Neighbourhood
    at_close: Outcome
    events: Events
    account_labels: Records
    day: int
    second: int

    @classmethod
    def gather(cls, tables: MemoryTables, payments: Payments, day: int, second: int) -> Self:
        """Look up all that the payments and their graph's labels need: at most two hops."""
        graph, (events, links) = payments.graph, payments.events()
        memory = tables.gather(graph.keys, events, links, two_hops=len(graph.keys))
        before = memory.changeable().copy()
        measures = Measures.blank(*payments.links.shape, in_full=False)
        at_close = events
        if (unknown := graph.status != graph.status_at_close).any():
            records = copy_of(events.records)
            at_close = events._replace(records=records)
            hidden = np.flatnonzero(records["kind"] == timeline.PAYMENT)[unknown]
            records["moved"][hidden] = records["magnitude"][hidden]
        timeline.run(memory, at_close, measures, day, second, own_labels=False)
        listed = memory.keys[: len(memory.counterparties) // 2]
        account_labels = tables.account_labels.get(listed)
        if len(graph.labels.accounts):
            changed = find(listed, graph.labels.accounts)
            is_listed = changed >= 0
            account_labels["label"][changed[is_listed]] = graph.labels.account_labels[is_listed]
        return cls(payments, before, Outcome(memory, measures), events, account_labels, day, second)

    @property
    def keys(self) -> Keys:
        """The key of each numbered account."""
        return self.before.keys

    def after(self) -> Neighbourhood:
        """The records as they are to be stored."""
        graph = self.payments.graph
        has_own_labels = self.events.records["kind"] == timeline.OWN_LABEL
        if has_own_labels.any() or (graph.status != graph.status_at_close).any():
            return self._run(self.before.copy(), in_full=False).memory
        return self.at_close.memory

    def at_arrival(self) -> Measures:
        """All that each payment could have been told as it came, its walks included."""
        return self._run(self._copy_before(), in_full=True).measures

    def walks_at(self, time: int) -> NDArray[np.float32]:
        """The walks [P, ROWS, LANES] between the ends of each of the graph's pairs, at close."""
        graph, since = self.payments.graph, time - RECENT_DAYS * self.day
        lists = self.at_close.memory.counterparties
        return walks.count_all_walks(lists, graph.pair_src, graph.pair_dst, since, len(self.keys))

    def links_at(self, time: int) -> Records:
        """The `LINK_MEASURES` [E, links] of each payment's links, at close."""
        links = self.events.links.compress(self.events.records["kind"] == timeline.PAYMENT, 0)
        found = np.full(links.shape, np.nan, timeline.LINK_MEASURES)
        timeline.measure_links(self.at_close.memory, links, time, self.day, self.second, found)
        return found

    def select(self, part: Selection) -> Self:
        whole, links, category = self.payments
        lone = np.setdiff1d(part.nodes, [whole.src[part.edges], whole.dst[part.edges]])
        graph, _ = whole.subgraph(part.edges, lone)
        payments = Payments(graph, links[part.edges], category[part.edges])
        return self.gather(self._sub_memory, payments, self.day, self.second)

    def without(self, earlier: Sequence[Transaction], graph: WindowGraph, window: int) -> Self:
        """What a transaction displaced from a list does not come back, nor do its links forget."""
        memory, own = self._copy_before(), self.payments.graph
        labels = own.labels
        for transaction in earlier:
            labels = forget(transaction, memory, labels, self.day)
        payments = self.payments._replace(graph=replace(own, labels=labels))
        tables = MemoryTables.holding(memory, self.account_labels)
        return self.gather(tables, payments, self.day, self.second)

    @cached_property
    def _sub_memory(self) -> MemoryTables:
        return MemoryTables.holding(self._copy_before(), self.account_labels)

    def _copy_before(self) -> Neighbourhood:
        """All the records as they were before the window, the neighbours' lists included."""
        lists, own = copy_of(self.at_close.memory.counterparties), self.before.counterparties
        as_words(lists)[: len(own)] = as_words(own)
        return self.before.copy()._replace(counterparties=lists)

    def _run(self, memory: Neighbourhood, *, in_full: bool) -> Outcome:
        measures = Measures.blank(*self.payments.links.shape, in_full=in_full)
        timeline.run(memory, self.events, measures, self.day, self.second)
        return Outcome(memory, measures)
