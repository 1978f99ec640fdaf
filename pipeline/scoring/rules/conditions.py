"""Compiles a condition in SQL to a test of a batch of rows.

SQL's logic has three values: a comparison with a missing value is neither true nor false, and
`NOT` leaves it so. Each node is therefore compiled for one question, "is it true?" or "is it
false?", and `NOT` only swaps the question. A rule fires where its condition is true.
"""

import fnmatch
import operator
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import sqlglot
from sqlglot import exp
from sqlglot.errors import ParseError, SqlglotError

from .names import Name, Spelling, Values
from .terms import (
    ConditionError,
    Term,
    TermCompiler,
    as_number,
    as_text,
    constant_like,
    literal_like,
    sql_of,
    unsupported,
)

# Gives a boolean for each row, or one for all. NumPy's warnings must be off while it runs.
Test = Callable[[Values], Any]

# Each comparison, and the one that holds where it is false.
_COMPARISONS: dict[type, tuple[Any, Any]] = {
    exp.EQ: (operator.eq, operator.ne),
    exp.NEQ: (operator.ne, operator.eq),
    exp.LT: (operator.lt, operator.ge),
    exp.LTE: (operator.le, operator.gt),
    exp.GT: (operator.gt, operator.le),
    exp.GTE: (operator.ge, operator.lt),
}
_LIKE_AS_GLOB = str.maketrans({"%": "*", "_": "?", "*": "[*]", "?": "[?]", "[": "[[]"})


@dataclass(frozen=True, slots=True)
class Condition:
    """A compiled condition, and the names that it reads."""

    holds: Test
    names: list[Name]


class Lists:
    """The lists by name, each as a set in every spelling that a condition has asked for."""

    def __init__(self, entries: Mapping[str, Collection[str]]) -> None:
        self._entries = {name.lower(): each for name, each in entries.items()}
        self._sets: dict[tuple[str, Spelling], frozenset[str | None]] = {}

    def __contains__(self, name: str) -> bool:
        return name.lower() in self._entries

    def spelt(self, name: str, spell: Spelling) -> frozenset[str | None]:
        if name not in self:
            known = ", ".join(self._entries) or "none"
            raise ConditionError(f"there is no list {name!r}. Under [lists] there are: {known}")
        if (key := (name.lower(), spell)) not in self._sets:
            self._sets[key] = frozenset(map(spell, self._entries[name.lower()]))
        return self._sets[key]


def compile_condition(sql: str, names: Sequence[Name], lists: Lists) -> Condition:
    """Compile a condition over `names` and `lists`, or raise `ConditionError`."""
    compiler = _Compiler(names, lists)
    try:
        statements = [each for each in sqlglot.parse(sql, read="duckdb") if each]
        if len(statements) != 1:
            raise ConditionError("it must be one condition, such as amount > 1000")
        return Condition(compiler.test(statements[0], True), list(compiler.used))
    except RecursionError:
        raise ConditionError("it is nested too deeply") from None
    except SqlglotError as error:
        near = (
            error.errors[0]["highlight"] if isinstance(error, ParseError) and error.errors else ""
        )
        hint = f" near {near[:40]!r}" if near else ". Check its quotes"
        raise ConditionError(f"it is not valid SQL{hint}") from None


class _Compiler(TermCompiler):
    """Each method compiles the test of whether a node has the truth value `wanted`."""

    def __init__(self, names: Sequence[Name], lists: Lists) -> None:
        super().__init__(names)
        self._lists = lists

    def test(self, node: Any, wanted: bool) -> Test:
        node = node.unnest()
        wanted ^= bool(node.args.get("negate"))
        if isinstance(node, exp.Not):
            return self.test(node.this, not wanted)
        if isinstance(node, exp.And | exp.Or):
            parts = [self.test(each, wanted) for each in node.flatten()]
            return _joined(parts, every=isinstance(node, exp.And) == wanted)
        if isinstance(node, exp.Boolean):
            return lambda _: node.this == wanted
        if type(node) in _COMPARISONS:
            return self._comparison(type(node), node.this, node.expression, wanted)
        if isinstance(node, exp.Between) and not node.args.get("symmetric"):
            bounds = ((exp.GTE, node.args["low"]), (exp.LTE, node.args["high"]))
            parts = [self._comparison(kind, node.this, bound, wanted) for kind, bound in bounds]
            return _joined(parts, every=wanted)
        if isinstance(node, exp.Is) and isinstance(node.expression, exp.Null):
            return _is_null(self.term(node.this), wanted)
        if isinstance(node, exp.In):
            return self._membership(node, wanted)
        if isinstance(node, exp.Like | exp.ILike | exp.StartsWith):
            return self._pattern(node, wanted)
        if isinstance(node, exp.Column | exp.Literal | exp.Alias):
            raise ConditionError(f"{sql_of(node)} is no condition. Compare it, as in amount > 1000")
        raise unsupported(node)

    def _comparison(self, kind: type, left: Any, right: Any, wanted: bool) -> Test:
        compare = _COMPARISONS[kind][not wanted]
        a, b = _of_one_kind(
            self.term(left), self.term(right), ordered=kind not in (exp.EQ, exp.NEQ)
        )
        if a.kind == "text":
            return lambda rows: _flags(
                [
                    x is not None and y is not None and compare(x, y)
                    for x, y in zip(a.compute(rows), b.compute(rows), strict=True)
                ]
            )
        if compare is operator.ne:  # which alone would hold for NaN
            compare = _differ
        return lambda rows: compare(a.compute(rows), b.compute(rows))

    def _membership(self, node: Any, wanted: bool) -> Test:
        items = [node.args["field"]] if node.args.get("field") else node.expressions
        if not items:
            raise unsupported(node)
        term, first = self.term(node.this), items[0]
        is_column = len(items) == 1 and isinstance(first, exp.Column)
        if is_column and (node.args.get("field") or first.name in self._lists):
            return _among(term, self._lists.spelt(first.name, as_text(term).spell), wanted)
        terms = [self.term(each) for each in items]
        if any(each.literal is None for each in terms):
            parts = [self._comparison(exp.EQ, node.this, each, wanted) for each in items]
            return _joined(parts, every=not wanted)
        return _among(term, frozenset(literal_like(each, term) for each in terms), wanted)

    def _pattern(self, node: Any, wanted: bool) -> Test:
        if not node.expression.is_string:
            raise ConditionError(f"the pattern in {sql_of(node)} must be text in single quotes")
        texts, pattern = as_text(self.term(node.this)).compute, node.expression.name
        # fnmatch's expressions take linear time, however many wildcards they have.
        regex = fnmatch.translate(pattern.translate(_LIKE_AS_GLOB))
        regex = re.escape(pattern) if isinstance(node, exp.StartsWith) else regex
        matches = re.compile(regex, re.I if isinstance(node, exp.ILike) else 0).match
        return lambda rows: _flags(
            [each is not None and bool(matches(each)) == wanted for each in texts(rows)]
        )


def _of_one_kind(a: Term, b: Term, *, ordered: bool) -> tuple[Term, Term]:
    """Two terms in the kind in which they are compared.

    A category is text. So `mcc = 7995` compares texts, and `mcc > 7000` has to compare numbers.
    """
    if a.literal is not None and b.literal is None:
        b, a = _of_one_kind(b, a, ordered=ordered)
        return a, b
    if b.literal is not None and not (ordered and a.kind == "text" != b.kind):
        return a, constant_like(b, a)
    return (a, b) if a.kind == b.kind else (as_number(a), as_number(b))


def _flags(flags: list[bool]) -> Any:
    return (np.True_ if flags[0] else np.False_) if len(flags) == 1 else np.array(flags, bool)


def _differ(a: Any, b: Any) -> Any:
    return (a < b) | (a > b)


def _joined(parts: list[Test], *, every: bool) -> Test:
    join, decisive = (operator.and_, np.False_) if every else (operator.or_, np.True_)
    if len(parts) == 1:
        return parts[0]
    half = len(parts) // 2  # so that a long chain does not nest deeply
    first, second = _joined(parts[:half], every=every), _joined(parts[half:], every=every)
    return lambda rows: a if (a := first(rows)) is decisive else join(a, second(rows))


def _is_null(term: Term, wanted: bool) -> Test:
    if term.kind == "text":
        return lambda rows: _flags([(each is None) == wanted for each in term.compute(rows)])
    return lambda rows: np.isnan(term.compute(rows)) == wanted


def _among(term: Term, members: frozenset[Any], wanted: bool) -> Test:
    if term.kind == "text":
        return lambda rows: _flags(
            [each is not None and (each in members) == wanted for each in term.compute(rows)]
        )
    numbers = np.array([*sorted(members), np.inf])

    def test(rows: Values) -> Any:
        values = term.compute(rows)
        found = numbers[numbers[:-1].searchsorted(values)] == values
        return found if wanted else ~found & ~np.isnan(values)

    return test
