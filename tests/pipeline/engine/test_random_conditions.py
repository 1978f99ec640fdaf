"""Seeded random conditions fire where DuckDB finds them true, in a window and on single rows."""

import random

import duckdb
import numpy as np
import pyarrow as pa
import pytest

from deftstream.pipeline.conditions import Values
from deftstream.pipeline.config import SettingError
from deftstream.pipeline.engine.policy import NO_MODEL
from deftstream.streams.records import DAY, SECOND
from tests.support import config_of, policy_of

CONFIG = config_of(
    edges={
        "features": ["f", "g"],
        "categories": ["kind"],
        "links": ["device"],
        "message": {"src_prefix": "card:", "timezone": "Europe/Paris"},
    }
)
ROWS = 120
NUMBERS = [0, 1, 2, 5, 70, 100, 250, 0.1, 0.3, 0.5, 0.57, 0.7, 2.675, 19.99, 1234.56, -2.5, -300]
WORDS = ["a", "A", "ab", "aB", "a_b", "b%", "GB1", "gb12", "é", "a b", "[a]*"]
SPRING = 19_812 * DAY  # 30 March 2024, the day before the clocks go forward


def table_of(rng):
    def some(values):
        return rng.choices(values, k=ROWS)

    numbers = {
        name: pa.array(some([None, *NUMBERS]), pa.float64()) for name in ("amount", "f", "g")
    }
    texts = {"src": some(WORDS), "dst": some(WORDS)}
    texts |= {name: some([None, *WORDS]) for name in ("kind", "device")}
    times = [SPRING + rng.randrange(3 * 96) * 900 * SECOND - rng.randrange(2) for _ in range(ROWS)]
    return pa.table({"n": range(ROWS), "time": times, **numbers, **texts})


class Grammar:
    """Writes conditions, and notes each part that is a condition by itself."""

    def __init__(self, rng):
        self.pick, self.parts = rng.choice, []

    def one_of(self, *makers):
        return self.pick(makers)()

    def literal(self):
        return f"({self.pick(NUMBERS)})"

    def number(self, depth):
        if not depth:
            return self.pick(["amount", "f", "g"])
        a = self.number(depth - 1)
        b = self.one_of(self.literal, lambda: self.number(depth - 1))
        return self.one_of(
            lambda: a,
            lambda: f"({a} {self.pick('+-*')} {b})",
            lambda: f"({a} {self.pick('/%')} {self.pick([2, 0.1, 100, -3])})",
            lambda: f"{self.pick(['abs', 'floor', 'ceil', 'round', '-'])}({a})",
            lambda: f"round({a}, {self.pick([-2, -1, 1, 2])})",
            lambda: f"{self.pick(['least', 'greatest', 'coalesce'])}({a}, {b})",
            lambda: f"length({self.text()})",
            lambda: f"{self.pick(['hour', 'isodow'])}({self.pick(['time', 'local_time'])})",
        )

    def text(self):
        name = self.pick(["src", "dst", "kind", "device"])
        return self.pick(
            [name, name, f"upper({name})", f"lower({name})", f"coalesce(kind, {name})"]
        )

    def word(self):
        return f"'{self.pick(WORDS)}'"

    def atom(self):
        number, text = self.number(self.pick(range(3))), self.text()
        sign = self.pick(["=", "<>", "<", "<=", ">", ">="])
        pattern = "".join(self.pick([*WORDS, "%", "%", "%", "_", "_"]) for _ in range(2))
        return self.one_of(
            lambda: f"{number} {sign} {self.literal()}",
            lambda: f"{self.literal()} {sign} {number}",
            lambda: f"{number} {sign} {self.number(1)}",
            lambda: f"{number} {sign} {self.literal()} {self.pick('+-*')} {self.literal()}",
            lambda: f"{number} BETWEEN {self.literal()} AND {self.literal()}",
            lambda: f"{number} IN ({self.literal()}, {self.literal()})",
            lambda: f"{self.pick([number, text])} IS NULL",
            lambda: f"{text} {sign} {self.pick([self.word(), 'kind', 'lower(device)'])}",
            lambda: f"{text} IN ({self.word()})",
            lambda: f"{text} {self.pick(['LIKE', 'ILIKE'])} '{pattern}'",
            lambda: f"starts_with({text}, {self.word()})",
            lambda: f"{self.pick(['time', 'local_time'])} {sign} '2024-03-31 03:00'",
        )

    def condition(self, depth):
        kind = self.pick(["", "NOT", "AND", "OR"]) if depth else ""
        if kind == "NOT":
            part = f"NOT ({self.condition(depth - 1)})"
        elif kind:
            part = f"({self.condition(depth - 1)}) {kind} ({self.condition(depth - 1)})"
        else:
            part = self.atom()
        self.parts.append(part)
        return part


def fired(policy, columns, rows):
    def read(name):
        return columns[name.name][rows]

    count = len(range(ROWS)[rows])
    return policy.decide(Values(count, read), np.full(count, np.nan), NO_MODEL).fired[0].tolist()


@pytest.mark.parametrize("seed", range(3))
def test_a_condition_fires_as_in_duckdb_or_is_refused_for_a_part_that_is_constant_there(seed):
    rng = random.Random(seed)
    edges = table_of(rng)
    stored = edges.to_pydict() | {"src": [f"card:{each}" for each in edges["src"].to_pylist()]}
    stored |= {name: edges[name].to_numpy().astype(np.float32) for name in "fg"}
    stored["amount"] = edges["amount"].to_numpy()
    with duckdb.connect() as database:
        database.execute("""CREATE TABLE rows AS SELECT * REPLACE (make_timestamp(time) AS time),
            make_timestamp(time) AT TIME ZONE 'UTC' AT TIME ZONE 'Europe/Paris' AS local_time
            FROM edges""")

        def truth(condition):
            found = database.sql(f"SELECT ({condition}) IS TRUE FROM rows ORDER BY n").fetchall()
            return [each for (each,) in found]

        telling = 0
        for _ in range(200):
            grammar = Grammar(rng)
            condition = grammar.condition(2)
            try:
                policy = policy_of(CONFIG, condition)
            except SettingError as error:
                assert "can never be true" in str(error), condition
                is_constant = [
                    not any(truth(p)) or not any(truth(f"NOT ({p})")) for p in grammar.parts
                ]
                assert any(is_constant), condition
                continue
            expected = truth(condition)
            assert fired(policy, stored, slice(None)) == expected, condition
            for n in range(8):
                assert fired(policy, stored, slice(n, n + 1)) == [expected[n]], condition
            telling += 0 < sum(expected) < ROWS
    assert telling > 100
