"""Notices a mapped field that edges have stopped having, as when it is renamed upstream."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ..config.config import Config

_SHORTEST_RUN = 10
_BY_CHANCE = 1e-6  # a run that is less likely than this, for a field that is often missing anyway


@dataclass(slots=True)
class _Counts:
    """Of the edges seen, how many had a field, and how many of the last in a row have not."""

    setting: str
    seen: int = 0
    present: int = 0
    run: int = 0


class FieldPresence:
    """Follows which of their optional fields some edges have.

    Args:
        fewest: A field that no edge has had counts as missing once there have been so many edges.
    """

    def __init__(self, config: Config, fewest: int = 1) -> None:
        self._config, self._fewest = config, fewest
        self._counts: dict[str, _Counts] = {}

    def observe(self, edges: pa.Table) -> None:
        """Take in some edges, in the order of time."""
        for path, setting, present in self._fields(edges):
            counts, having = (
                self._counts.setdefault(path, _Counts(setting)),
                np.flatnonzero(present),
            )
            counts.run = (
                len(edges) - 1 - int(having[-1]) if len(having) else counts.run + len(edges)
            )
            counts.seen, counts.present = counts.seen + len(edges), counts.present + len(having)

    @property
    def paths(self) -> list[str]:
        return list(self._counts)

    def warnings(self) -> dict[str, str]:
        """A sentence for each field that is missing, by its path."""
        return {
            path: f"None of the last {each.run:,} edges looked at has {path}"
            f"{', though earlier ones had' if each.present else ''}. Check {each.setting}."
            for path, each in self._counts.items()
            if self._is_missing(each)
        }

    def _is_missing(self, counts: _Counts) -> bool:
        if not counts.present:
            return counts.run >= self._fewest
        usually_missing = 1 - counts.present / (counts.seen - counts.run + 1)
        return counts.run >= _SHORTEST_RUN and usually_missing**counts.run < _BY_CHANCE

    def _fields(self, edges: pa.Table) -> Iterator[tuple[str, str, NDArray[np.bool_]]]:
        settings, message = self._config.edges, self._config.edges.message
        earlier = self._counts.get(message.amount)
        is_expected = message.amount != "amount" or settings.file.amount or earlier
        if is_expected or edges["amount"].null_count < len(edges):
            yield message.amount, "edges.message.amount", np.asarray(edges["amount"].is_valid())
        for column, names in (
            ("numbers", settings.features),
            ("categories", settings.categories),
            ("links", settings.links),
        ):
            group = "links" if column == "links" else "features"
            valid = np.asarray(pc.list_flatten(edges[column]).is_valid())
            for name, present in zip(names, valid.reshape(len(edges), len(names)).T, strict=True):
                yield str(message.path_to(group, name)), f"edges.message.{group}", present
