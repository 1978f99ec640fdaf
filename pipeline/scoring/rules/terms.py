"""Compiles the parts of a condition that have a value: names, literals, arithmetic, functions."""

import difflib
import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import reduce
from typing import Any

import numpy as np
from sqlglot import exp

from ....streams.records.times import DAY, TICKS, TimeAxis
from .names import Kind, Name, Spelling, Values

FUNCTIONS = (
    "abs, round, floor, ceil, ln, least, greatest, coalesce, lower, upper, length, starts_with, "
    "hour and isodow"
)
_THURSDAY = 4  # the ISO weekday of 1 January 1970


class ConditionError(ValueError):
    """A mistake in a condition. Its message has the cause and the remedy, but not the place."""


@dataclass(frozen=True, slots=True)
class Term:
    """A value for each row of a batch.

    Attributes:
        compute: Gives them, in the form that `Values` has. A constant number may be a scalar.
        sql: The term as text, for messages.
        spell: As for a `Name`.
        literal: The text of a literal, which takes the kind of whatever it is compared with.
    """

    kind: Kind
    compute: Callable[[Values], Any]
    sql: str
    spell: Spelling = str
    literal: str | None = None


class TermCompiler:
    """Compiles terms over some names.

    Attributes:
        used: The names that the terms so far read.
    """

    def __init__(self, names: Sequence[Name]) -> None:
        self.used: dict[Name, None] = {}
        self._names = {each.name.lower(): each for each in reversed(names)}
        self._names |= {each.name: each for each in reversed(names)}
        self._listed = [each.name for each in names]

    def term(self, node: Any) -> Term:
        """Compile a node of the syntax tree, or raise `ConditionError`."""
        node, sql = node.unnest(), sql_of(node)
        if isinstance(node, exp.Column):
            return self._name(node)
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
            operands = [as_number(self.term(each)).compute for each in arguments_of(node)]
            function = _ARITHMETIC[type(node)]
            return Term("number", lambda rows: function(*[each(rows) for each in operands]), sql)
        if type(node) in _OF_TEXT:
            return _of_text(_OF_TEXT[type(node)], self.term(node.this), sql)
        if type(node) in _OF_TIME:
            time, function = self.term(node.this), _OF_TIME[type(node)]
            if time.kind != "time":
                raise ConditionError(f"{sql} needs the name `time`, on a stream of dates")
            return Term("number", lambda rows: function(time.compute(rows)), sql)
        raise unsupported(node)

    def _name(self, node: Any) -> Term:
        written = ".".join(part.name for part in node.parts)
        if name := self._names.get(written) or self._names.get(written.lower()):
            self.used[name] = None
            return Term(name.kind, operator.itemgetter(name), name.name, name.spell)
        shown = list(
            dict.fromkeys([*difflib.get_close_matches(written, self._listed), *self._listed])
        )
        quotes = " Text goes in single quotes." if node.this.args.get("quoted") else ""
        raise ConditionError(
            f"there is no name {written!r}.{quotes} The names are: {', '.join(shown[:20])}"
            + ("…" if shown[20:] else "")
        )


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
        return other.spell(text) or text
    if other.kind == "time":
        try:
            return float(TimeAxis(zone=_UTC).ticks(datetime.fromisoformat(text)))
        except ValueError:
            raise ConditionError(f"{literal.sql} is no date, such as '2025-01-31 08:00'") from None
    value = as_number(literal).compute(_NO_ROWS)
    # The feature was rounded to float32, so it equals the literal only if that is rounded too.
    return float(np.float32(value)) if other.kind == "float32" and abs(value) < 1e38 else value


def constant_like(literal: Term, other: Term) -> Term:
    value = literal_like(literal, other)
    if other.kind == "text":
        return _text(value, literal.sql)
    return Term(other.kind, lambda _: value, literal.sql)


def _text(text: str, sql: str) -> Term:
    return Term("text", lambda rows: [text] * rows.count, sql, literal=text)


def _number(text: str) -> Term:
    value = np.float64(_parse_number(text))
    return Term("number", lambda _: value, text, literal=text)


def _parse_number(text: str | None) -> float:
    try:
        return float(text or "nan")
    except ValueError:
        return math.nan


def _of_text(function: Callable[[str], Any], term: Term, sql: str) -> Term:
    texts = as_text(term).compute

    def compute(rows: Values) -> list[Any]:
        return [None if each is None else function(each) for each in texts(rows)]

    if function is len:
        return Term("number", lambda rows: np.array(compute(rows), np.float64), sql)
    return Term("text", compute, sql)


def _coalesce(terms: list[Term], sql: str) -> Term:
    first = terms[0]
    terms = [each if each.literal is None else constant_like(each, first) for each in terms]
    if first.kind == "text":
        texts = [as_text(each).compute for each in terms]

        def first_text(rows: Values) -> list[str | None]:
            by_row = zip(*(each(rows) for each in texts), strict=True)
            return [next((text for text in row if text is not None), None) for row in by_row]

        return Term("text", first_text, sql, first.spell)
    numbers = [as_number(each).compute for each in terms]

    def first_number(rows: Values) -> Any:
        return reduce(lambda a, b: np.where(np.isnan(a), b, a), (each(rows) for each in numbers))

    return Term(first.kind, first_number, sql)


def _finite(values: Any) -> Any:
    """As in SQL, a quotient by zero is missing."""
    return values + 0 * values  # which is NaN for an infinity


def _round(values: Any, digits: Any = 0) -> Any:
    """Halves are rounded away from zero, as in SQL."""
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
    exp.Round: lambda a, digits=0, *_: _round(a, digits),
    exp.Least: lambda *each: reduce(np.fmin, each),
    exp.Greatest: lambda *each: reduce(np.fmax, each),
}
_OF_TEXT: dict[type, Callable[[str], Any]] = {
    exp.Lower: str.lower,
    exp.Upper: str.upper,
    exp.Length: len,
}
_OF_TIME: dict[type, Callable[[Any], Any]] = {
    exp.Hour: lambda ticks: ticks % DAY // TICKS["h"],
    exp.DayOfWeekIso: lambda ticks: (ticks // DAY + _THURSDAY - 1) % 7 + 1,
}
