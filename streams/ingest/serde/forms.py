"""The forms of each input's messages, such as that of a row of the file that made the home."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import fields, replace
from functools import cached_property, lru_cache, partial
from types import NoneType
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from ...records import MAX_FEATURES, FeatureNames, IdForm, InvalidRecord, Kind, TimeAxis
from ..values import (
    OWN_CURRENCY,
    CurrencyParser,
    FlagParser,
    IdParser,
    KindParser,
    LabelParser,
    NumberParser,
    Section,
    Shortcut,
    UndecidedParser,
    matches,
    split_number,
)
from .deserializer import ENVELOPE_KEYS
from .field_reader import FieldReader
from .mapping import ABSENT, Conventions, FieldMapping, FieldPath, LabelMapping, NodeMapping, plain
from .validation import Field, Notation, Validator, edge_validator, feature_fields

Record = dict[str, Any]


class MessageForm:
    """How one input's messages become records.

    Args:
        check: Raises `InvalidRecord` for a parsed message that is wrong as a whole. It may also
            put the message in the shape that the paths expect.
        constants: The columns that have one value in every record.
        shunned: The keys at which a value may mean that a message has another form.

    Attributes:
        envelope_keys: The parts of a message besides its value that any path leads to.
    """

    def __init__(
        self,
        validator: Validator,
        check: Callable[[Record], None] = lambda _: None,
        constants: dict[str, Any] | None = None,
        shunned: Collection[str] = (),
    ) -> None:
        self.validator, self.check, self.constants = validator, check, constants or {}
        self.paths = [each.path for each in validator.fields]
        self._needed = [f.path for f in validator.fields if f.required or f.column == "label"]
        self._shunned = frozenset(shunned)
        first_keys = {part.keys[0] for path in self.paths for part in path.parts}
        self.envelope_keys = first_keys.intersection(ENVELOPE_KEYS)

    @cached_property
    def reader(self) -> FieldReader:
        """The fast reader. It passes over any message that the form does not `fit`."""
        numeric = NumberParser | CurrencyParser
        exact = {f.path for f in self.validator.fields if not isinstance(f.parser, numeric)}
        return FieldReader(self.paths, self._needed, set(self.paths) - exact, self._shunned)

    def fits(self, record: Record) -> bool:
        """Whether a parsed message has every field that a record needs, and no shunned key."""
        return not self.has_shunned_key(record) and all(
            path.find(record) is not ABSENT for path in self._needed
        )

    def has_shunned_key(self, record: Record) -> bool:
        keys = self._shunned.intersection(record)
        return bool(keys) and any(record[key] is not None for key in keys)

    def finds_nothing_in(self, record: Record) -> bool:
        """Whether a parsed message has none of the fields that a record needs."""
        return all(path.get(record) is None for path in self._needed)


def edge_form(
    mapping: FieldMapping, names: FeatureNames, axis: TimeAxis, conventions: Conventions
) -> MessageForm:
    notation = Notation(Section("edges.message"), axis, mapping.decimal, mapping.date_order)
    validator = edge_validator(mapping, names, notation, conventions)
    if not mapping.native:
        return MessageForm(validator)
    used = {"features": names.numbers + names.categories, "links": names.links}
    return MessageForm(validator, partial(_check_groups, [group for group in used if used[group]]))


def label_form(
    mapping: LabelMapping, labelled: Kind, axis: TimeAxis, conventions: Conventions
) -> MessageForm:
    section, known_at = Section("labels.message"), FieldPath.of(mapping.known_at)
    notation = Notation(section, mapping.axis(axis), date_order=mapping.date_order)
    ids = IdParser(mapping.id_prefix, normalise=conventions.normalise_ids)
    fields = [
        Field("id", FieldPath.of(mapping.id), ids, required=True),
        Field("known_at", known_at, notation.times(known_at), required=True),
    ]
    constants: dict[str, Any] = {}
    if mapping.native:
        fields.append(Field("kind", FieldPath.of("kind"), KindParser(), required=True))
        fields.append(Field("undated", FieldPath.of("undated"), FlagParser()))
    else:
        constants["kind"] = mapping.kind or labelled
    if not mapping.label:
        return MessageForm(
            Validator(fields), constants=constants | {"label": pa.scalar(1, pa.int8())}
        )
    label, parser = FieldPath.of(mapping.label), LabelParser(section, mapping.illicit)
    fields += [Field("label", label, parser), Field("undecided", label, UndecidedParser(parser))]
    return MessageForm(Validator(fields), partial(_check_label, label), constants)


def node_form(
    mapping: NodeMapping, names: FeatureNames, axis: TimeAxis, conventions: Conventions
) -> MessageForm:
    section, time = Section("nodes.message"), FieldPath.of(mapping.time)
    notation = Notation(section, mapping.axis(axis), mapping.decimal, mapping.date_order)
    ids = IdParser(mapping.id_prefix, normalise=conventions.normalise_ids)
    fields = [
        Field("id", FieldPath.of(mapping.id), ids, required=True),
        Field("time", time, notation.times(time), required=True),
        *feature_fields(names, mapping.path_to, notation),
    ]
    is_placed = mapping.features.keys() >= {*names.numbers, *names.categories}
    return (
        MessageForm(Validator(fields))
        if is_placed
        else MessageForm(Validator(fields), partial(_name, names))
    )


def _check_groups(groups: list[str], record: Record) -> None:
    for group in groups:
        named = record.get(group)
        if named is not None and not (type(named) is dict and len(named) <= MAX_FEATURES):
            detail = f"{group} must be an object with at most {MAX_FEATURES:,} members"
            raise InvalidRecord("invalid_field", detail)


def _check_label(path: FieldPath, record: Record) -> None:
    """A null withdraws a label, so a field that has been renamed must not pass for one."""
    if path.find(record) is ABSENT:
        detail = (
            f'a label needs {path}. If every message is a fraud, set labels.message.label to ""'
        )
        raise InvalidRecord("missing_field", detail)


def _name(names: FeatureNames, record: Record) -> None:
    """Give names to a node's features that come as a list."""
    if type(vector := record.get("features")) is list:
        if len(vector) != len(names.numbers):
            detail = f"{len(vector)} features, but nodes.features names {len(names.numbers)}"
            raise InvalidRecord("feature_width", detail)
        record["features"] = dict(zip(names.numbers, vector, strict=True))
    _check_groups(["features"], record)


# The fields that make up one value of an edge, such as an amount and then its currency.
_Source = tuple[Field, ...]

_PART_OF = {"zone": "time"} | dict.fromkeys(("currency", "credit", "direction"), "amount")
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
        export = file.mapping
        words: Record = {"statuses": mapping.statuses or export.statuses}
        if export.status and not mapping.status_path:  # where a replay of the export puts it
            words["status"] = "status"
        own = edge_form(replace(mapping, **words), names, axis, conventions)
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
            rates = conventions.rates, conventions.dated_rates
            self._currencies = [
                Field("currency", FieldPath.of(each), CurrencyParser(*rates))
                for each in columns
                if each != export.amount
            ]
            written = Field("currency", mapping.path_of("amount"), _WrittenCurrency(*rates))
            self._own["amount"] += (written,)

        self.row_fields = [f for name, own in self._own.items() for f in self._row.get(name, own)]
        own_fields = [each for source in self._own.values() for each in source]
        shunned = set(self._other_keys(mapping)) - set(_first_keys(own_fields))
        self.usual = MessageForm(Validator(own_fields), self._check, shunned=shunned)

    def choose(self, record: Record) -> MessageForm:
        """The form for a message that the `usual` one does not fit."""
        kinds = tuple(map(type, record.values()))
        if dict in kinds or list in kinds:
            return self._choose(record)
        return self._choose_flat(tuple(record), tuple(kind is NoneType for kind in kinds))

    def _choose_by_keys(self, keys: tuple[str, ...], nulls: tuple[bool, ...]) -> MessageForm:
        """Choose a form by which keys have values, so that a topic's rows share the choice."""
        return self._choose(
            {key: None if null else 1 for key, null in zip(keys, nulls, strict=True)}
        )

    def _choose(self, record: Record) -> MessageForm:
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

    def _form_with(self, chosen: _Source) -> MessageForm:
        is_usual = list(chosen) == self.usual.validator.fields
        return self.usual if is_usual else MessageForm(Validator(chosen), self._check)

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
        return field._replace(path=FieldPath.of("+".join(map(str, keys)))) if all(keys) else field

    @cached_property
    def _keys(self) -> dict[str, str]:
        return {name: key for key in self._record if (name := plain(key))}


class _WrittenCurrency(CurrencyParser):
    """Parses the currency that an amount may be written with. A bare number is in our own."""

    def _parse(self, value: Any) -> str | None:
        if type(value) is not str:
            return OWN_CURRENCY
        written = split_number(value)  # or else it is the currency of Protobuf's Money
        return OWN_CURRENCY if written and not written.currency else super()._parse(value)

    def _shortcut(self, values: Any) -> Shortcut | None:
        is_text = pa.types.is_string(values.type)
        is_bare = matches(values, r"[-\d.,]+") if is_text else np.ones(len(values), bool)
        return pa.repeat(OWN_CURRENCY, len(values)), is_bare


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
