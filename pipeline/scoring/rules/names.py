"""The names that a condition may use, and where their values come from."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ....streams.records import columns
from ....streams.records.categories import canonical_category
from ....streams.records.ids import normal_id
from ....streams.records.links import canonical_link
from ...config.aggregate_definition import AggregateDefinition, EdgeField, field_names
from ...config.config import Config
from ...state.aggregates.component import component_for
from ...state.window_context import WindowContext

# A "float32" is a number that was rounded on its way in. A "time" is ticks.
Kind = Literal["number", "float32", "time", "text"]
Spelling = Callable[[str], str | None]


@dataclass(frozen=True, slots=True, eq=False)
class Name:
    """Something that a condition can read of a row.

    Attributes:
        name: As the user writes it.
        source: "id", "time" or "score"; a field of an edge; or an aggregate.
        spell: Gives a literal or a list's entry the form that this name's texts have.
    """

    name: str
    kind: Kind
    source: str | EdgeField | AggregateDefinition
    spell: Spelling = str


class Values(dict[Name, Any]):
    """The values of a batch of rows, each read when a condition first needs it.

    Numbers are float64 arrays with NaN for a missing one. Texts are lists, with None. A single
    row's numbers are scalars, with which NumPy computes far sooner.
    """

    def __init__(self, count: int, read: Callable[[Name], Any]) -> None:
        self.count, self._read = count, read

    def __missing__(self, name: Name) -> Any:
        values = self._read(name)
        if name.kind != "text":
            values = np.float64(values[0]) if self.count == 1 else np.asarray(values, np.float64)
        self[name] = values
        return values

    def of_row(self, name: Name, row: int) -> Any:
        return self[name] if self.count == 1 and name.kind != "text" else self[name][row]


def prefixes_of(config: Config) -> dict[str, str]:
    """What the mapping puts before each src and dst."""
    message, file = config.edges.message, config.edges.file
    return {
        "src": message.src_prefix or file.src_prefix,
        "dst": message.dst_prefix or file.dst_prefix,
    }


def names_of(
    config: Config, aggregates: Mapping[str, AggregateDefinition], prefixes: Mapping[str, str]
) -> list[Name]:
    """Every name of a stream. Of two that differ only in case, the first counts."""
    time = Name("time", "number" if config.axis.stepped else "time", "time")
    normal: Spelling = normal_id if config.edges.normalise_ids else str
    names = [Name("id", "text", "id", normal), time, Name("score", "number", "score")]
    if config.task == "node":
        return names
    for field, name in field_names(config.edge_features).items():
        if field.is_number:
            names.append(Name(name, "number" if field.kind == "amount" else "float32", field))
        else:
            spell = _spelling(field.kind, prefixes, normal)
            names.append(Name(name, "text", field, spell))
    return names + [Name(name, "number", each) for name, each in aggregates.items()]


def values_in(context: WindowContext, rows: pa.Table, scores: Any) -> Values:
    """The values of a window's subjects, whose `rows` have the columns `id` and `time`."""

    def read(name: Name) -> Any:
        source = name.source
        if isinstance(source, AggregateDefinition):
            return context.view(component_for(source)).values
        if source == "score":
            return scores
        if isinstance(source, EdgeField) and source.position is not None:
            column: Any = pc.list_element(context.window.edges[source.column], source.position)
            return column.to_pylist() if name.kind == "text" else column.to_numpy()
        key = str(source)
        return rows[key].to_pylist() if name.kind == "text" else columns.array(rows, key)

    return Values(len(rows), read)


def _spelling(kind: str, prefixes: Mapping[str, str], normal: Spelling) -> Spelling:
    if kind == "category":
        return canonical_category
    if kind == "link":
        return lambda text: canonical_link(normal(text) or "")
    return lambda id: prefixes[kind] + (normal(id.removeprefix(prefixes[kind])) or "")
