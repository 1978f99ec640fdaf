"""Compiles a condition in SQL to a test of a batch of rows.

SQL's logic has three values: a comparison with a missing value is neither true nor false, and
`NOT` leaves it so. Each node is therefore compiled for one question, "is it true?" or "is it
false?", and `NOT` only swaps the question. A rule fires where its condition is true.
"""

import fnmatch
import operator
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import sqlglot
from sqlglot import exp
from sqlglot.errors import ParseError, SqlglotError

from ...streams.records import address_of, canonical_id, may_be_network, plain_text, printed_forms
from ..config import check_entry
from .impossible import require_possible
from .members import DatedMembers, Lists, Members
from .names import Name, Names, Texts, Values
from .terms import (
    COMPARISONS,
    ConditionError,
    Term,
    TermCompiler,
    as_number,
    as_text,
    constant_like,
    literal_like,
    never_true,
    sql_of,
    unsupported,
)

Matcher = Callable[[str], Any]

_LIKE_AS_GLOB = str.maketrans({"%": "*", "_": "?", "*": "[*]", "?": "[?]", "[": "[[]"})
_ONLY_DIGITS = re.compile(r"[\d%]*", re.ASCII)
_GAP = "[- :0]"  # what printing may add to an id


def matcher(pattern: str, *, is_start: bool, caseless: bool) -> Matcher:
    """Whether a text fits a pattern of `LIKE` or, with `is_start`, begins with it."""
    # fnmatch's expressions take linear time, however many wildcards they have.
    regex = re.escape(pattern) if is_start else fnmatch.translate(pattern.translate(_LIKE_AS_GLOB))
    return re.compile(regex, re.I if caseless else 0).match


def id_matcher(pattern: str, *, is_start: bool, caseless: bool) -> Matcher:
    """Whether a canonical id fits a pattern as it is, or in any form in which it is printed.

    A part of an id has no canonical form: nothing says that "GB82 WEST" begins an IBAN.
    """
    exact = matcher(pattern, is_start=is_start, caseless=caseless)
    if _ONLY_DIGITS.fullmatch(pattern):
        return exact
    printed = matcher(pattern, is_start=is_start, caseless=True)
    # Every printed form has the id's own characters, so most ids are ruled out at little cost.
    pieces = [pattern] if is_start else re.split("[%_]", pattern)
    needed = re.sub(_GAP, "", max(pieces, key=len))
    may_fit = re.compile(f"{_GAP}*".join(map(re.escape, needed)), re.I).search
    return lambda id: may_fit(id) and (exact(id) or any(map(printed, printed_forms(id))))


# Gives a boolean for each row, or one for all. NumPy's warnings must be off while it runs.
Test = Callable[[Values], Any]


@dataclass(frozen=True, slots=True)
class Condition:
    """A compiled condition, and the names that it reads.

    Attributes:
        lists: Each list that it reads, in lower case, with whether being on it helps it to hold.
    """

    holds: Test
    names: list[Name]
    lists: set[tuple[str, bool]]


def compile_condition(sql: str, names: Names, lists: Lists) -> Condition:
    """Compile a condition over `names` and `lists`, or raise `ConditionError`."""
    compiler = _Compiler(names, lists)
    try:
        statements = [each for each in sqlglot.parse(sql, read="duckdb") if each]
        if len(statements) != 1:
            raise ConditionError("it must be one condition, such as amount > 1000")
        holds = compiler.test(statements[0], True)
        if not names.dialect_1:
            require_possible(statements[0], compiler)
        return Condition(holds, list(compiler.used), compiler.lists_read)
    except RecursionError:
        raise ConditionError("it is nested too deeply") from None
    except SqlglotError as error:
        near = (
            error.errors[0]["highlight"] if isinstance(error, ParseError) and error.errors else ""
        )
        hint = f" near {near[:40]!r}" if near else ". Check its quotes"
        raise ConditionError(f"it is not valid SQL{hint}") from None


class _Compiler(TermCompiler):
    """Compiles conditions. Each method tests whether a node has the truth value `wanted`."""

    def __init__(self, names: Names, lists: Lists) -> None:
        super().__init__(names)
        self._lists, self.lists_read = lists, set[tuple[str, bool]]()
        self._time = next((each for each in names.each if each.source == "time"), None)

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
        if type(node) in COMPARISONS:
            return self._comparison(node, type(node), node.expression, wanted)
        if isinstance(node, exp.Between) and not node.args.get("symmetric"):
            bounds = ((exp.GTE, node.args["low"]), (exp.LTE, node.args["high"]))
            parts = [self._comparison(node, kind, bound, wanted) for kind, bound in bounds]
            return _joined(parts, every=wanted)
        if isinstance(node, exp.Is) and isinstance(node.expression, exp.Null):
            return self._is_null(node, wanted)
        if isinstance(node, exp.In):
            return self._membership(node, wanted)
        if isinstance(node, exp.Like | exp.ILike | exp.StartsWith):
            return self._pattern(node, wanted)
        if isinstance(node, exp.Column | exp.Literal | exp.Alias):
            raise ConditionError(f"{sql_of(node)} is no condition. Compare it, as in amount > 1000")
        raise unsupported(node)

    def _comparison(self, node: Any, kind: type, other: Any, wanted: bool) -> Test:
        """The test of `node.this` against `other`."""
        compare = COMPARISONS[kind][not wanted]
        a, b = self.term(node.this), self.term(other)
        is_equality = kind in (exp.EQ, exp.NEQ)
        if is_equality:
            term, constant = (b, a) if _is_constant(a) else (a, b)
            if term.kind == "text" and _is_constant(constant) and not _is_constant(term):
                return self._among_constants(node, term, [constant], compare is operator.eq)
        elif not self.dialect_1 and any(address_of(each.literal or "") for each in (a, b)):
            raise ConditionError(
                f"{sql_of(node)} would order addresses as text. Write a range or a network, as in "
                "IN ('203.0.113.1-203.0.113.100', '198.51.100.0/24')"
            )
        if a.prefixed and b.prefixed:  # customer 42 is not terminal 42
            if compare is operator.eq and not _may_be_equal(a, b):
                raise never_true(node, "the mapping gives the two different prefixes")
            a, b = replace(a, compute=a.prefixed), replace(b, compute=b.prefixed)
        if a.name and b.name and not self.dialect_1:
            a, b = _rounded_like(a, b), _rounded_like(b, a)
        elif a.name and a.rounded and b.literal is not None:  # the same test, with less work
            a = replace(a, compute=operator.itemgetter(a.name), rounded=np.float32)
        a, b = _of_one_kind(a, b, ordered=not is_equality)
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
            self.lists_read.add((first.name.lower(), wanted))
            members = self._lists.named(first.name, form := as_text(term).form)
            if self._time and (dated := self._lists.dated(first.name, form)):
                parts = (
                    _among_texts(term, members, wanted),
                    _among_dated(term, dated, self._time, wanted),
                )
                return _joined(list(parts), every=not wanted)
            return _among_texts(term, members, wanted)
        terms = [self.term(each) for each in items]
        if any(each.literal is None for each in terms):
            parts = [self._comparison(node, exp.EQ, each, wanted) for each in items]
            return _joined(parts, every=not wanted)
        if term.kind == "text":
            return self._among_constants(node, term, terms, wanted)
        return _among_numbers(term, {literal_like(each, term) for each in terms}, wanted)

    def _among_constants(self, node: Any, term: Term, constants: list[Term], wanted: bool) -> Test:
        if worked_out := next((each for each in constants if each.literal is None), None):
            raise ConditionError(f"{worked_out.sql} is a sum. If it is an id, put it in quotes")
        texts = [each.literal or "" for each in constants]
        if not self.dialect_1:
            self._require_spellable(node, term, texts, wanted)
        return _among_texts(term, self._lists.of(texts, term.form), wanted)

    def _pattern(self, node: Any, wanted: bool) -> Test:
        if not node.expression.is_string:
            raise ConditionError(f"the pattern in {sql_of(node)} must be text in single quotes")
        term, pattern = as_text(self.term(node.this)), node.expression.name
        is_start, caseless = isinstance(node, exp.StartsWith), isinstance(node, exp.ILike)
        form, is_id = term.form, term.form.spell is canonical_id
        if not self.dialect_1:
            if not caseless:
                self._require_case(node, term, [pattern])
            if not (is_start or "%" in pattern or "_" in pattern):
                if is_id and (pattern.endswith("*") or may_be_network(pattern)):
                    raise never_true(node, "a pattern's wildcard is %, and a network goes with IN")
                [pattern] = form.respelt([pattern])
            pattern = plain_text(pattern) if is_id or not pattern.isascii() else pattern
        matching = partial(id_matcher if is_id else matcher, is_start=is_start, caseless=caseless)
        fold = str.lower if caseless else str
        prefix = next((each for each in form.prefixes if fold(pattern).startswith(fold(each))), "")
        matches, rest_matches = matching(pattern), matching(pattern[len(prefix) :])
        # As 'shop%' and '%:42' do, a pattern may also speak of the prefix without giving all of it.
        names_prefix = not self.dialect_1 and any(
            _names_part_of(fold(each), fold(pattern) + "%" * is_start) for each in form.prefixes
        )
        reads_prefix = prefix or names_prefix

        def test(rows: Values) -> Any:
            texts = term.compute(rows)
            found = [each is not None and bool(matches(each)) for each in texts]
            for n, id in enumerate(term.prefixed(rows) if term.prefixed and reads_prefix else ()):
                fits_whole = names_prefix and matches(id)
                fits_rest = prefix and id.startswith(prefix) and rest_matches(texts[n])
                found[n] |= bool(fits_whole or fits_rest)
            return _where(found, texts, wanted)

        return test

    def _is_null(self, node: Any, wanted: bool) -> Test:
        term = self.term(node.this)
        if wanted and term.name and not term.name.may_be_missing and not self.dialect_1:
            raise never_true(node, f"a record with no {term.sql} is rejected")
        if term.kind == "text":
            return lambda rows: _flags([(each is None) == wanted for each in term.compute(rows)])
        return lambda rows: np.isnan(term.compute(rows)) == wanted

    def _require_spellable(self, node: Any, term: Term, texts: list[str], wanted: bool) -> None:
        """Refuse literals that none of a term's texts can equal."""
        self._require_case(node, term, texts)
        if wanted and term.name and all(map(term.name.reads_as_missing, texts)):
            raise never_true(node, f"{texts[0]!r} is read as missing. Write {term.sql} IS NULL")
        for text in texts if term.form.spell is canonical_id else ():
            try:
                check_entry(text)
            except ValueError as error:
                raise never_true(node, str(error)) from None

    def _require_case(self, node: Any, term: Term, texts: list[str]) -> None:
        case = term.form.case
        if case and (text := next((each for each in texts if case(each) != each), None)):
            raise never_true(node, f"{term.sql} is in {case.__name__} case, and {text!r} is not")


def _may_be_equal(a: Term, b: Term) -> bool:
    """Whether the prefixes of two ids let them be equal."""
    pairs = [(x.lower(), y.lower()) for x in a.form.prefixes for y in b.form.prefixes]
    return not pairs or any(x.startswith(y) or y.startswith(x) for x, y in pairs)


def _is_constant(term: Term) -> bool:
    return term.literal is not None or term.exact is not None


def _rounded_like(term: Term, other: Term) -> Term:
    """An amount rounded as a feature was, so that the two are equal if they came so."""
    if not (term.kind == "number" and (rounded := other.rounded)):
        return term
    return replace(term, compute=lambda rows: rounded(term.compute(rows)))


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


def _names_part_of(prefix: str, pattern: str) -> bool:
    word, mark = prefix[:-1], prefix[-1]
    return mark in ":/" and pattern.startswith((f"{word}%", f"%{mark}"))


def _joined(parts: list[Test], *, every: bool) -> Test:
    if len(parts) == 1:
        return parts[0]
    half = len(parts) // 2  # so that a long chain does not nest deeply
    first, second = _joined(parts[:half], every=every), _joined(parts[half:], every=every)
    if every:
        return lambda rows: a & second(rows) if _holds_anywhere(a := first(rows)) else np.False_
    return lambda rows: a if (a := first(rows)) is np.True_ else a | second(rows)


def _holds_anywhere(flags: Any) -> Any:
    return flags is not np.False_ and np.count_nonzero(flags) > 0


def _where(found: list[bool], texts: Texts, wanted: bool) -> Any:
    """Where a test of some texts is `wanted`, given where it is true."""
    if wanted:
        return _flags(found)
    return _flags([not hit and each is not None for hit, each in zip(found, texts, strict=True)])


def _among_texts(term: Term, members: Members, wanted: bool) -> Test:
    def test(rows: Values) -> Any:
        found = members.find(texts := term.compute(rows))
        if members.has_prefixed and term.prefixed:
            found = list(map(operator.or_, found, members.find(term.prefixed(rows))))
        return _where(found, texts, wanted)

    return test


def _among_dated(term: Term, members: DatedMembers, time: Name, wanted: bool) -> Test:
    def test(rows: Values) -> Any:
        found = members.find(texts := term.compute(rows), rows[time])
        if members.ever.has_prefixed and term.prefixed:
            found = list(map(operator.or_, found, members.find(term.prefixed(rows), rows[time])))
        return _where(found, texts, wanted)

    return test


def _among_numbers(term: Term, members: set[float], wanted: bool) -> Test:
    numbers = np.array([*sorted(members), np.inf])

    def test(rows: Values) -> Any:
        values = term.compute(rows)
        found = numbers[numbers[:-1].searchsorted(values)] == values
        return found if wanted else ~found & ~np.isnan(values)

    return test
