"""The names that a condition may use, where their values come from, and how their texts compare."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...streams.ingest.serde import DecodedEdge
from ...streams.records import (
    MAY_CHANGE,
    canonical_category,
    canonical_id,
    canonical_link,
    is_placeholder,
    normal_id,
    plain_text,
)
from ..config import AggregateDefinition, EdgeField, HistoryConfig, field_names

Texts = list[Any]  # a text for each row, or None

_WORTH_A_KERNEL = 32  # texts


@dataclass(frozen=True, slots=True)
class TextForm:
    """How to spell a literal, a list's entry or a stored text, to compare it with a term.

    Attributes:
        spell: Gives a text's one spelling, or None for a word that means "missing".
        unusual: A pattern that finds every text that `spell` changes. The empty one finds all.
        prefixes: What the mapping may have put before an id, the longest first.
        case: `str.upper` or `str.lower`, if the term's texts have been through it.
    """

    spell: Callable[[str], str | None] = str
    unusual: str = ""
    prefixes: tuple[str, ...] = ()
    case: Callable[[str], str] | None = None

    def respelt(self, texts: Texts) -> Texts:
        """Texts in this form. Each keeps its prefix, and a word for "missing" stays as it is."""
        bare, respelt, changing = self.bare(texts), list(texts), range(len(texts))
        if self.unusual and len(texts) >= _WORTH_A_KERNEL:
            found = pc.match_substring_regex(pa.array(bare, pa.string()), self.unusual)
            changing = np.flatnonzero(found.fill_null(False)).tolist()
        for n in changing:
            if text := bare[n]:
                respelt[n] = texts[n][: -len(text)] + (self.spell(text) or text)
        return [each and self.case(each) for each in respelt] if self.case else respelt

    def bare(self, texts: Texts) -> Texts:
        """Ids without their prefixes."""
        if len(self.prefixes) == 1:
            return [each.removeprefix(self.prefixes[0]) for each in texts]
        return [each[len(self.prefix_of(each)) :] for each in texts] if self.prefixes else texts

    def prefix_of(self, text: str) -> str:
        return next((each for each in self.prefixes if text.startswith(each)), "")


# A "float32" is a number that was rounded on its way in. A "time" is ticks.
Kind = Literal["number", "float32", "time", "text"]


class Bounds(NamedTuple):
    """The values that a number can have."""

    low: float = -math.inf
    high: float = math.inf
    whole: bool = False


ANY_NUMBER, AS_WRITTEN = Bounds(), TextForm()


@dataclass(frozen=True, slots=True, eq=False)
class Name:
    """Something that a condition can read of a row.

    Attributes:
        name: As the user writes it.
        source: "id", "time", "score" or a column of `PAYMENT_DETAILS`; a field of an edge; or an
            aggregate.
        form: That in which its texts are compared.
        respell: Gives that form to its stored texts, unless they have it.
    """

    name: str
    kind: Kind
    source: str | EdgeField | AggregateDefinition
    form: TextForm = AS_WRITTEN
    respell: Callable[[Texts], Texts] | None = None
    bounds: Bounds = ANY_NUMBER

    @property
    def may_be_missing(self) -> bool:
        return str(self.source) not in ("id", "src", "dst", "time", "status")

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
        """A name's texts in their `TextForm`, or its float32s as the decimals they came from."""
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


def id_form(*prefixes: str) -> TextForm:
    """The canonical form of ids that may have one of some prefixes."""
    longest_first = sorted(set(prefixes) - {""}, key=lambda each: (-len(each), each))
    return TextForm(canonical_id, MAY_CHANGE, tuple(longest_first))


def names_of(
    config: HistoryConfig,
    task: str,
    aggregates: Mapping[str, AggregateDefinition],
    prefixes: Mapping[str, str],
    *,
    dialect_1: bool,
) -> list[Name]:
    """Every name of a stream."""

    def text(name: str, source: str | EdgeField, kind: str) -> Name:
        if dialect_1:
            return Name(name, "text", source, TextForm(_spelling_1(kind, prefixes, config)))
        if kind == "category":
            return Name(name, "text", source, _CATEGORY, _plain_texts)
        form = id_form(*prefixes.values() if kind == "node" else [prefixes.get(kind, "")])
        is_stored_so = config.normalise_ids == "all"
        return Name(name, "text", source, form, None if is_stored_so else form.respelt)

    names = [
        text("id", "id", task),
        Name("time", "number" if config.axis.stepped else "time", "time"),
        Name("score", "number", "score", bounds=Bounds(0, 1)),
    ]
    if task == "node":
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
    return [
        *names,
        Name("status", "text", "status", TextForm(str.lower)),
        Name("original_amount", "number", "original_amount"),
        Name("original_currency", "text", "original_currency", TextForm(str.upper)),
    ]


def field_values(edges: pa.Table, name: Name) -> Any:
    """What `Values` reads of a name that is a field, from a table of edges or of other subjects."""
    source = name.source
    if isinstance(source, EdgeField) and source.position is not None:
        column: Any = pc.list_element(edges[source.column], source.position)
    else:
        column = edges[str(source)]
    column = column.fill_null("completed") if source == "status" else column
    return column.to_pylist() if name.kind == "text" else column.to_numpy()


def field_values_of(edges: Sequence[DecodedEdge], name: Name) -> Any:
    """`field_values` for edges as they arrive."""
    source = name.source
    if source == "status":
        return [edge.status or "completed" for edge in edges]
    if not isinstance(source, EdgeField) or source.position is None:
        return [getattr(edge, str(source)) for edge in edges]
    values = [getattr(edge, source.column)[source.position] for edge in edges]
    return values if name.kind == "text" else np.array(values, np.float32)


def _plain_texts(texts: Texts) -> Texts:
    return [each if each is None or each.isascii() else plain_text(each) for each in texts]


_CATEGORY = TextForm(lambda text: canonical_category(_plain_texts([text])[0]))


def _spelling_1(
    kind: str, prefixes: Mapping[str, str], config: HistoryConfig
) -> Callable[[str], str | None]:
    """Dialect 1 gives a literal the form that is stored, with its prefix."""
    normal = normal_id if config.normalise_ids else str
    if kind == "category":
        return canonical_category
    if kind == "link":
        return lambda text: canonical_link(normal(text) or "")
    prefix = prefixes.get(kind, "")
    return lambda id: prefix + (normal(id.removeprefix(prefix)) or "")
