"""Gathers each window's alerts into cases, by the recent leads that it remembers, and logs them."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ...streams.records import columns
from ..archive import CASE_LOG
from ..config import Config
from ..engine import WindowResult, raised_in
from ..state import (
    Keys,
    Positions,
    Records,
    as_words,
    find,
    hash_ids,
    link_keys,
    magnitudes,
    moved_by,
    number,
    rank,
)
from . import ties
from .casebook import Merges
from .ties import LEAD, NO_KEY, NONE, PAYEE, PAYER, Partners, Ties

MOST_LEADS = 250_000  # that are remembered from one window to the next, however long the span
_NO_KEYS = np.array([NO_KEY], np.uint64)  # numbered first, so that it keeps its value


@dataclass(frozen=True, slots=True)
class Leads:
    """`LEAD` records, whose `case` is a case's number, with their `keys` [leads, width]."""

    records: Records
    keys: Keys

    @classmethod
    def of(cls, keys: Keys, **fields: Any) -> Self:
        records = np.zeros(len(keys), LEAD)
        for name, values in ({"case": NONE} | fields).items():
            records[name] = values
        return cls(records, keys)

    def __len__(self) -> int:
        return len(self.records)

    def __getitem__(self, chosen: slice | Positions) -> "Leads":
        return Leads(_from_words(as_words(self.records)[chosen]), self.keys[chosen])

    def __add__(self, later: "Leads") -> "Leads":
        words = np.concatenate([as_words(self.records), as_words(later.records)])
        return Leads(_from_words(words), np.concatenate([self.keys, later.keys]))


class Placed(NamedTuple):
    """The `leads` among a window's rows, at the positions `rows`.

    Attributes:
        merged: The numbers of the cases that have been merged.
        merged_by: For each of them, the position among `leads` of the alert that did it, in order.
    """

    rows: Positions
    leads: Leads
    merged: Positions
    merged_by: Positions


class RecentLeads:
    """The leads of the last `span` windows, each with the case that holds it now.

    Attributes:
        opened: How many cases have been opened. They are numbered from 1.
    """

    def __init__(self, span: int, max_alerts: int, width: int) -> None:
        self.opened = 0
        self._span, self._max_alerts = span, max_alerts
        self._leads = Leads.of(np.empty((0, width), np.uint64))

    def restore(self, leads: Leads, opened: int) -> None:
        """Take the latest leads of a log, which must reach back for the span."""
        self.opened, windows = opened, leads.records["window"]
        if len(leads):
            went_back = np.flatnonzero(windows[1:] < windows[:-1]) + 1
            self._leads = leads[went_back.max(initial=0) :]
            self.advance(windows[-1])

    def advance(self, window: int) -> None:
        """Forget what is more than the span before a window in which a lead has been found.

        Only leads move time on, since only they are in the log from which this is restored. When
        a first model goes back to score earlier windows, all is forgotten.
        """
        windows = self._leads.records["window"]
        goes_back = len(windows) and window < windows[-1]
        first = len(windows) if goes_back else np.searchsorted(windows, window - self._span)
        self._leads = self._leads[max(int(first), len(windows) - MOST_LEADS) :]

    def may_pass_on_in(self, window: int) -> bool:
        """Whether any lead's money may be passed on in a window."""
        windows = self._leads.records["window"]
        return len(windows) > 0 and 0 <= window - windows[-1] <= self._span

    def alerts_on(self, keys: Keys) -> NDArray[np.int64]:
        """How many of the remembered alerts name each of some distinct accounts and links."""
        named = self._leads.keys[self._leads.records["alert"]]
        named[named[:, PAYEE] == named[:, PAYER], PAYEE] = NO_KEY
        return count_among(keys, named)

    def place(self, rows: Leads, partners: Partners) -> Placed:
        """Put a window's rows into cases, and remember the leads. See `ties.place`."""
        known, every = len(self._leads), self._leads + rows
        records = every.records

        # The kernel wants positions in the place of keys and of cases' numbers.
        distinct, keys = number(np.concatenate([_NO_KEYS, partners.keys, every.keys.ravel()]))
        _, partner_keys, named = np.split(keys, [1, 1 + len(partners.keys)])
        older, records["case"][:known] = rank(records["case"][:known])
        spare = self.opened + 1 + np.arange(np.count_nonzero(rows.records["alert"]))
        numbers, named = np.concatenate([older, spare]), named.reshape(every.keys.shape)
        found = Ties.blank(
            records, named, len(distinct), len(numbers), self._span, self._max_alerts
        )
        partners = partners._replace(keys=partner_keys)
        self.opened += ties.place(found, known, len(older), partners) - len(older)

        kept = np.flatnonzero(records["case"] != NONE)
        self._leads, leads = every[kept], every[kept[known:]]
        leads.records["case"] = numbers[leads.records["case"]]
        self._leads.records["case"] = numbers[found.cases["into"]][self._leads.records["case"]]
        if len(leads):
            self.advance(leads.records["window"][-1])
        merged_by = found.cases["merged_by"]
        merged = np.argsort(merged_by, kind="stable")[np.count_nonzero(merged_by == NONE) :]
        by = np.searchsorted(kept[known:], merged_by[merged])
        return Placed(kept[known:] - known, leads, numbers[merged], by)


def count_among(distinct: Keys, keys: Keys) -> NDArray[np.int64]:
    """How often each of some distinct keys occurs in an array."""
    _, numbers = number(np.concatenate([distinct, keys.ravel()]))
    return np.bincount(numbers)[: len(distinct)] - 1


def _from_words(words: NDArray[np.int64]) -> Records:
    return words.reshape(-1).view(LEAD)


_AS_LOGGED = ("alert", "hops", "case_alerts", "case_amount")  # of `LEAD` and of `CASE_LOG`
_OF_A_REVISION = ["id", "src", "dst", "time", "amount", "status", "window", "revised_in"]


class CaseGatherer:
    """One shard's cases. The same windows give the same cases, however commits divide them."""

    def __init__(self, config: Config, shard: int = 0) -> None:
        self._config, self._shard = config, shard
        self._prefix = f"C{shard}-" if config.sharded else "C-"
        width = 3 if config.task == "node" else 2 + len(config.edges.links)
        self._recent = RecentLeads(config.case_span, config.cases.max_alerts, width)

    @property
    def opened(self) -> int:
        """How many cases it has opened. A case's id is its number among them."""
        return self._recent.opened

    def gather(self, result: WindowResult) -> pa.Table:
        """Put a window's alerts into cases, and return the new rows of `CASE_LOG`."""
        if len(result.alerts):
            self._recent.advance(result.window.index)
        elif self._config.task == "node" or not self._recent.may_pass_on_in(result.window.index):
            return CASE_LOG.empty_table()
        if self._config.task == "node":
            return self._log(result.alerts, self._place_accounts(result))
        revised = result.alerts.filter(result.alerts["revised_in"].is_valid())
        payments = pa.concat_tables(
            [result.edges_at_close, revised.select(_OF_A_REVISION)], promote_options="default"
        )
        return self._log(payments, self._place_payments(result, revised, payments))

    def restore(self, log: pa.Table, opened: int) -> None:
        """Remember again what some rows of `CASE_LOG` say. They must reach back for the span."""
        log, merges = log[-MOST_LEADS:], Merges()
        merges.add_merges(log)
        survivors = (merges.survivor(str(id)) for id in log["case_id"].to_pylist())
        if self._config.task == "node":
            marks = hash_ids(log["id"])
        else:
            marks = link_keys(log, self._config.edges.links)
        ends = [
            np.where(log[end].is_null(), np.uint64(NO_KEY), hash_ids(log[end]))
            for end in ("src", "dst")
        ]
        leads = Leads.of(
            np.column_stack([*ends, marks]),
            case=[int(id.rpartition("-")[2]) for id in survivors],
            amount=magnitudes(columns.array(log, "amount")),
            moves=moved_by(log) > 0,
            window=raised_in(log).to_numpy(),
            **{name: columns.array(log, name) for name in _AS_LOGGED},
        )
        self._recent.restore(leads, opened)

    def _place_payments(
        self, result: WindowResult, revised: pa.Table, payments: pa.Table
    ) -> Placed:
        """Go through the window in the order of time, for alerts and for the money's next hops.

        The alerts that revisions raised come last, by when the rest of their ring has its case.
        Before an alert opens a case, it looks one step further, through the suspect graph.
        """
        edges, graph, names = result.window.edges, result.graph, self._config.edges.links
        own = result.alerts["id"][: len(result.alerts) - len(revised)].combine_chunks()
        is_alert = np.asarray(pc.is_in(edges["id"], own))
        keys = np.zeros((len(edges) + len(revised), 2 + len(names)), np.uint64)
        keys[:, PAYER] = np.append(graph.keys[graph.src], hash_ids(revised["src"]))
        keys[:, PAYEE] = np.append(graph.keys[graph.dst], hash_ids(revised["dst"]))
        keys[: len(edges)][is_alert, 2:] = link_keys(edges.filter(is_alert), names)
        is_alert = np.append(is_alert, np.ones(len(revised), bool))
        named, busy = keys[is_alert], np.fromiter(result.hubs, np.uint64)
        keys[_among(busy, keys[:, PAYEE]), PAYEE] = NO_KEY
        keys[is_alert] = np.where(_among(self._hubs(result, named), named), NO_KEY, named)
        amounts, moves = magnitudes(columns.array(payments, "amount")), moved_by(payments) > 0
        rows = Leads.of(
            keys, window=result.window.index, amount=amounts, moves=moves, alert=is_alert
        )
        ends = np.where(is_alert[:, None], keys[:, [PAYER, PAYEE]], NO_KEY)
        return self._recent.place(rows, Partners.of(result.likely_pairs, ends, strong=False))

    def _place_accounts(self, result: WindowResult) -> Placed:
        """An alerted account is tied to its own alerts, and to its partners in the window."""
        graph, own = result.graph, hash_ids(result.alerts["id"])
        pairs = graph.keys[np.column_stack([graph.pair_src, graph.pair_dst])]
        pairs = pairs[~_among(self._hubs(result, own), pairs).any(axis=1)]
        partners = Partners.of(pairs[_among(own, pairs).any(axis=1)], own[:, None], strong=True)
        keys = np.column_stack([np.full((len(own), 2), NO_KEY, np.uint64), own])
        rows = Leads.of(keys, window=result.window.index, alert=True)
        return self._recent.place(rows, partners)

    def _hubs(self, result: WindowResult, named: Keys) -> Keys:
        """The window's hubs, except those that only their alerts make so busy, such as a mule."""
        if not len(busy := np.fromiter(result.hubs, np.uint64)):
            return busy
        alerts = count_among(busy, named) + self._recent.alerts_on(busy)
        counterparties = np.array(list(result.hubs.values()))
        return busy[counterparties - alerts >= self._config.cases.hub_counterparties]

    def _log(self, subjects: pa.Table, placed: Placed) -> pa.Table:
        """The rows of `CASE_LOG` for some of a window's edges, or of its alerts on accounts."""
        records, untied = placed.leads.records, placed.leads.keys == NO_KEY
        if not (count := len(records)):
            return CASE_LOG.empty_table()
        taken, task = subjects.take(placed.rows), self._config.task
        log: dict[str, Any] = {name: records[name] for name in _AS_LOGGED}
        log |= {
            name: taken[name] for name in ("id", "time", "amount", "status", "window", "revised_in")
        }
        log |= {"kind": pa.repeat(task, count), "shard": pa.repeat(self._shard, count)}
        log["case_id"] = self._ids(records["case"])
        starts: Any = pa.array(np.searchsorted(placed.merged_by, np.arange(count + 1)), pa.int32())
        log["merged"] = pa.ListArray.from_arrays(starts, self._ids(placed.merged))
        log["src"] = _unless(untied[:, PAYER], taken["src"])
        log["dst"] = _unless(untied[:, PAYEE], taken["dst"])
        log["links"] = columns.in_rows(pa.nulls(0, pa.string()), count, 0)
        if width := len(self._config.edges.links) * (task == "edge"):
            # The rows of revisions come last, and have no links.
            of_revisions = pa.nulls(taken["links"].null_count * width, pa.string())
            links = pa.chunked_array(
                [pc.list_flatten(taken["links"].combine_chunks()), of_revisions]
            )
            links = _unless(untied[:, 2:].ravel(), links)
            log["links"] = columns.in_rows(links, count, width)
        return pa.table(log, CASE_LOG)

    def _ids(self, numbers: NDArray[np.int64]) -> Any:
        return pc.utf8_replace_slice(pa.array(numbers).cast(pa.string()), 0, 0, self._prefix)


def _among(distinct: Keys, keys: Keys) -> NDArray[np.bool_]:
    return find(distinct, keys.ravel()).reshape(keys.shape) >= 0


def _unless(untied: NDArray[np.bool_], ids: Any) -> Any:
    return pc.if_else(pa.array(untied), pa.scalar(None, pa.string()), ids.combine_chunks())
