"""Conditions mean what they mean to DuckDB, and can reach nothing but the edge."""

import duckdb
import numpy as np
import pyarrow as pa
import pytest

from deftstream.pipeline.config import SettingError
from deftstream.pipeline.engine import Engine
from deftstream.streams.datasets import Recording
from deftstream.streams.records import DAY, columns
from tests.support import aggregate, config_of, policy_of

EDGES = {"features": ["rate", "card.age"], "categories": ["mcc", "online"], "links": ["device"]}
CONFIG = config_of(
    edges=EDGES | {"message": {"src_prefix": "card:"}},
    window={"length": "7d"},
    aggregates=[aggregate("paid", "src", "count", "", "1d")],
)
ROWS = 60
rng = np.random.default_rng(0)


def some(*values):
    return [values[n] for n in rng.integers(len(values), size=ROWS)]


TABLE = pa.table(
    {
        "id": [f"{n:02}" for n in range(ROWS)],
        "src": some("card:1", "card:2", "card:x"),
        "dst": some("shop", "Shop_1", "50%", "a*[b]"),
        "time": np.arange(ROWS) * (DAY // 9),
        "amount": some(None, -2.5, 0.0, 1.0, 2.5, 100.0),
        "rate": pa.array(some(None, 0.1, 0.5, 2.0), pa.float32()),
        "mcc": some(None, "7995", "5411", "web"),
        "online": some(None, "True", "False"),
        "device": some(None, "7", "d-1"),
    }
)
EDGE_ROWS = columns.build(
    "edges",
    **{name: TABLE[name] for name in ("id", "src", "dst", "time", "amount")},
    numbers=columns.by_row([TABLE["rate"].combine_chunks()] * 2),
    categories=columns.by_row([TABLE[name].combine_chunks() for name in ("mcc", "online")]),
    links=columns.by_row([TABLE["device"].combine_chunks()]),
)
[WINDOW] = Recording("by hand", EDGE_ROWS).windows(CONFIG.spec)


def ours(condition):
    policy = policy_of(CONFIG, condition, stolen=("1", "card:x"), codes=("7995.0", "web"))
    return Engine(CONFIG, policy=policy).step(WINDOW).alerts["id"].to_pylist()


def duckdbs(condition):
    rows = """SELECT * REPLACE (make_timestamp(time) AS time, rate::DECIMAL(9, 3) AS rate),
        NULL::DOUBLE AS score,
        count(*) OVER (PARTITION BY src ORDER BY time RANGE 86399999999 PRECEDING) AS paid
        FROM edges"""
    with duckdb.connect() as database:
        database.register("edges", TABLE)
        found = database.sql(f"SELECT id FROM ({rows}) WHERE {condition} ORDER BY id").fetchall()
    return [id for (id,) in found]


ATOMS = [
    "amount > 1",
    "amount <> 2.5",
    "1 >= amount",
    "amount = -2.5",
    "-amount * 2 + 1 > rate",
    "amount % 2 = -0.5",
    "abs(amount) BETWEEN 1 AND 2.5",
    "amount NOT BETWEEN rate AND 50",
    "round(amount) = 3 OR round(amount / 3, 1) = -0.8",
    "floor(amount) < ceil(rate)",
    "least(amount, rate, 1) = greatest(rate, 0.5)",
    "coalesce(amount, rate, 7) > 1.5",
    "amount IN (1, -2.5)",
    "amount NOT IN (0, rate)",
    "amount IS NULL",
    "rate = 0.1",
    "rate > 0.1",
    "rate IN (0.1, 2)",
    "paid >= 3",
    "mcc = 'web'",
    "MCC != '7995'",
    "mcc IN ('web', '5411')",
    "mcc IS NOT NULL",
    "coalesce(mcc, device, 'none') IN ('7', 'none')",
    "device < mcc",
    "dst LIKE 'shop%'",
    "dst ILIKE 'shop_%'",
    "dst NOT LIKE '%*[b]'",
    "starts_with(dst, '50%')",
    "upper(dst) = 'SHOP' OR length(lower(device)) = 3",
    "hour(time) < 6",
    "isodow(time) IN (6, 7)",
    "time >= '1970-01-03 08:00'",
    "id = '07'",
]


@pytest.mark.parametrize("atom", ATOMS)
def test_each_kind_of_comparison_is_true_false_and_unknown_where_duckdbs_is(atom):
    for condition in (atom, f"NOT ({atom})"):
        assert ours(condition) == duckdbs(condition) != []


@pytest.mark.parametrize(
    ("condition", "meaning"),
    [
        ("src IN stolen", "src IN ('card:1', 'card:x')"),
        ("src NOT IN (Stolen)", "src = 'card:2'"),
        ("src = 1 OR src = 'card:2'", "src != 'card:x'"),
        ("mcc IN codes", "mcc IN ('7995', 'web')"),
        ("mcc = 7995.0", "mcc = '7995'"),
        ("mcc BETWEEN 5000 AND 6000", "mcc = '5411'"),
        ("NOT mcc > 6000", "mcc = '5411'"),
        ("online = true", "online = 'True'"),
        ("device IN (7.0, 8)", "device = '7'"),
        ('card.age > 1 AND "card.age" < 3', "rate = 2"),
        ("1 / amount IS NULL", "amount IS NULL OR amount = 0"),
        ("rate * 10 = 1", "rate = 0.1"),
        ("src LIKE 'x%' AND upper(src) = 'X' AND length(src) = 1", "src = 'card:x'"),
        ("src LIKE 'card:x%' AND upper(src) = 'CARD:X'", "src = 'card:x'"),
        ("src > 1", "src = 'card:2'"),
        ("upper(src) IN stolen", "src != 'card:2'"),
        ("coalesce(device, '') = '' AND src IS NOT NULL", "device IS NULL"),
        ("ln(amount) >= 0 -- a comment\n;", "amount >= 1"),
        (" OR ".join(f"amount = {n}" for n in range(600)), "amount IN (0, 1, 100)"),
    ],
    ids=lambda text: text[:30],
)
def test_lists_and_literals_take_the_spelling_of_their_field(condition, meaning):
    assert ours(condition) == duckdbs(meaning) != []


@pytest.mark.parametrize(
    ("condition", "message"),
    [
        ("length(read_text('rules.toml')) > 0", "cannot be used here. The functions are abs"),
        ("getenv('HOME') = dst", "cannot be used here"),
        ("random() < 0.5", "cannot be used here"),
        ("src IN (SELECT src FROM edges)", "cannot read a table"),
        ("EXISTS (FROM 'payments.csv')", "cannot read a table"),
        ("amount > (SELECT 1)", "cannot read a table"),
        ("amount > 1; DROP TABLE edges", "must be one condition"),
        ("", "must be one condition"),
        ("amount >", "not valid SQL near '>'"),
        ("mcc = 'web", "Check its quotes"),
        ("amont > 1", "no name 'amont'. The names are: amount"),
        ('mcc = "web"', "single quotes"),
        ("src IN lost", "no list 'lost'. The lists are: stolen"),
        ("amount IN stolen", "amount is no text"),
        ("amount > 'ten'", "'ten' is text, where a number is needed"),
        ("amount = NULL", "IS NULL"),
        ("online", "is no condition"),
        ("time > 5", "is no date"),
        ("hour(amount) = 1", "needs the name `time`"),
        ("dst LIKE src", "single quotes"),
        ("dst = \u2018shop\u2019", "straight single quotes"),
        ("hour(local_time) < 5", "edges.message.timezone"),
        ("hour(time AT TIME ZONE 'Paris') < 5", "no known zone"),
        ("src = 4111-1111-1111-1111", "put it in quotes"),
        ("src IN (1, 5.55556E+15)", "a spreadsheet has rounded"),
        ("device = '10.0.0.0/33'", "is no network"),
        ("upper(dst) = 'Shop'", "never be true: UPPER(dst) is in upper case"),
        ("lower(dst) NOT LIKE 'Shop%'", "never be true"),
        ("hour(time) >= 22 AND amount > 1 AND (HOUR(time) < 5)", "join the two with OR"),
        ("amount > 1 OR hour(time) BETWEEN 22 AND 5", "never be true"),
        ("hour(time) NOT BETWEEN 22 AND 5", "never be true"),
        ("hour(time) > 4 AND hour(time) < 5", "never be true"),
        ("isodow(time) IN (0, 8)", "is a whole number from 1 to 7"),
        ("80 <= score", "score is from 0 to 1"),
        ("paid = 0", "paid is a whole number at least 1"),
        ("abs(amount) < 0", "never be true"),
        ("time > '2025-02-01' AND time < '2025-01-01'", "never be true"),
        ("mcc = 7995 AND mcc IN ('web', 5411)", "never be true"),
        ("mcc = 'N/A'", "Write mcc IS NULL"),
        ("device IN ('', 'unknown')", "Write device IS NULL"),
        ("dst IS NULL", "never be true"),
        pytest.param("NOT (" * 1_500 + "amount > 1" + ")" * 1_500, "not valid SQL", id="deep"),
    ],
    ids=lambda text: text[:30],
)
def test_anything_else_is_refused_with_its_cause(condition, message):
    with pytest.raises(SettingError) as refusal:
        ours(condition)
    assert message in str(refusal.value) and refusal.value.path == ("rules", 0, "when")
