"""A source that is held in memory, as the datasets are."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ..errors import SourceError
from ..records import TIME_COLUMN, Input, TimeAxis, columns
from ..windowing import Source


@dataclass(frozen=True)
class Recording(Source):
    """A source that is held in memory, as tables with the schemas of `records.columns`.

    Attributes:
        preset: The settings that suit the data, by the config file's sections.
    """

    name: str
    edges: pa.Table
    labels: pa.Table = field(default_factory=columns.SCHEMAS["labels"].empty_table)
    nodes: pa.Table = field(default_factory=columns.SCHEMAS["nodes"].empty_table)
    preset: dict[str, dict[str, Any]] = field(default_factory=dict)
    classes: int = 2
    own_ids: bool = True

    def __post_init__(self) -> None:
        if not len(self.edges) and not len(self.nodes):
            raise SourceError(f"{self.name} holds no edges and no nodes.")

    def count(self, kind: Input) -> int:
        return len(getattr(self, kind))

    def rows(self, kind: Input) -> Iterator[pa.Table]:
        yield getattr(self, kind).sort_by(TIME_COLUMN[kind])

    @property
    def bounds(self) -> tuple[int, int]:
        times = [columns.array(rows, "time") for rows in (self.edges, self.nodes) if len(rows)]
        return int(min(each.min() for each in times)), int(max(each.max() for each in times))


def edge_labels(edges: pa.Table, illicit: NDArray[np.bool_], delay: Any) -> pa.Table:
    """A label for every edge, known `delay` ticks after it."""
    known_at, kind = columns.array(edges, "time") + delay, pa.repeat("edge", len(edges))
    return columns.build("labels", kind=kind, id=edges["id"], label=illicit, known_at=known_at)


def numbered_edges(**values: Any) -> pa.Table:
    """Edges whose ids are their rows' numbers, from 1."""
    return columns.build("edges", id=np.arange(1, len(values["time"]) + 1), **values)


def windows_from_first(edges: pa.Table, length: str) -> dict[str, Any]:
    """The preset for windows that start at the first edge."""
    first = TimeAxis().format(np.sort(columns.array(edges, "time"))[:1])
    return {"length": length, "origin": first[0] if first else None}
