"""A finite stream, whatever it was read from."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import pyarrow as pa

from .. import columns
from ..columns import INPUTS
from ..errors import SourceError
from ..windows.spec import WindowSpec
from ..windows.windower import Window, Windower


@dataclass(frozen=True)
class Recording:
    """A source's records, in the tables of `columns`.

    `preset` holds the settings that suit it, shaped like the config file.
    """

    name: str
    edges: pa.Table
    labels: pa.Table
    nodes: pa.Table = field(default_factory=columns.SCHEMAS["nodes"].empty_table)
    preset: dict[str, dict[str, Any]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not len(self.edges) and not len(self.nodes):
            raise SourceError(f"{self.name} holds no edges and no nodes.")

    def span(self, spec: WindowSpec) -> range:
        """The windows from the first edge or node to the last, empty ones included."""
        first, last = self._bounds
        return range(spec.index(first), spec.index(last) + 1)

    def windows(self, spec: WindowSpec) -> Iterator[Window]:
        """The windows that a worker would close on this stream, then those of its last labels."""
        windower = Windower(spec)
        for kind in INPUTS:
            windower.add(kind, windower.place(kind, getattr(self, kind)))
        while (window := windower.oldest()) is not None:
            yield from windower.close(window + 1)

    @cached_property
    def _bounds(self) -> tuple[int, int]:
        times = [columns.array(rows, "time") for rows in (self.edges, self.nodes) if len(rows)]
        return int(min(each.min() for each in times)), int(max(each.max() for each in times))
