"""The form of each input's messages: its fields, and what a message must be like as a whole."""

from collections.abc import Callable, Collection
from functools import cached_property, partial
from typing import Any

import pyarrow as pa

from ..records.columns import FeatureNames
from ..records.limits import MAX_FEATURES
from ..records.times import TimeAxis
from ..records.types import Kind
from .deserializer import ENVELOPE_KEYS
from .field_reader import FieldReader
from .mapping import Conventions, FieldMapping, LabelMapping, NodeMapping
from .messages import InvalidRecord
from .paths import ABSENT, Path
from .validation import Field, Notation, Validator, edge_validator, feature_fields
from .values.currencies import RateParser
from .values.labels import FlagParser, KindParser, LabelParser, UndecidedParser
from .values.numbers import NumberParser
from .values.parser import Section
from .values.texts import IdParser

Record = dict[str, Any]


class Form:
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
        numeric = NumberParser | RateParser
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
) -> Form:
    notation = Notation(Section("edges.message"), axis, mapping.decimal, mapping.date_order)
    validator = edge_validator(mapping, names, notation, conventions)
    if not mapping.native:
        return Form(validator)
    used = {"features": names.numbers + names.categories, "links": names.links}
    return Form(validator, partial(_check_groups, [group for group in used if used[group]]))


def label_form(
    mapping: LabelMapping, labelled: Kind, axis: TimeAxis, conventions: Conventions
) -> Form:
    section, known_at = Section("labels.message"), Path.of(mapping.known_at)
    notation = Notation(section, mapping.axis(axis), date_order=mapping.date_order)
    ids = IdParser(mapping.id_prefix, normalise=conventions.normalise_ids)
    fields = [
        Field("id", Path.of(mapping.id), ids, required=True),
        Field("known_at", known_at, notation.times(known_at), required=True),
    ]
    constants: dict[str, Any] = {}
    if mapping.native:
        fields.append(Field("kind", Path.of("kind"), KindParser(), required=True))
        fields.append(Field("undated", Path.of("undated"), FlagParser()))
    else:
        constants["kind"] = mapping.kind or labelled
    if not mapping.label:
        return Form(Validator(fields), constants=constants | {"label": pa.scalar(1, pa.int8())})
    label, parser = Path.of(mapping.label), LabelParser(section, mapping.illicit)
    fields += [Field("label", label, parser), Field("undecided", label, UndecidedParser(parser))]
    return Form(Validator(fields), partial(_check_label, label), constants)


def node_form(
    mapping: NodeMapping, names: FeatureNames, axis: TimeAxis, conventions: Conventions
) -> Form:
    section, time = Section("nodes.message"), Path.of(mapping.time)
    notation = Notation(section, mapping.axis(axis), mapping.decimal, mapping.date_order)
    ids = IdParser(mapping.id_prefix, normalise=conventions.normalise_ids)
    fields = [
        Field("id", Path.of(mapping.id), ids, required=True),
        Field("time", time, notation.times(time), required=True),
        *feature_fields(names, mapping.path_to, notation),
    ]
    is_placed = mapping.features.keys() >= {*names.numbers, *names.categories}
    return Form(Validator(fields)) if is_placed else Form(Validator(fields), partial(_name, names))


def _check_groups(groups: list[str], record: Record) -> None:
    for group in groups:
        named = record.get(group)
        if named is not None and not (type(named) is dict and len(named) <= MAX_FEATURES):
            detail = f"{group} must be an object with at most {MAX_FEATURES:,} members"
            raise InvalidRecord("invalid_field", detail)


def _check_label(path: Path, record: Record) -> None:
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
