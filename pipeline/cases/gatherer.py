"""Gathers each window's alerts into cases, and writes down what it did."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from itertools import count
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...streams.records import columns
from ..config.config import Config
from ..scoring.engine import WindowResult
from ..state.keys import Keys, hash_ids
from ..state.links import link_keys
from ..state.window_graph import magnitudes
from .log import CASE_LOG
from .ties import MOST_ROWS, NO_KEY, Lead, OpenCase, Ties


class _Gathered(NamedTuple):
    """What became of one of a window's rows. The last four are columns of `CASE_LOG`."""

    row: int
    lead: Lead
    case_id: str
    merged: list[str]
    case_alerts: int
    case_amount: float


class CaseGatherer:
    """One shard's cases. The same windows give the same cases, however they are cut into commits.

    Attributes:
        opened: How many cases it has opened. A case's id is its number among them.
    """

    def __init__(self, config: Config, shard: int = 0) -> None:
        self.opened = 0
        self._config, self._shard = config, shard
        self._prefix = f"C{shard}-" if config.sharded else "C-"
        self._ties = Ties(config.case_span, config.cases.max_alerts)

    def gather(self, result: WindowResult) -> pa.Table:
        """Put a window's alerts into cases, and return the new rows of `CASE_LOG`."""
        if len(result.alerts):
            self._ties.advance(result.window.index)
        if self._config.task == "node":
            return self._log(result.alerts, list(self._gather_accounts(result)))
        if not (len(result.alerts) or self._ties.receipts):
            return CASE_LOG.empty_table()
        return self._log(result.window.edges, list(self._gather_payments(result)))

    def restore(self, log: pa.Table, opened: int) -> None:
        """Remember again what some rows of `CASE_LOG` say. They must reach back for the span."""
        self.opened, log = opened, log[-MOST_ROWS:]
        cases: dict[str, OpenCase] = {}

        def case_of(id: str) -> OpenCase:
            return cases.get(id) or cases.setdefault(id, OpenCase(int(id.rpartition("-")[2])))

        names = ["case_id", "merged", "case_alerts", "case_amount"]
        rows = zip(self._leads_in(log), *log.select(names).to_pydict().values(), strict=True)
        for lead, id, merged, alerts, amount in rows:
            case = case_of(id)
            for other in merged:
                self._ties.merge(case, case_of(other))
            case.alerts, case.amount = alerts, amount
            self._ties.remember(lead, case)

    def _gather_payments(self, result: WindowResult) -> Iterator[_Gathered]:
        """Go through the window in the order of time, for alerts and for the money's next hops."""
        edges, graph, ties = result.window.edges, result.graph, self._ties
        alerted = np.flatnonzero(pc.is_in(edges["id"], result.alerts["id"].combine_chunks()))
        payers, payees = graph.keys[graph.src], graph.keys[graph.dst]
        links = link_keys(edges.take(alerted), self._config.edges.links)
        named = np.column_stack([payers[alerted], payees[alerted], links])
        hubs, window, receipts = self._hubs(result, named), result.window.index, ties.receipts
        alerts = dict(zip(alerted.tolist(), named.tolist(), strict=True))
        for row, payer, amount in zip(count(), payers.tolist(), graph.magnitude.tolist()):
            if row in alerts:
                payer, payee, *marks = [NO_KEY if key in hubs else key for key in alerts[row]]
                yield self._add(row, Lead(window, payer, payee, tuple(marks), amount))
            elif payer in receipts and (hop := ties.next_hop(window, payer, amount)):
                payee = NO_KEY if (payee := int(payees[row])) in result.hubs else payee
                case, hops = hop
                yield self._place(row, Lead(window, payer, payee, (), amount, hops), case, [])

    def _gather_accounts(self, result: WindowResult) -> Iterator[_Gathered]:
        """An alerted account is tied to its own alerts, and to its partners in the window."""
        graph, keys = result.graph, hash_ids(result.alerts["id"])
        hubs, partners = self._hubs(result, keys), defaultdict(set)
        pairs = graph.keys[np.column_stack([graph.pair_src, graph.pair_dst])]
        for payer, payee in pairs[np.isin(pairs, keys).any(axis=1)].tolist():
            if payer not in hubs and payee not in hubs:
                partners[payer].add(payee)
                partners[payee].add(payer)
        for row, key in enumerate(keys.tolist()):
            yield self._add(
                row, Lead(result.window.index, NO_KEY, NO_KEY, (key,), 0), partners[key]
            )

    def _hubs(self, result: WindowResult, named: Keys) -> set[int]:
        """The hubs, but for those that are so busy only by alerts, as a mule may be."""
        alerts, least = Counter(named.ravel().tolist()), self._config.cases.hub_counterparties
        return {
            key
            for key, counterparties in result.hubs.items()
            if counterparties - alerts[key] - self._ties.alerts_on(key) >= least
        }

    def _add(self, row: int, alert: Lead, partners: Collection[int] = ()) -> _Gathered:
        if not (cases := self._ties.cases_for(alert, partners)):
            self.opened += 1
            cases = [OpenCase(self.opened)]
        survivor, *merged = sorted(cases, key=lambda case: case.number)
        for case in merged:
            self._ties.merge(survivor, case)
        survivor.alerts += 1
        survivor.amount += alert.amount
        return self._place(row, alert, survivor, merged)

    def _place(self, row: int, lead: Lead, case: OpenCase, merged: list[OpenCase]) -> _Gathered:
        self._ties.remember(lead, case)
        id, *others = [f"{self._prefix}{each.number}" for each in (case, *merged)]
        return _Gathered(row, lead, id, others, case.alerts, case.amount)

    def _log(self, subjects: pa.Table, gathered: list[_Gathered]) -> pa.Table:
        """The rows of `CASE_LOG` for some of a window's edges, or of its alerts on accounts."""
        if not gathered:
            return CASE_LOG.empty_table()
        rows, leads, *outcome = zip(*gathered, strict=True)
        taken, task = subjects.take(np.array(rows)), self._config.task
        log: dict[str, Any] = dict(zip(_Gathered._fields[2:], map(list, outcome), strict=True))
        log |= {name: taken[name] for name in ("id", "time", "amount", "window")}
        log |= {"kind": pa.repeat(task, len(rows)), "shard": pa.repeat(self._shard, len(rows))}
        log["hops"] = hops = np.array([lead.hops for lead in leads])
        log["alert"] = hops == 0
        log["src"] = _unless([lead.payer == NO_KEY for lead in leads], taken["src"])
        log["dst"] = _unless([lead.payee == NO_KEY for lead in leads], taken["dst"])
        log["links"] = columns.in_rows(pa.nulls(0, pa.string()), len(rows), 0)
        if width := len(self._config.edges.links) * (task == "edge"):
            untied = [key == NO_KEY for lead in leads for key in lead.marks or [NO_KEY] * width]
            links = _unless(untied, pc.list_flatten(taken["links"]))
            log["links"] = columns.in_rows(links, len(rows), width)
        return pa.table(log, CASE_LOG)

    def _leads_in(self, log: pa.Table) -> Iterator[Lead]:
        """The inverse of `_log`."""
        payers, payees = (
            np.where(log[end].is_null(), np.uint64(NO_KEY), hash_ids(log[end])).tolist()
            for end in ("src", "dst")
        )
        if self._config.task == "node":
            marks = hash_ids(log["id"])[:, None]
        else:
            marks = link_keys(log, self._config.edges.links)
        amounts = magnitudes(columns.array(log, "amount")).tolist()
        windows, hops = (columns.array(log, name).tolist() for name in ("window", "hops"))
        return map(Lead, windows, payers, payees, map(tuple, marks.tolist()), amounts, hops)


def _unless(untied: list[bool], ids: Any) -> Any:
    return pc.if_else(pa.array(untied), pa.scalar(None, pa.string()), ids.combine_chunks())
