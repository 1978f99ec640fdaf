"""What a model records of its training rows: which they were, and the fields that they all had.

Its scores of those rows are `in_sample`, and a request should have those fields.

A range of windows cannot say that: an export ends in the middle of a window, and one shard's rows
are not another's. So a model carries a 64-bit key for each row.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import chain
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import safetensors.numpy
from numpy.typing import NDArray

from ...models.core import UNLABELLED, FitJob
from ...streams.ingest.serde import DecodedEdge
from ...streams.records import FeatureNames
from ..state import Keys, WindowContext, combine, hash_ids

# These limits keep a `TrainingRows` within about 17 MB, unless its last window alone is larger.
MOST_EXACT_ROWS = 2_000_000
_SAMPLED_ROWS = 16
_MOST_WINDOWS = 10_000


def row_keys(context: WindowContext, *, by_id: bool) -> Keys:
    """A key for each of a window's subjects, which is the same wherever that row comes from.

    An edge is known by its id and time or, if its source had no ids, by its content. A node is
    known with its edges in the window, since with other edges it is another row.
    """
    graph = context.graph
    if context.task == "edge" and by_id:
        return combine(hash_ids(context.window.edges["id"]), graph.time)
    # As float32, since an amount that was scaled on its way may differ in its last bits.
    amounts = np.nan_to_num(graph.amount, nan=np.inf).astype(np.float32).astype(np.float64)
    edges = combine(graph.keys[graph.src], graph.keys[graph.dst], graph.time, amounts)
    if context.task == "edge":
        return edges
    nodes = graph.keys.copy()
    for ends in (graph.src, graph.dst):
        np.add.at(nodes, ends, edges)
    return combine(nodes)


@dataclass(frozen=True, slots=True)
class TrainingRows:
    """The keys of the rows on whose labels a model was trained or validated.

    The latest windows, which live edges may still reach, are recorded exactly. Of an older window
    only a sample is kept, and a window that holds any of its sample counts as seen whole.

    Attributes:
        keys: The sorted `row_keys` of each window.
        exact_from: The first window whose keys are all there.
        recorded_from: The first window that the record says anything about.
    """

    keys: dict[int, Keys]
    exact_from: int
    recorded_from: int

    @classmethod
    def of(cls, windows: Iterable[tuple[int, Keys]], recorded_from: int) -> Self:
        """Record windows' keys, in any order. A window may come several times, once a shard."""
        parts: dict[int, list[Keys]] = {}
        for window, keys in windows:
            parts.setdefault(window, []).append(keys)
        newest_first = sorted(parts, reverse=True)
        if len(newest_first) > _MOST_WINDOWS:
            recorded_from = newest_first[_MOST_WINDOWS - 1]

        kept, rows, exact_from = {}, 0, recorded_from
        for window in newest_first[:_MOST_WINDOWS]:
            keys = np.unique(np.concatenate(parts[window]))
            rows += len(keys)
            if kept and rows > MOST_EXACT_ROWS:  # the lowest hashes are a random sample
                keys, exact_from = keys[:_SAMPLED_ROWS].copy(), max(exact_from, window + 1)
            kept[window] = keys
        return cls(kept, exact_from, recorded_from)

    @classmethod
    def learnt(cls, job: FitJob, keys: Iterable[tuple[int, Keys]], recorded_from: int) -> Self:
        """The rows that have a label in a job, given each of its examples' window and row keys."""
        examples = zip(chain(job.train, job.validation), keys, strict=True)
        labelled = ((w, own[each.y[each.scored] != UNLABELLED]) for each, (w, own) in examples)
        return cls.of(labelled, recorded_from)

    def after(self, parent: "TrainingRows | None", parent_end: int) -> "TrainingRows":
        """The record of a model that began with a parent's weights, and so has seen its rows too.

        Args:
            parent: The parent's record. Without one, its windows are left to its metadata.
            parent_end: The window after the parent's last.
        """
        recorded_from = min(self.recorded_from, parent.recorded_from if parent else parent_end)
        both = [*self.keys.items(), *(parent.keys.items() if parent else ())]
        merged = TrainingRows.of(both, recorded_from)
        sampled = [each for each in (self, parent) if each and each.exact_from > each.recorded_from]
        exact_from = max([merged.exact_from, *(each.exact_from for each in sampled)])
        return TrainingRows(merged.keys, exact_from, merged.recorded_from)

    def contains(self, context: WindowContext) -> NDArray[np.bool_]:
        """Which of a window's subjects are in the record."""
        window, found = context.window.index, np.zeros(context.subject_count, bool)
        if window not in self.keys:
            return found
        for by_id in (True, False) if context.task == "edge" else (False,):
            found |= np.isin(row_keys(context, by_id=by_id), self.keys[window])
        return found if window >= self.exact_from else np.full(len(found), found.any())

    def encode(self) -> bytes:
        """Serialise the record as safetensors."""
        bounds = {"bounds": np.array([self.exact_from, self.recorded_from])}
        return safetensors.numpy.save({str(w): keys for w, keys in self.keys.items()} | bounds)

    @classmethod
    def decode(cls, data: bytes) -> Self:
        arrays: Mapping[str, Keys] = safetensors.numpy.load(data)
        exact_from, recorded_from = arrays["bounds"].tolist()
        keys = {int(name): each for name, each in arrays.items() if name != "bounds"}
        return cls(keys, exact_from, recorded_from)


def optional_fields(names: FeatureNames) -> list[str]:
    return ["amount", *names.numbers, *names.categories, *names.links]


def lacking_in_any(edges: pa.Table, names: FeatureNames) -> set[str]:
    """The `optional_fields` that some of these edges lack."""
    lacking = {"amount"} if edges["amount"].null_count else set()
    for column in ("numbers", "categories", "links"):
        own = getattr(names, column)
        missing = pc.list_flatten(edges[column]).is_null().to_numpy()
        by_name = zip(own, missing.reshape(len(edges), len(own)).T, strict=True)
        lacking |= {name for name, rows in by_name if rows.any()}
    return lacking


def optional_values(edge: DecodedEdge) -> tuple[object, ...]:
    """One edge's value of each of the `optional_fields`, or None."""
    return edge.amount, *edge.numbers, *edge.categories, *edge.links
