"""Compiles the parts of a condition that have a value: names, literals, arithmetic, functions."""

import difflib
import math
import operator
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import UTC, datetime, tzinfo
from decimal import Decimal
from functools import lru_cache, reduce
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
from sqlglot import exp

from ...streams.records import DAY, SECOND, TICKS, TimeAxis, plain_text, zone_named
from .names import (
    ANY_NUMBER,
    AS_WRITTEN,
    Bounds,
    Kind,
    Name,
    Names,
    TextForm,
    Texts,
    Values,
    as_decimals,
)

_STEP_S = 900  # clocks are changed on a quarter of an hour
# The second day of the year 1 and the last but one of 9999, between which any zone has a date.
_FIRST_S, _LAST_S = -62_135_510_400, 253_402_128_000


def wall_clock(ticks: Any, zone: tzinfo) -> Any:
    """One time or an array, in ticks, moved by the zone's offset from UTC at that time."""
    steps = ticks // (_STEP_S * SECOND)
    if not np.ndim(steps):
        return ticks + _offset(int(steps), zone)
    distinct, places = np.unique(steps, return_inverse=True)
    return ticks + np.array([_offset(int(each), zone) for each in distinct])[places]


@lru_cache(maxsize=1_024)
def _offset(step: int, zone: tzinfo) -> float:
    moment = datetime.fromtimestamp(min(max(step * _STEP_S, _FIRST_S), _LAST_S), zone)
    offset = moment.utcoffset()
    return offset.total_seconds() * SECOND if offset else 0


FUNCTIONS = (
    "abs, round, floor, ceil, ln, least, greatest, coalesce, lower, upper, length, starts_with, "
    "hour and isodow"
)
# Each comparison, and the one that holds where it is false.
COMPARISONS: dict[type, tuple[Any, Any]] = {
    exp.EQ: (operator.eq, operator.ne),
    exp.NEQ: (operator.ne, operator.eq),
    exp.LT: (operator.lt, operator.ge),
    exp.LTE: (operator.le, operator.gt),
    exp.GT: (operator.gt, operator.le),
    exp.GTE: (operator.ge, operator.lt),
}
_CURLY_QUOTES = ("\u2018", "\u2019", "\u201c", "\u201e")
_LENGTHS = Bounds(0, whole=True)
_THURSDAY = 4  # the ISO weekday of 1 January 1970
# The power of ten that makes 15 digits whole, in each decade in which that power is exact. Below
# and above those, a power of two makes every bit whole, so that nothing is rounded.
_DECADES = np.array([*(float(f"1e{n}") for n in range(-8, 15)), 2.0**52])
_SCALES = np.array([2.0**1023, *(float(10**n) for n in range(22, 0, -1)), 2.0**6, 1])


class ConditionError(ValueError):
    """A mistake in a condition. Its message has the cause and the remedy, but not the place."""


@dataclass(frozen=True, slots=True)
class Term:
    """A value for each row of a batch.

    Attributes:
        compute: Gives them, in the form that `Values` has. A constant number may be a scalar.
            Ids come without their prefixes.
        sql: The term as text, for messages.
        form: That of its texts.
        literal: The text of a literal, which takes the kind of whatever it is compared with.
        exact: The value of a number that is worked out from literals alone.
        name: The name that the term is, if it is no more than that.
        prefixed: For ids, gives them with their prefixes.
        zone: For a time, the zone whose clocks it is read on.
        rounded: Rounds a number as the term's own values were on their way in.
    """

    kind: Kind
    compute: Callable[[Values], Any]
    sql: str
    form: TextForm = AS_WRITTEN
    literal: str | None = None
    exact: Decimal | None = None
    name: Name | None = None
    prefixed: Callable[[Values], Texts] | None = None
    zone: ZoneInfo | None = None
    rounded: Callable[[Any], Any] | None = None
    bounds: Bounds = ANY_NUMBER


class TermCompiler:
    """Compiles terms over some names.

    Attributes:
        used: The names that the terms so far read.
    """

    def __init__(self, names: Names) -> None:
        self.used: dict[Name, None] = {}
        self.dialect_1, self._zone = names.dialect_1, names.zone
        self._names = {plain_text(each.name).lower(): each for each in reversed(names.each)}
        self._names |= {each.name: each for each in reversed(names.each)}
        self._listed = [each.name for each in names.each]

    def term(self, node: Any) -> Term:
        """Compile a node of the syntax tree, or raise `ConditionError`."""
        node, sql = node.unnest(), sql_of(node)
        if isinstance(node, exp.Column):
            return self._column(node)
        if isinstance(node, exp.Neg) and node.this.is_number:
            return _number(f"-{node.this.name}")
        if isinstance(node, exp.Literal):
            return _text(node.name, sql) if node.is_string else _number(node.name)
        if isinstance(node, exp.Boolean):
            return replace(_number(str(int(node.this))), literal=str(node.this))
        if isinstance(node, exp.Null):
            raise ConditionError("nothing equals NULL. Write IS NULL, or IS NOT NULL")
        if isinstance(node, exp.Coalesce):
            return _coalesce([self.term(each) for each in arguments_of(node)], sql)
        if type(node) in _ARITHMETIC:
            return self._arithmetic(node, sql)
        if isinstance(node, exp.Length):
            lengths = _each(len, as_text(self.term(node.this)).compute)
            return Term(
                "number", lambda rows: np.array(lengths(rows), np.float64), sql, bounds=_LENGTHS
            )
        if isinstance(node, exp.Lower | exp.Upper):
            case = str.lower if isinstance(node, exp.Lower) else str.upper
            return self._in_case(case, as_text(self.term(node.this)), sql)
        if isinstance(node, exp.AtTimeZone) and node.args["zone"].is_string:
            return _in_zone(self.term(node.this), _zone(node.args["zone"].name), sql)
        if type(node) in _OF_TIME:
            time, (function, bounds) = _as_time(self.term(node.this), sql), _OF_TIME[type(node)]
            return Term("number", lambda rows: function(time.compute(rows)), sql, bounds=bounds)
        raise unsupported(node)

    def _column(self, node: Any) -> Term:
        written = ".".join(part.name for part in node.parts)
        if name := self._names.get(written) or self._names.get(plain_text(written).lower()):
            return self._name(name)
        if written.lower() == "local_time":
            if self._zone is None:
                raise ConditionError(
                    "local_time needs the home's zone, in edges.message.timezone. Or name one: "
                    "time AT TIME ZONE 'Europe/Paris'"
                )
            return _in_zone(self._name(self._names["time"]), self._zone, "local_time")
        shown = list(
            dict.fromkeys([*difflib.get_close_matches(written, self._listed), *self._listed])
        )
        is_quoted = node.this.args.get("quoted") or written.startswith(_CURLY_QUOTES)
        quotes = " Text goes in straight single quotes." if is_quoted else ""
        raise ConditionError(
            f"there is no name {written!r}.{quotes} The names are: {', '.join(shown[:20])}"
            + ("…" if shown[20:] else "")
        )

    def _name(self, name: Name) -> Term:
        self.used[name] = None
        form, read = name.form, operator.itemgetter(name)
        if name.respell or (name.kind == "float32" and not self.dialect_1):
            read = operator.methodcaller("compared", name)
        term = Term(name.kind, read, name.name, form, name=name, bounds=name.bounds)
        if name.kind == "float32":
            return replace(term, rounded=np.float32 if self.dialect_1 else as_decimals)
        if name.kind == "text" and not name.may_be_missing:
            bare = (lambda rows: form.bare(read(rows))) if form.prefixes else read
            return replace(term, compute=bare, prefixed=read)
        return term

    def _arithmetic(self, node: Any, sql: str) -> Term:
        kind, terms = type(node), [as_number(self.term(each)) for each in arguments_of(node)]
        function, operands = _ARITHMETIC[kind], [each.compute for each in terms]
        if kind is exp.Round and self.dialect_1:
            function = _round_1
        if kind in _EXACT and not self.dialect_1 and all(each.exact is not None for each in terms):
            exact = function(*(each.exact for each in terms))  # as in SQL, 0.1 + 0.2 is 0.3
            return replace(_number(str(exact)), sql=sql, literal=None)
        if kind in _ROUNDING and not self.dialect_1:
            a, b = operands
            return Term("number", lambda rows: _to_15_digits(function(a(rows), b(rows))), sql)
        bounds = Bounds(0) if kind is exp.Abs else ANY_NUMBER
        return Term(
            "number", lambda rows: function(*[each(rows) for each in operands]), sql, bounds=bounds
        )

    def _in_case(self, case: Callable[[str], str], term: Term, sql: str) -> Term:
        cased = Term("text", _each(case, term.compute), sql)
        if self.dialect_1:
            return cased
        form = replace(term.form, case=case, prefixes=tuple(map(case, term.form.prefixes)))
        return replace(cased, form=form, prefixed=term.prefixed and _each(case, term.prefixed))


def _to_15_digits(values: Any) -> Any:
    """A result without the last bits of binary arithmetic, so that 0.57 * 100 is 57."""
    scale = _SCALES[_DECADES.searchsorted(abs(values), "right")]
    return np.rint(values * scale) / scale


def sql_of(node: Any) -> str:
    """A node as text, cut to a length that suits a message."""
    text = node.sql(dialect="duckdb", comments=False)
    return text if len(text) <= 80 else f"{text[:79]}…"


def arguments_of(node: Any) -> list[Any]:
    return list(node.iter_expressions())


def unsupported(node: Any) -> ConditionError:
    if node.find(exp.Query, exp.Table):
        return ConditionError("a condition cannot read a table. To use a list, write: src IN name")
    return ConditionError(f"{sql_of(node)} cannot be used here. The functions are {FUNCTIONS}")


def never_true(node: Any, why: str) -> ConditionError:
    return ConditionError(f"{sql_of(node)} can never be true: {why}")


def as_number(term: Term) -> Term:
    """A term as a number. A text that is none, such as the category "web", counts as missing."""
    if term.kind == "time":
        raise ConditionError(
            "compare time with a date in quotes, or take hour(time) or isodow(time)"
        )
    if term.kind != "text":
        return term
    if term.literal is not None:
        if math.isnan(_parse_number(term.literal)):
            raise ConditionError(f"{term.sql} is text, where a number is needed")
        return _number(term.literal)
    return Term(
        "number", lambda rows: np.array(list(map(_parse_number, term.compute(rows)))), term.sql
    )


def as_text(term: Term) -> Term:
    if term.kind != "text":
        raise ConditionError(f"{term.sql} is no text")
    return term


def literal_like(literal: Term, other: Term) -> Any:
    """A literal's value in the kind and the spelling of the term that it is compared with."""
    text = literal.literal
    assert text is not None
    if other.kind == "text":
        form = other.form  # whose case would turn `lower(src) < 'A'` into another test
        form = replace(form, case=None) if form.case and form.case(text) != text else form
        return form.bare(form.respelt([text]))[0]
    if other.kind == "time":
        try:
            moment = datetime.fromisoformat(text)
        except ValueError:
            raise ConditionError(f"{literal.sql} is no date, such as '2025-01-31 08:00'") from None
        ticks = np.float64(TimeAxis(zone=_UTC).ticks(moment))
        return float(wall_clock(ticks, other.zone) if other.zone and moment.tzinfo else ticks)
    value = as_number(literal).compute(_NO_ROWS)
    # A feature was rounded to float32, so it equals the literal only if that is rounded too.
    return float(other.rounded(value)) if other.rounded and abs(value) < 1e38 else value


def constant_like(literal: Term, other: Term) -> Term:
    value = literal_like(literal, other)
    if other.kind == "text":
        return _text(value, literal.sql)
    return Term(other.kind, lambda _: value, literal.sql)


def _text(text: str, sql: str) -> Term:
    return Term("text", lambda rows: [text] * rows.count, sql, literal=text)


def _number(text: str) -> Term:
    value = np.float64(_parse_number(text))
    exact = Decimal(repr(float(value))) if abs(value) < 1e15 else None
    return Term("number", lambda _: value, text, literal=text, exact=exact)


def _parse_number(text: str | None) -> float:
    try:
        return float(text or "nan")
    except ValueError:
        return math.nan


def _each(function: Callable[[str], Any], texts: Callable[[Values], Texts]) -> Callable[..., Any]:
    return lambda rows: [None if each is None else function(each) for each in texts(rows)]


def _as_time(term: Term, sql: str) -> Term:
    if term.kind != "time":
        raise ConditionError(f"{sql} needs the name `time`, on a stream of dates")
    return term


def _in_zone(term: Term, zone: ZoneInfo, sql: str) -> Term:
    if _as_time(term, sql).zone:
        raise ConditionError(f"{term.sql} is in a zone already. Write: time AT TIME ZONE '{zone}'")
    return Term("time", lambda rows: wall_clock(term.compute(rows), zone), sql, zone=zone)


def _zone(name: str) -> ZoneInfo:
    try:
        return zone_named(name) or _UTC
    except ValueError as error:
        raise ConditionError(str(error)) from None


def _coalesce(terms: list[Term], sql: str) -> Term:
    first = terms[0]
    if first.form.case:  # the others may not have it, so the texts have no one form
        first = replace(first, form=AS_WRITTEN)
    terms = [each if each.literal is None else constant_like(each, first) for each in terms]
    if first.kind == "text":
        texts = [as_text(each).compute for each in terms]

        def first_text(rows: Values) -> list[str | None]:
            by_row = zip(*(each(rows) for each in texts), strict=True)
            return [next((text for text in row if text is not None), None) for row in by_row]

        return Term("text", first_text, sql, first.form)
    numbers = [as_number(each).compute for each in terms]

    def first_number(rows: Values) -> Any:
        return reduce(lambda a, b: np.where(np.isnan(a), b, a), (each(rows) for each in numbers))

    return Term(first.kind, first_number, sql, rounded=first.rounded)


def _finite(values: Any) -> Any:
    """As in SQL, a quotient by zero is missing."""
    return values + 0 * values  # which is NaN for an infinity


def _round(values: Any, digits: Any = 0, *_: Any) -> Any:
    """Halves are rounded away from zero, as in SQL. Only whole powers of ten are exact."""
    up, down = 10.0 ** np.maximum(digits, 0), 10.0 ** np.maximum(-digits, 0)
    fraction, whole = np.modf(values * up / down)
    return (whole + np.trunc(2 * fraction)) / up * down


def _round_1(values: Any, digits: Any = 0, *_: Any) -> Any:
    scale = 10.0**digits
    return np.trunc(values * scale + np.copysign(0.5, values)) / scale


_UTC: Any = UTC
_NO_ROWS = Values(0, lambda _: [])
_ARITHMETIC: dict[type, Callable[..., Any]] = {
    exp.Add: operator.add,
    exp.Sub: operator.sub,
    exp.Mul: operator.mul,
    exp.Div: lambda a, b: _finite(a / b),
    exp.Mod: np.fmod,
    exp.Neg: operator.neg,
    exp.Abs: lambda a: np.abs(a),
    exp.Floor: lambda a, *_: np.floor(a),
    exp.Ceil: lambda a, *_: np.ceil(a),
    exp.Ln: lambda a: _finite(np.log(a)),
    exp.Round: _round,
    exp.Least: lambda *each: reduce(np.fmin, each),
    exp.Greatest: lambda *each: reduce(np.fmax, each),
}
_ROUNDING = (exp.Add, exp.Sub, exp.Mul, exp.Div)
_EXACT = (exp.Add, exp.Sub, exp.Mul, exp.Neg)
_OF_TIME: dict[type, tuple[Callable[[Any], Any], Bounds]] = {
    exp.Hour: (lambda ticks: ticks % DAY // TICKS["h"], Bounds(0, 23, whole=True)),
    exp.DayOfWeekIso: (
        lambda ticks: (ticks // DAY + _THURSDAY - 1) % 7 + 1,
        Bounds(1, 7, whole=True),
    ),
}
