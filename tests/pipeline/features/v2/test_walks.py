"""The walks between an edge's ends, against an enumeration of them."""

from itertools import pairwise, product

import numpy as np
import pytest

from deftstream.pipeline.features.v2.walks import SHAPES
from deftstream.pipeline.state.memory import COUNTERPARTIES
from deftstream.streams.records import DAY
from tests.pipeline.features.v2.streams import HOUR, at_arrival, at_close, payments

ACCOUNTS = [str(n) for n in range(COUNTERPARTIES + 1)]  # so few that no list overflows


def enumerated(pairs, payer, payee, shape):
    """The walks of a shape along `pairs`, which pass through neither end."""
    others = [each for each in ACCOUNTS if each not in (payer, payee)]
    return sum(
        all(
            ((u, v) if step == ">" else (v, u)) in pairs
            for step, (u, v) in zip(shape, pairwise([payer, *middle, payee]), strict=True)
        )
        for middle in product(others, repeat=len(shape) - 1)
    )


def some_edges(count=30):
    rng = np.random.default_rng(0)
    ends = (rng.choice(ACCOUNTS, 2, replace=False).tolist() for _ in range(count))
    return [(src, dst, n * 5 * HOUR, 1.0) for n, (src, dst) in enumerate(ends)]


@pytest.mark.parametrize("when", ["at arrival", "at close"])
def test_each_shape_is_counted(when):
    edges = some_edges()
    found = (at_arrival if when == "at arrival" else at_close)(payments(*edges))
    for n, (payer, payee, time, _) in list(enumerate(edges))[::3]:
        known = (
            edges[:n] if when == "at arrival" else [e for e in edges if e[2] // DAY <= time // DAY]
        )
        pairs = {each[:2] for each in known}
        expected = [enumerated(pairs, payer, payee, shape) for shape in SHAPES]
        assert [found[f"walks.{shape}"][n] for shape in SHAPES] == expected
    assert all(found[f"walks.{shape}"].any() for shape in SHAPES)


def test_illicit_walks_are_those_along_illicit_pairs_alone():
    edges = some_edges()
    labels = [(n, int(n % 3 > 0), 10 * DAY) for n in range(len(edges))]
    found = at_arrival(payments(*edges, ("0", "1", 11 * DAY, 1.0), labels=labels))
    illicit = {edges[n][:2] for n, label, _ in labels if label}
    for length, names in {2: ["2<", "2>"], 3: ["3<", "3>"], 4: ["4"]}.items():
        expected = sum(
            enumerated(illicit, "0", "1", each) for each in SHAPES if len(each) == length
        )
        assert sum(found[f"walks.illicit.{name}"][-1] for name in names) == expected > 0


@pytest.mark.parametrize(
    ("first", "second", "sign"), [(0, 0, 1), (0, 1, -1), (1, 1, 1), (0, None, 0)]
)
def test_a_signed_walk_is_the_product_of_its_labels(first, second, sign):
    edges = ("a", "m", 0, 1.0), ("m", "b", 1, 1.0), ("a", "b", 2 * DAY, 1.0)
    found = at_arrival(payments(*edges, labels=[(0, first, DAY), (1, second, DAY)]))
    assert found["walks.signed.2>"][-1] == sign * found["walks.normalised.2>"][-1]
    assert found["walks.normalised.2>"][-1] > 0


def test_a_cycle_among_old_pairs_is_no_longer_a_pattern():
    def cycles(day):
        edges = ("a", "b", 0, 1.0), ("b", "c", DAY, 1.0), ("c", "a", day * DAY, 1.0)
        return at_arrival(payments(*edges))["walks.<<"][-1]

    assert (cycles(30), cycles(31)) == (1, 0)


def test_only_new_counterparties_displace_old_ones():
    def cycles(between):
        edges = [("a", "b", 0, 1.0), ("b", "c", 1, 1.0)]
        edges += [("a", other, 2 + n, 1.0) for n, other in enumerate(between)]
        return at_arrival(payments(*edges, ("c", "a", DAY, 1.0)))["walks.<<"][-1]

    assert cycles(["landlord"] * 100) == cycles(map(str, range(COUNTERPARTIES - 1))) == 1
    assert cycles(map(str, range(COUNTERPARTIES))) == 0
