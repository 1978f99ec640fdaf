"""The edges or the nodes that a window's scores are about."""

import numpy as np
import pyarrow as pa

from ...models.core.settings import Task
from ..scoring.history import WindowContext


def subjects(context: WindowContext, task: Task) -> pa.Table:
    """Their id, src, dst, time, late and amount, in the order of the snapshot's edges or nodes.

    A node takes the time of the window's first record that names it.
    """
    edges, nodes, graph = context.window.edges, context.window.nodes, context.graph
    if task == "edge":
        return edges.select(["id", "src", "dst", "time", "late", "amount"])
    mentions = pa.concat_tables(
        rows.select([name, "time", "late"]).rename_columns(["id", "time", "late"])
        for rows, name in ((nodes, "id"), (edges, "src"), (edges, "dst"))
    )
    node = np.concatenate([graph.described, graph.src, graph.dst])
    by_time = np.argsort(mentions["time"].to_numpy(), kind="stable")
    first = mentions.take(by_time[np.unique(node[by_time], return_index=True)[1]])
    no_account, no_amount = pa.nulls(len(first), pa.string()), pa.nulls(len(first), pa.float64())
    first = first.add_column(1, "src", no_account).add_column(2, "dst", no_account)
    return first.append_column("amount", no_amount)
