"""Reads messages and requests that have the columns of the file that a home was made from."""

from collections.abc import Iterator, Sequence
from dataclasses import fields
from functools import cached_property, lru_cache
from types import NoneType
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from ..records.columns import FeatureNames
from ..records.ids import IdForm
from ..records.times import TimeAxis
from .forms import Form, Record, edge_form
from .mapping import Conventions, FieldMapping
from .paths import ABSENT, Path, plain
from .validation import Field, Notation, Validator, edge_validator
from .values.currencies import RateParser
from .values.numbers import split_number
from .values.parser import Section, Shortcut, matches
from .values.texts import IdParser

# The fields that make up one value of an edge, such as an amount and then its currency.
_Source = tuple[Field, ...]

_PART_OF = {"zone": "time"} | dict.fromkeys(("rate", "subunits", "credit", "direction"), "amount")
_TELLING = ("src", "dst", "time")  # the values by whose names a row is recognised
_MOST_FORMS = 256


class Export(NamedTuple):
    """The columns of the file that a home was made from, and how it writes its times."""

    mapping: FieldMapping
    axis: TimeAxis


class EdgeForms:
    """The forms of an edge, each of whose values has a source in the mapping or in the export.

    A message takes each value from the mapping if it is there, and otherwise from the export's
    column. A row does it the other way round. A value is read by its own source's settings, so
    an export's cents are scaled, and an `amount` in deftstream's own form is not.

    Attributes:
        usual: The form of a message that follows the mapping alone.
        row_fields: Those of a whole row. Where the export has no column, it is the mapping's.
    """

    def __init__(
        self,
        mapping: FieldMapping,
        names: FeatureNames,
        axis: TimeAxis,
        conventions: Conventions,
        file: Export,
    ) -> None:
        own, export = edge_form(mapping, names, axis, conventions), file.mapping
        notation = Notation(
            Section("edges.file"),
            file.axis,
            export.decimal,
            export.date_order,
            small_epochs=False,
        )
        self._check, self._form = own.check, lru_cache(_MOST_FORMS)(self._form_with)
        self._choose_flat = lru_cache(_MOST_FORMS)(self._choose_by_keys)
        ids = conventions.normalise_ids
        self._own = _sources([_prefixed(f, mapping, export, ids) for f in own.validator.fields])
        self._row = _sources(edge_validator(export, names, notation, conventions).fields)
        # With the same names, only a row's other columns tell it from deftstream's own form.
        self._looks_alike = _agrees(mapping, export) and all(
            name in (plain(str(part)) for part in export.path_of(name).parts) for name in _TELLING
        )
        for name in ("src", "dst"):
            if getattr(export, name) == getattr(mapping, name):
                self._row[name] = self._own[name]  # which takes an id with or without its prefix

        # An amount that the mapping gives no currency may name one: beside it, or in its text.
        self._currencies: list[Field] = []
        if (
            conventions.rates
            and not mapping.currency
            and mapping.amount in ("amount", export.amount)
        ):
            columns = dict.fromkeys(filter(None, [export.currency, "currency"]))
            rates = RateParser(conventions.rates)
            self._currencies = [
                Field("rate", Path.of(each), rates) for each in columns if each != export.amount
            ]
            written = Field("rate", mapping.path_of("amount"), _WrittenRate(conventions.rates))
            self._own["amount"] += (written,)

        self.row_fields = [f for name, own in self._own.items() for f in self._row.get(name, own)]
        own_fields = [each for source in self._own.values() for each in source]
        shunned = set(self._other_keys(mapping)) - set(_first_keys(own_fields))
        self.usual = Form(Validator(own_fields), self._check, shunned=shunned)

    def choose(self, record: Record) -> Form:
        """The form for a message that the `usual` one does not fit."""
        kinds = tuple(map(type, record.values()))
        if dict in kinds or list in kinds:
            return self._choose(record)
        return self._choose_flat(tuple(record), tuple(kind is NoneType for kind in kinds))

    def _choose_by_keys(self, keys: tuple[str, ...], nulls: tuple[bool, ...]) -> Form:
        """Only which keys have values matters, so that the rows of a topic share the choice."""
        return self._choose(
            {key: None if null else 1 for key, null in zip(keys, nulls, strict=True)}
        )

    def _choose(self, record: Record) -> Form:
        finder = _Finder(record)
        own, row = (
            sum(finder.has(sources[name]) for name in _TELLING if name in sources)
            for sources in (self._own, self._row)
        )
        is_row = row > own or (self._looks_alike and self.usual.has_shunned_key(record))
        chosen: list[Field] = []
        for name, source in self._own.items():
            if name == "amount":
                currency = next((each for each in self._currencies if finder.has((each,))), None)
                source = (*source[:-1], currency) if currency else source
            column = self._row.get(name, source)
            if is_row:
                source = source if finder.has(source) and not finder.has(column) else column
            elif source[0].path.get(record) is None and finder.has(column):
                source = column
            chosen += map(finder.spelt, source)
        return self._form(tuple(chosen))

    def _form_with(self, chosen: _Source) -> Form:
        is_usual = list(chosen) == self.usual.validator.fields
        return self.usual if is_usual else Form(Validator(chosen), self._check)

    def _other_keys(self, mapping: FieldMapping) -> Iterator[str]:
        """The keys at which a message that has all that the mapping requires may have more."""
        placed = {*mapping.features.values(), *mapping.links.values()}
        if mapping.amount != "amount":
            placed.add(mapping.amount)
        for name, [own, *_] in self._own.items():
            if self._looks_alike or not (name in ("id", *_TELLING) or str(own.path) in placed):
                yield from _first_keys(self._row.get(name, ()))
                if name == "amount" and not own.required:
                    yield from ("Amount", "AMOUNT")
        yield from _first_keys(self._currencies)


class _Finder:
    """Finds fields in one message. As in a file, a name matches whatever its case and spacing."""

    def __init__(self, record: Record) -> None:
        self._record = record

    def has(self, source: _Source) -> bool:
        """Whether there is a value. A statement's credit has its own in place of the amount."""
        places = [source[0], *(each for each in source if each.column == "credit")]
        return any(self.spelt(each).path.get(self._record) is not None for each in places)

    def spelt(self, field: Field) -> Field:
        """The field, with its path as the message spells it."""
        if field.path.find(self._record) is not ABSENT:
            return field
        keys = [self._keys.get(plain(str(part))) for part in field.path.parts]
        return field._replace(path=Path.of("+".join(map(str, keys)))) if all(keys) else field

    @cached_property
    def _keys(self) -> dict[str, str]:
        return {name: key for key in self._record if (name := plain(key))}


class _WrittenRate(RateParser):
    """Parses the currency that an amount may be written with. A bare number is in our own."""

    def _parse(self, value: Any) -> float | None:
        if type(value) is not str:
            return 1.0
        written = split_number(value)  # or else it is the currency of Protobuf's Money
        return 1.0 if written and not written.currency else super()._parse(value)

    def _shortcut(self, values: Any) -> Shortcut | None:
        is_text = pa.types.is_string(values.type)
        is_bare = matches(values, r"[-\d.,]+") if is_text else np.ones(len(values), bool)
        return pa.array(np.ones(len(values))), is_bare


def _prefixed(
    field: Field, mapping: FieldMapping, export: FieldMapping, normalise: IdForm
) -> Field:
    """Make an account's id find its history, whether or not the producer adds the export's prefix.

    Either prefix is kept at either end, as in a refund from a terminal to a customer.
    """
    setting = f"{field.column}_prefix"
    if not (prefix := getattr(export, setting, "")) or getattr(mapping, setting):
        return field
    known = tuple(filter(None, (export.src_prefix, export.dst_prefix)))
    return field._replace(parser=IdParser(prefix, normalise=normalise, known=known))


def _sources(fields: Sequence[Field]) -> dict[str, _Source]:
    """A validator's fields, by the value that they make up. A list's items are numbered."""
    sources: dict[str, _Source] = {}
    counts: dict[str, int] = {}
    for each in fields:
        count = counts[each.column] = counts.get(each.column, -1) + 1
        name = _PART_OF.get(each.column, each.column) + (str(count) if count else "")
        if str(each.path):
            sources[name] = (*sources.get(name, ()), each)
    return sources


def _first_keys(fields: Sequence[Field]) -> Iterator[str]:
    """The keys at the top level of a message from which the fields may be reached."""
    for part in (part for each in fields for part in each.path.parts):
        yield from (part.keys[0], str(part))


def _agrees(mapping: FieldMapping, export: FieldMapping) -> bool:
    """Whether the mapping says nothing but what is the default, or what the export says too."""
    names, default = (each.name for each in fields(FieldMapping)), FieldMapping()
    return all(getattr(mapping, n) in (getattr(default, n), getattr(export, n)) for n in names)
