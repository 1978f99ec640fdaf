"""A closed window together with what the stream knew before it: the input of every feature."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ...models.core import Task
from ...streams.records import PAYMENT_DETAILS
from ...streams.windowing import Window
from .accounts import AccountState
from .component import StateComponent, Transaction, View
from .label_changes import APPLIED_LABELS
from .record_table import Records
from .window_graph import Selection, WindowGraph


@dataclass(frozen=True, slots=True)
class WindowContext:
    """A closed window, and the state's views of it.

    Attributes:
        window: The window, without repeated edges and node records.
        graph: The window's edges as arrays over its own nodes.
        views: Each state component's view, by the component's name.
        task: Whether edges or nodes are scored. The rows that are scored are the *subjects*.
        gap: The windows since the last one that had any subjects; 1 for the first.
        applied_labels: The labels that entered history since the last context, each with its
            `applied_window`.
        account_labels: `LABEL` records of the window's labels on accounts, after those that the
            same accounts had before. None if it has none.
    """

    window: Window
    graph: WindowGraph
    views: dict[str, Any]
    task: Task
    gap: int = 1
    applied_labels: pa.Table = field(default_factory=APPLIED_LABELS.empty_table)
    account_labels: Records | None = None

    def view(self, component: type[StateComponent[View]]) -> View:
        return self.views[component.name]

    @property
    def accounts(self) -> Records:
        """The record of each node."""
        return self.view(AccountState).records

    @property
    def confirmed(self) -> NDArray[np.bool_]:
        """Whether each node is confirmed as illicit."""
        return self.view(AccountState).confirmed

    @property
    def subject_count(self) -> int:
        """A window with no subjects is not scored, and does not evolve the model."""
        return len(self.graph.src if self.task == "edge" else self.graph.keys)

    def edge_rows(self) -> pa.Table:
        """The id, src, dst, time, late, amount and `PAYMENT_DETAILS` of each edge, at the close."""
        edges = self.graph.updates.applied_to(self.window.edges)
        return edges.select(["id", "src", "dst", "time", "late", "amount", *PAYMENT_DETAILS])

    def node_rows(self) -> pa.Table:
        """The columns of `edge_rows`, for each node. Its time is that of its first mention."""
        edges, nodes, graph = self.window.edges, self.window.nodes, self.graph
        mentions = pa.concat_tables(
            rows.select([name, "time", "late"]).rename_columns(["id", "time", "late"])
            for rows, name in ((nodes, "id"), (edges, "src"), (edges, "dst"))
        )
        node = np.concatenate([graph.described, graph.src, graph.dst])
        by_time = np.argsort(mentions["time"].to_numpy(), kind="stable")
        first = mentions.take(by_time[np.unique(node[by_time], return_index=True)[1]])
        no_account = pa.nulls(len(first), pa.string())
        first = first.add_column(1, "src", no_account).add_column(2, "dst", no_account)
        for name, kind in ({"amount": pa.float64()} | PAYMENT_DETAILS).items():
            first = first.append_column(name, pa.nulls(len(first), kind))
        return first

    def subjects(self) -> pa.Table:
        """The rows of the edges or the nodes that are scored, in the order of their scores."""
        return self.edge_rows() if self.task == "edge" else self.node_rows()

    def select(self, graph: WindowGraph, part: Selection) -> "WindowContext":
        """The context of a subgraph, as `WindowGraph.subgraph` returns it."""
        window = replace(self.window, edges=self.window.edges.take(part.edges))
        views = {name: view.select(part) for name, view in self.views.items()}
        return replace(self, window=window, graph=graph, views=views)

    def without(self, earlier: Sequence[Transaction]) -> "WindowContext":
        """The context as if some transactions of earlier windows had never happened."""
        graph, index = self.graph, self.window.index
        views = {name: view.without(earlier, graph, index) for name, view in self.views.items()}
        return replace(self, views=views)
