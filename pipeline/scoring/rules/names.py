"""The names that a condition may use, and where their values come from."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ....streams.records import columns
from ....streams.records.categories import canonical_category
from ....streams.records.ids import MAY_CHANGE, canonical_id, normal_id, plain_text
from ....streams.records.links import canonical_link, is_placeholder
from ...config.aggregate_definition import AggregateDefinition, EdgeField, field_names
from ...config.config import Config
from ...state.aggregates.component import component_for
from ...state.window_context import WindowContext
from .forms import Form, Texts

# A "float32" is a number that was rounded on its way in. A "time" is ticks.
Kind = Literal["number", "float32", "time", "text"]


class Bounds(NamedTuple):
    """The values that a number can have."""

    low: float = -math.inf
    high: float = math.inf
    whole: bool = False


ANY_NUMBER, AS_WRITTEN = Bounds(), Form()


@dataclass(frozen=True, slots=True, eq=False)
class Name:
    """Something that a condition can read of a row.

    Attributes:
        name: As the user writes it.
        source: "id", "time" or "score"; a field of an edge; or an aggregate.
        form: That in which its texts are compared.
        respell: Gives that form to its stored texts, unless they have it.
    """

    name: str
    kind: Kind
    source: str | EdgeField | AggregateDefinition
    form: Form = AS_WRITTEN
    respell: Callable[[Texts], Texts] | None = None
    bounds: Bounds = ANY_NUMBER

    @property
    def may_be_missing(self) -> bool:
        return str(self.source) not in ("id", "src", "dst", "time")

    def reads_as_missing(self, text: str) -> bool:
        """Whether a record that gives this text is stored without the field."""
        spelt = self.form.spell(text)
        is_link = isinstance(self.source, EdgeField) and self.source.kind == "link"
        return self.may_be_missing and (spelt is None or (is_link and is_placeholder(spelt)))


@dataclass(frozen=True, slots=True)
class Names:
    """All that the conditions of a policy can read.

    Attributes:
        each: Of two that differ only in case, the first counts.
        zone: That of `local_time`.
        dialect_1: Whether ids are compared as they are stored, features as float32, and so on.
    """

    each: list[Name]
    zone: ZoneInfo | None
    dialect_1: bool


class Values(dict[Name, Any]):
    """The values of a batch of rows, each read when a condition first needs it.

    Numbers are float64 arrays with NaN for a missing one. Texts are lists, with None. A single
    row's numbers are scalars, with which NumPy computes far sooner.
    """

    def __init__(self, count: int, read: Callable[[Name], Any]) -> None:
        self.count, self._read = count, read
        self._compared: dict[Name, Any] = {}

    def __missing__(self, name: Name) -> Any:
        values = self._read(name)
        if name.kind != "text":
            values = np.float64(values[0]) if self.count == 1 else np.asarray(values, np.float64)
        self[name] = values
        return values

    def compared(self, name: Name) -> Any:
        """A name's texts in their `Form`, or its float32s as the decimals that they came from."""
        if (values := self._compared.get(name)) is None:
            values = self._compared[name] = (name.respell or as_decimals)(self[name])
        return values

    def of_row(self, name: Name, row: int) -> Any:
        return self[name] if self.count == 1 and name.kind != "text" else self[name][row]


def as_decimals(values: Any) -> Any:
    """Numbers as the shortest decimals that have the same float32: 0.7, and not 0.699999988."""
    if not np.ndim(values):
        return np.float64(str(np.float32(values)))
    return pa.array(values.astype(np.float32)).cast(pa.string()).cast(pa.float64()).to_numpy()


def prefixes_of(config: Config) -> dict[str, str]:
    """What the mapping puts before each src and dst."""
    message, file = config.edges.message, config.edges.file
    return {
        "src": message.src_prefix or file.src_prefix,
        "dst": message.dst_prefix or file.dst_prefix,
    }


def id_form(*prefixes: str) -> Form:
    """The canonical form of ids that may have one of some prefixes."""
    longest_first = sorted(set(prefixes) - {""}, key=lambda each: (-len(each), each))
    return Form(canonical_id, MAY_CHANGE, tuple(longest_first))


def names_of(
    config: Config,
    aggregates: Mapping[str, AggregateDefinition],
    prefixes: Mapping[str, str],
    *,
    dialect_1: bool,
) -> list[Name]:
    """Every name of a stream."""

    def text(name: str, source: str | EdgeField, kind: str) -> Name:
        if dialect_1:
            return Name(name, "text", source, Form(_spelling_1(kind, prefixes, config)))
        if kind == "category":
            return Name(name, "text", source, _CATEGORY, _plain_texts)
        form = id_form(*prefixes.values() if kind == "node" else [prefixes.get(kind, "")])
        is_stored_so = config.edges.normalise_ids == "all"
        return Name(name, "text", source, form, None if is_stored_so else form.respelt)

    names = [
        text("id", "id", config.task),
        Name("time", "number" if config.axis.stepped else "time", "time"),
        Name("score", "number", "score", bounds=Bounds(0, 1)),
    ]
    if config.task == "node":
        return names
    for field, name in field_names(config.edge_features).items():
        if field.is_number:
            names.append(Name(name, "number" if field.kind == "amount" else "float32", field))
        else:
            names.append(text(name, field, field.kind))
    for name, each in aggregates.items():
        if each.how in ("count", "distinct"):
            least = int(each.of is None)  # the edge itself is counted
            names.append(Name(name, "number", each, bounds=Bounds(least, whole=True)))
        else:
            of_feature = each.of is not None and each.of.kind == "number" and not dialect_1
            names.append(Name(name, "float32" if of_feature else "number", each))
    return names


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


def _plain_texts(texts: Texts) -> Texts:
    return [each if each is None or each.isascii() else plain_text(each) for each in texts]


_CATEGORY = Form(lambda text: canonical_category(_plain_texts([text])[0]))


def _spelling_1(
    kind: str, prefixes: Mapping[str, str], config: Config
) -> Callable[[str], str | None]:
    """Dialect 1 gives a literal the form that is stored, with its prefix."""
    normal = normal_id if config.edges.normalise_ids else str
    if kind == "category":
        return canonical_category
    if kind == "link":
        return lambda text: canonical_link(normal(text) or "")
    prefix = prefixes.get(kind, "")
    return lambda id: prefix + (normal(id.removeprefix(prefix)) or "")
