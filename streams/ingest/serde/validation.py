"""The one validator. It turns the values of a file's or a topic's fields into records."""

import math
from collections.abc import Callable, Iterator, Sequence, Set
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...records import MAX_MAGNITUDE, DateOrder, FeatureNames, TimeAxis, columns
from ..values import (
    ALL_ORDERS,
    OWN_CURRENCY,
    CategoryParser,
    CurrencyParser,
    DecimalMark,
    DirectionParser,
    IdParser,
    InvalidValue,
    LinkParser,
    NumberParser,
    Parser,
    Section,
    SignParser,
    StatusParser,
    TimeParser,
    Values,
    Zoned,
    ZoneParser,
    as_list,
)
from .mapping import Conventions, FieldMapping, FieldPath

# `direct_columns` and `direct_record` turn a statement's rows into payments, whose amounts are
# positive and whose `src` pays. A statement lists an account's debits and credits. Its `src` is
# that account and its `dst` the other party, so the two change places in a credit.


def direct_columns(found: dict[str, Any]) -> None:
    """Apply any "credit" or "direction" among edges' parsed columns, and leave "direction"."""
    if "credit" in found:
        debits, credits = (
            found.pop(name).to_numpy(zero_copy_only=False) for name in ("amount", "credit")
        )
        net = np.nan_to_num(credits) - np.nan_to_num(debits)
        found["amount"] = pa.array(np.abs(net), mask=np.isnan(debits) & np.isnan(credits))
        found["direction"] = pa.array(net > 0)
    if "direction" in found:
        is_credit, src, dst = found["direction"].fill_null(False), found["src"], found["dst"]
        found["src"], found["dst"] = (
            pc.if_else(is_credit, dst, src),
            pc.if_else(is_credit, src, dst),
        )


def direct_record(found: dict[str, Any]) -> None:
    """`direct_columns` for one edge."""
    if found.get("credit") is not None:
        net = found["credit"] - (found["amount"] or 0)
        found["amount"], found["direction"] = abs(net), net > 0
    if found.get("direction"):
        found["src"], found["dst"] = found["dst"], found["src"]


_LISTS = ("numbers", "categories", "links")
_COMPLETED, _REFUND, _ZERO = pa.scalar("completed"), pa.scalar("refund"), pa.scalar(0.0)
_QUOTED = 60  # characters of a value, in a problem


class Field(NamedTuple):
    """One value of a record.

    Attributes:
        column: The record's column. The fields of a list column come in the order of its items.
        path: Where the user's record has it.
        required: Whether a record is of no use without it.
    """

    column: str
    path: FieldPath
    parser: Parser
    required: bool = False


class RecordProblem(NamedTuple):
    """Why a record cannot be used.

    Attributes:
        reason: A `RejectionReason`.
        text: With "missing_field", the paths that lack a value. Otherwise a sentence about one.
        is_ambiguous: See `InvalidValue`.
        unpriced: If all that is wrong is a currency with no rate, the record without its amount.
    """

    reason: str
    text: str
    is_ambiguous: bool = False
    unpriced: dict[str, Any] | None = None


class Validator:
    """Applies each field's parser, to a batch of records or to one."""

    def __init__(self, fields: Sequence[Field]) -> None:
        self.fields = fields
        self._zone = next((n for n, each in enumerate(fields) if each.column == "zone"), None)
        self._currency = self.field("currency")

    def field(self, column: str) -> Field | None:
        return next((each for each in self.fields if each.column == column), None)

    def validate(self, values: Sequence[Values]) -> tuple[dict[str, Any], dict[int, RecordProblem]]:
        """Parse each field's column of values.

        Returns:
            The records' columns as Arrow arrays, and the problem of each record that has one.
        """
        arrays, suspect = [], set()
        for field, given in zip(self.fields, values, strict=True):
            if self._zone is not None and isinstance(field.parser, TimeParser):
                given = list(map(Zoned, as_list(given), as_list(values[self._zone])))
            array, refused = field.parser.parse_column(given)
            arrays.append(array)
            suspect.update(refused)
            if field.required and array.null_count and field.column != "amount":
                suspect.update(np.flatnonzero(array.is_null()).tolist())
        found = self._by_column(arrays)
        for name in found.keys() & _LISTS:
            found[name] = columns.by_row(found[name])
        direct_columns(found)
        if (amount := self.field("amount")) and amount.required:
            suspect.update(np.flatnonzero(found["amount"].is_null()).tolist())
        if self._currency:
            suspect.update(self._convert_columns(found, self._currency.parser).tolist())
        if (
            "status" in found
            and "amount" in found
            and found["status"].null_count < len(found["amount"])
        ):
            is_refund = pc.and_(
                pc.equal(found["status"], _COMPLETED), pc.less(found["amount"], _ZERO)
            )
            found["status"] = pc.if_else(is_refund.fill_null(False), _REFUND, found["status"])
        # So that a batch and a single record can never give different problems.
        outcomes = {
            n: self.validate_one([_at(each, n) for each in values]) for n in sorted(suspect)
        }
        return found, {n: each for n, each in outcomes.items() if isinstance(each, RecordProblem)}

    def validate_one(self, values: Sequence[Any]) -> dict[str, Any] | RecordProblem:
        """`validate` for one record, whose columns are given as Python values."""
        results = []
        for field, value in zip(self.fields, values, strict=True):
            given = value
            if self._zone is not None and isinstance(field.parser, TimeParser):
                given = Zoned(value, values[self._zone])
            try:
                results.append(field.parser.parse(given))
            except InvalidValue as error:
                text = f"{field.path} {_quoted(value)} {error}"
                return RecordProblem(error.reason, text, error.is_ambiguous)
        direct_record(found := self._by_column(results))
        missing = [
            str(field.path)
            for field, value, result in zip(self.fields, values, results, strict=True)
            if field.required
            and result is None
            and not (field.column == "amount" and found["amount"] is not None)  # it is a credit
            and not field.parser.is_given(value)
        ]
        is_priced = self._currency and found["amount"] is not None
        if self._currency and is_priced and found["currency"] is None:
            missing.append(str(self._currency.path))
        if missing:
            return RecordProblem("missing_field", ", ".join(missing))
        if found.get("status") == "completed" and (found.get("amount") or 0) < 0:
            found["status"] = "refund"
        return self._convert_record(found, self._currency) if is_priced else found

    @staticmethod
    def _convert_columns(found: dict[str, Any], parser: Any) -> Any:
        """Convert the amounts, keep the originals, and return the rows for which that fails."""
        currencies = found.pop("currency").dictionary_encode()
        own, codes = found["amount"].to_numpy(False), currencies.indices.fill_null(-1).to_numpy()
        own, rates = own.copy(), np.full(len(own), np.nan)
        times, is_foreign = found["time"].fill_null(0).to_numpy(), np.zeros(len(own), bool)
        for code, currency in enumerate(currencies.dictionary.to_pylist()):
            rows = codes == code
            own[rows] /= parser.per_unit(currency)
            rates[rows], is_foreign[rows] = parser.rate(currency, times[rows]), bool(currency)
        is_priced, converted = ~np.isnan(own), own * rates
        found["amount"], kept = (
            pa.array(converted, from_pandas=True),
            pa.array(is_foreign & is_priced),
        )
        originals = {
            "original_amount": pa.array(own),
            "original_currency": currencies.dictionary_decode(),
        }
        for name, values in originals.items():
            found[name] = pc.if_else(kept, values, found.get(name, pa.scalar(None, values.type)))
        return np.flatnonzero(is_priced & ~(np.abs(converted) <= MAX_MAGNITUDE))

    @staticmethod
    def _convert_record(found: dict[str, Any], field: Any) -> dict[str, Any] | RecordProblem:
        """`_convert_columns` for one edge that has an amount and a currency."""
        if (currency := found["currency"]) == OWN_CURRENCY:
            return found
        own = found["amount"] / field.parser.per_unit(currency)
        found |= {"original_amount": own, "original_currency": currency}
        found["amount"] = own * float(field.parser.rate(currency, found["time"]))
        if math.isnan(found["amount"]):
            text = (
                f"{field.path} {_quoted(currency)} names no currency in edges.rates, nor one with "
                "an earlier rate in edges.rates_file. Add its rate there (init --rates)."
            )
            return RecordProblem("invalid_field", text, unpriced=found | {"amount": None})
        if abs(found["amount"]) > MAX_MAGNITUDE:
            return RecordProblem("invalid_field", f"{field.path} makes the amount too large.")
        return found

    def _by_column(self, results: list[Any]) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for field, result in zip(self.fields, results, strict=True):
            if field.column in _LISTS:
                found.setdefault(field.column, []).append(result)
            else:
                found[field.column] = result
        return found


@dataclass(frozen=True)
class Notation:
    """How a topic writes numbers and times. A file's subclass can search a column for the answer.

    Attributes:
        section: The section of the config that says so.
        small_epochs: See `TimeParser`.
        bare_has_point: See `NumberParser`. It holds for features, and never for an amount.
    """

    section: Section
    axis: TimeAxis
    decimal: DecimalMark = "."
    date_order: DateOrder = "auto"
    small_epochs: bool = True
    bare_has_point: bool = True

    def numbers(self, path: FieldPath, *, booleans: bool = False) -> NumberParser:
        mark = partial(self.mark_of, path)
        return NumberParser(
            self.section, mark, booleans=booleans, bare_has_point=self.bare_has_point
        )

    def amounts(self, path: FieldPath, factor: float, *, unsigned: bool = False) -> NumberParser:
        return NumberParser(self.section, partial(self.mark_of, path), factor, unsigned=unsigned)

    def times(self, path: FieldPath) -> TimeParser:
        numbers, orders = self.numbers(path), partial(self.orders_of, path)
        return TimeParser(self.section, self.axis, numbers, orders, small_epochs=self.small_epochs)

    def mark_of(self, path: FieldPath) -> str | None:
        """The decimal mark of a field's text, or None if there is no telling."""
        return None if self.decimal == "auto" else self.decimal

    def orders_of(self, path: FieldPath) -> Set[str]:
        """The orders that a field's dates may be in."""
        return ALL_ORDERS if self.date_order == "auto" else {self.date_order}


def edge_validator(
    mapping: FieldMapping, names: FeatureNames, notation: Notation, conventions: Conventions
) -> Validator:
    """The validator of edges. A file's mapping may lack an id and an amount."""
    normalise, required = conventions.normalise_ids, conventions.required
    prefixes = {"id": "", "src": mapping.src_prefix, "dst": mapping.dst_prefix}
    fields = [
        Field(name, mapping.path_of(name), IdParser(prefix, normalise=normalise), required=True)
        for name, prefix in prefixes.items()
        if getattr(mapping, name)
    ]
    time = mapping.path_of("time")
    fields.append(Field("time", time, notation.times(time), required=True))
    if mapping.zone:
        fields.append(Field("zone", mapping.path_of("zone"), ZoneParser()))
    if mapping.amount:
        fields += _amount_fields(mapping, notation, conventions)
    if mapping.direction:
        fields.append(Field("direction", mapping.path_of("direction"), DirectionParser(), True))
    if mapping.status_path:
        parser = StatusParser(notation.section, mapping.statuses)
        fields.append(Field("status", FieldPath.of(mapping.status_path), parser))
    if mapping.native:
        own_amount, own_currency = map(FieldPath.of, ("original_amount", "original_currency"))
        fields.append(Field("original_amount", own_amount, notation.amounts(own_amount, 1)))
        fields.append(Field("original_currency", own_currency, CurrencyParser({})))
    fields += feature_fields(names, partial(mapping.path_to, "features"), notation, required)
    fields += [
        Field("links", mapping.path_to("links", n), LinkParser(normalise=normalise), n in required)
        for n in names.links
    ]
    return Validator(fields)


def _amount_fields(
    mapping: FieldMapping, notation: Notation, conventions: Conventions
) -> Iterator[Field]:
    amount, currency, credit = map(mapping.path_of, ("amount", "currency", "credit"))
    unsigned = mapping.is_statement or mapping.negative == "payment"
    parser = partial(notation.amounts, factor=mapping.amount_scale)
    yield Field(
        "amount", amount, parser(amount, unsigned=unsigned), "amount" in conventions.required
    )
    if mapping.currency:
        rates = conventions.rates, conventions.dated_rates
        yield Field("currency", currency, CurrencyParser(*rates, minor_units=mapping.minor_units))
    if mapping.credit:
        yield Field("credit", credit, parser(credit, unsigned=True))
    if mapping.negative == "debit":
        yield Field("direction", amount, SignParser(parser(amount)))


def feature_fields(
    names: FeatureNames,
    path_to: Callable[[str], FieldPath],
    notation: Notation,
    required: Sequence[str] = (),
) -> Iterator[Field]:
    """The fields of an edge's or a node's numbers and categories."""
    for name in names.numbers:
        parser = notation.numbers(path_to(name), booleans=True)
        yield Field("numbers", path_to(name), parser, name in required)
    for name in names.categories:
        yield Field("categories", path_to(name), CategoryParser(), name in required)


def _at(values: Values, position: int) -> Any:
    return values[position] if isinstance(values, list) else values[position].as_py()


def _quoted(value: Any) -> str:
    text = value if isinstance(value, str) else str(value)
    text = f"{text[:_QUOTED]}…" if len(text) > _QUOTED else text
    return repr(text) if isinstance(value, str) else text
