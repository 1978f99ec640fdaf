"""Refuses tests that no row can pass, such as `hour(time) >= 22 AND hour(time) < 5`.

It looks at a term's comparisons with literals, alone or joined by `AND`. So it proves some
conditions impossible, and never refuses a possible one.
"""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from sqlglot import exp

from ...streams.records import may_be_network
from .names import Bounds
from .terms import COMPARISONS, Term, TermCompiler, as_number, literal_like, never_true

_MIRRORED = {exp.LT: exp.GT, exp.LTE: exp.GTE, exp.GT: exp.LT, exp.GTE: exp.LTE}


class _Constraint(NamedTuple):
    """A demand that a term compare in some way with at least one of some values."""

    key: str  # the term's whole text, which `term.sql` may cut
    term: Term
    compare: Callable[[Any, Any], bool]
    values: list[Any]


def require_possible(node: Any, compiler: TermCompiler) -> None:
    """Raise `ConditionError` if a compiled condition, or a part of it, can never be true."""
    node = node.unnest()
    if isinstance(node, exp.Not | exp.Or):
        for part in node.flatten() if isinstance(node, exp.Or) else [node.this]:
            require_possible(part, compiler)
        return
    by_term: dict[tuple[str, str], list[_Constraint]] = {}
    for part in _conjuncts(node):
        if part is not node and (isinstance(part, exp.Not | exp.Or) or part.args.get("negate")):
            require_possible(part, compiler)
            continue
        for each in _constraints(part, compiler):
            by_term.setdefault((each.key, each.term.kind), []).append(each)
    for constraints in by_term.values():
        if not _can_hold(constraints):
            raise never_true(node, _why(constraints))


def _conjuncts(node: Any) -> list[Any]:
    if not isinstance(node, exp.And):
        return [node]
    return [each for part in node.flatten() for each in _conjuncts(part.unnest())]


def _constraints(node: Any, compiler: TermCompiler) -> Iterator[_Constraint]:
    sides: list[tuple[type, Any, list[Any]]] = []
    if isinstance(node, exp.Between):
        sides = [
            (exp.GTE, node.this, [node.args["low"]]),
            (exp.LTE, node.this, [node.args["high"]]),
        ]
    elif isinstance(node, exp.In) and node.expressions:
        sides = [(exp.EQ, node.this, node.expressions)]
    elif (kind := type(node)) in COMPARISONS:
        mirrored = _MIRRORED.get(kind, kind), node.expression, [node.this]
        sides = [(kind, node.this, [node.expression]), mirrored]
    for kind, subject, others in sides:
        if any(each.find(exp.Column) for each in others) or not subject.find(exp.Column):
            continue
        term, literals = compiler.term(subject), [compiler.term(each) for each in others]
        if any(each.literal is None for each in literals):
            continue
        if term.kind == "text" and kind in _MIRRORED and literals[0].kind != "text":
            term = as_number(term)
        values = [literal_like(each, term) for each in literals]
        if term.kind != "text" or (kind is exp.EQ and not any(map(may_be_network, values))):
            yield _Constraint(subject.sql(), term, COMPARISONS[kind][0], values)


def _can_hold(constraints: list[_Constraint]) -> bool:
    """Whether any value passes all constraints. Only those named, and neighbours, need trying."""
    term = constraints[0].term
    probes = {value for each in constraints for value in each.values}
    if term.kind != "text":
        probes = _with_neighbours(probes, term.bounds)
    return any(
        all(any(each.compare(probe, value) for value in each.values) for each in constraints)
        for probe in probes
    )


def _with_neighbours(values: set[float], bounds: Bounds) -> set[float]:
    near = np.array(list(values))
    if bounds.whole:
        near = np.concatenate([np.floor(near) + step for step in (-1, 0, 1)])
    else:
        near = np.concatenate([near, np.nextafter(near, math.inf), np.nextafter(near, -math.inf)])
    return set(np.clip(near, bounds.low, bounds.high).tolist())


def _why(constraints: list[_Constraint]) -> str:
    term = constraints[0].term
    if all(_can_hold([each]) for each in constraints):
        return f"no value of {term.sql} passes both. For either, join the two with OR"
    low, high, whole = term.bounds
    span = f"at least {low:g}" if high == math.inf else f"from {low:g} to {high:g}"
    return f"{term.sql} is {'a whole number ' if whole else ''}{span}"
