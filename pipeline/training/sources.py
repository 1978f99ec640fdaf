"""A stream's past as closed windows, whether it comes from a source or from the archive."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

import pyarrow as pa

from ...streams.datasets.source import Source
from ...streams.windowing.spec import WindowSpec
from ...streams.windowing.windower import Window, Windower
from ..config.history import HistoryConfig
from ..scoring.history import History


class TrainingSource(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def span(self) -> range:
        """The windows from the first with an edge or a node to the last."""
        ...

    @property
    def dated_labels(self) -> bool:
        """Whether it matters when a label became known."""
        ...

    def history(self, rules: HistoryConfig) -> History:
        """What was known before the first window."""
        ...

    def windows(self) -> Iterator[Window]: ...

    def labels(self) -> Iterator[pa.Table]:
        """Every label, with the `window` in which it was delivered: null if it has no date."""
        ...


@dataclass(frozen=True, slots=True)
class RecordedTrainingSource:
    source: Source
    spec: WindowSpec

    @property
    def name(self) -> str:
        return self.source.name

    @property
    def span(self) -> range:
        return self.source.span(self.spec)

    @property
    def dated_labels(self) -> bool:
        return self.source.classes == 2

    def history(self, rules: HistoryConfig) -> History:
        return History(rules)

    def windows(self) -> Iterator[Window]:
        return self.source.windows(self.spec)

    def labels(self) -> Iterator[pa.Table]:
        for rows in self.source.rows("labels"):
            yield Windower(self.spec).place("labels", rows)
        for rows in self.source.undated_labels():
            yield rows.append_column("window", pa.nulls(len(rows), pa.int64()))
