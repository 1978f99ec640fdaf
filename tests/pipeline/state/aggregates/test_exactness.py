"""Aggregates against DuckDB, whatever the windows are."""

from dataclasses import replace

import duckdb
import numpy as np
import pyarrow as pa
import pytest

from deftstream.pipeline.engine import History
from deftstream.pipeline.features import aggregate_values, feature_set_for
from deftstream.pipeline.state import split
from deftstream.streams.datasets import Recording
from deftstream.streams.records import columns
from deftstream.streams.windowing import Window
from tests.pipeline.state.saving import saved
from tests.support import STEPS, aggregate, config_of

FIELDS = {"features": ["fee"], "categories": ["channel"], "links": ["device", "ip"]}
AGGREGATES = [
    aggregate("payments", "src", "count", "", 30),
    aggregate("at_once", "dst", "count", "", 1),
    aggregate("uses", ["device", "channel"], "count", "", 100),
    aggregate("paid", ["src", "dst"], "sum", "amount", 45),
    aggregate("fees", "ip", "sum", "fee", 7),
    aggregate("usual", "device", "mean", "amount", 20),
    aggregate("most", "dst", "max", "amount", 60),
    aggregate("top_fee", "channel", "max", "fee", 5),
    aggregate("cards", "device", "distinct", "src", 25),
    aggregate("addresses", "src", "distinct", "ip", 12),
    aggregate("channels", "dst", "distinct", "channel", 3),
    aggregate("amounts", "ip", "distinct", "amount", 40),
]
ONE_OF_EACH = [
    aggregate("n", "src", "count", "", 10),
    *(aggregate(how, "src", how, "amount", 10) for how in ("sum", "mean", "max", "distinct")),
]


def random_edges(seed, count=700):
    """With ties, gaps that are longer than any aggregate, missing values and blank links."""
    rng = np.random.default_rng(seed)

    def some(values, missing=0.2):
        return [None if rng.random() < missing else each for each in rng.choice(values, count)]

    gaps = rng.choice([0, 1, 2, 9, 28, 250], count, p=[0.5, 0.3, 0.14, 0.04, 0.015, 0.005])
    return columns.build(
        "edges",
        id=rng.permutation(count),
        src=some(list("abcdef"), 0),
        dst=some(list("abx"), 0),
        time=gaps.cumsum() - 100,
        amount=some(np.append(rng.normal(20, 50, 30).round(2), [0.0, -0.0])),
        numbers=[[each] for each in some([-1.5, 0.25, 3, 8], 0.5)],
        categories=[[each] for each in some(["web", "shop"])],
        links=list(zip(some(list("123")), some(list("1234")), strict=True)),
    )


def by_duckdb(edges, name, by, how, of, over):
    """A frame of time takes in all of an edge's ties. So they are set apart, in the order of id."""
    keys = [by] if isinstance(by, str) else by
    function = {"count": "count(*)", "distinct": f"count(DISTINCT {of})"}.get(how, f"{how}({of})")
    # The frame is cut to whole steps, since an edge that is `over` old is out whatever its id.
    query = f"""
        WITH fields AS (
            SELECT *, links[1] AS device, links[2] AS ip, categories[1] AS channel,
                numbers[1]::DOUBLE AS fee, row_number() OVER (PARTITION BY time ORDER BY id) AS tie
            FROM edges)
        SELECT CASE WHEN {" AND ".join(f"{key} IS NOT NULL" for key in keys)} THEN {function} OVER (
            PARTITION BY {", ".join(keys)} ORDER BY time * 1000 + tie
            RANGE BETWEEN {(over - 1) * 1000} + tie PRECEDING AND CURRENT ROW) END::DOUBLE AS {name}
        FROM fields ORDER BY time, id"""
    database = duckdb.connect()
    database.register("edges", edges)
    return np.array([value for (value,) in database.sql(query).fetchall()], float)


class Stream:
    def __init__(self, aggregates, length):
        self.config = config_of(
            STEPS, edges=FIELDS, window={"length": length}, aggregates=aggregates
        )
        self.history = self.empty_history()

    def empty_history(self):
        return History(self.config.history_config, "edge", feature_set_for(self.config).state_names)

    def windows(self, edges):
        return list(Recording("a test", edges).windows(self.config.spec))

    def values(self, context):
        return pa.table(aggregate_values(context, self.config.aggregate_definitions))

    def add(self, *windows):
        return pa.concat_tables(self.values(self.history.advance(each).context) for each in windows)


@pytest.fixture(scope="module", params=[0, 1])
def case(request):
    edges = random_edges(request.param)
    return edges, {each["name"]: by_duckdb(edges, **each) for each in AGGREGATES}


def assert_as_expected(found, expected):
    for name, values in expected.items():
        np.testing.assert_allclose(found[name], values[: len(found)], 1e-12, 1e-10, err_msg=name)


@pytest.mark.parametrize("length", [1, 7, 64, 100_000])
def test_values_are_duckdbs_in_windows_of_any_length(case, length):
    edges, expected = case
    stream = Stream(AGGREGATES, length)
    found = stream.add(*stream.windows(edges))
    assert len(found) == len(edges)
    assert_as_expected(found, expected)


def test_one_edge_at_a_time_and_empty_windows_change_no_bit():
    edges, whole, singly = random_edges(2, 200), Stream(AGGREGATES, 1_000), Stream(AGGREGATES, 16)
    pieces = [
        replace(window, edges=window.edges[n : n + 1])
        for window in singly.windows(edges)
        for n in range(len(window.edges) + 1)  # the last is empty
    ]
    found, expected = singly.add(*pieces), whole.add(*whole.windows(edges))
    for name in expected.column_names:
        np.testing.assert_array_equal(found[name], expected[name], name)


def test_values_survive_previews_and_snapshots_at_any_window(case):
    edges, expected = case
    stream, found = Stream(AGGREGATES, 16), []
    windows = stream.windows(edges)
    for n in range(0, len(windows), 4):
        stream.history.peek(windows[n])
        restore = saved(stream.history)
        found.append(stream.add(*windows[n : n + 4]))
        if n % 8:  # as after a kill
            stream.history = restore(stream.empty_history())
            found[-1] = stream.add(*windows[n : n + 4])
    assert_as_expected(pa.concat_tables(found), expected)


def test_window_that_is_scored_in_parts_has_the_same_values(case):
    edges, expected = case
    stream = Stream(AGGREGATES, 100_000)
    contexts = [stream.history.advance(each).context for each in stream.windows(edges)]
    parts = [stream.values(part.context) for each in contexts for part in split(each, 50)]
    assert_as_expected(pa.concat_tables(parts), expected)


def window_of(index, times, amounts):
    rows = {"id": [f"{index}-{n:07}" for n in range(len(times))], "time": times, "amount": amounts}
    same = {"src": "a", "dst": "b", "numbers": [None], "categories": [None], "links": [None, None]}
    edges = columns.build("edges", **rows, **{k: [v] * len(times) for k, v in same.items()})
    return replace(Window.empty(index), edges=edges)


def test_huge_amount_leaves_no_trace_in_a_sum():
    window = window_of(0, [0, 5, 6, 10], [1e30, 0.5, 1e-9, 0.25])
    assert Stream(ONE_OF_EACH, 20).add(window)["sum"][-1].as_py() == 0.750000001


def test_store_holds_no_more_as_the_stream_goes_on():
    stream, sizes = Stream(ONE_OF_EACH, 5), []
    stores = [store for name, store in stream.history.stores.items() if "aggregate" in name]
    for n in range(30):
        stream.add(window_of(n, np.arange(5 * n, 5 * n + 5), -np.arange(5.0 * n, 5 * n + 5)))
        sizes.append([sum(map(len, store.rows())) for store in stores])
    # The group, and the edges of four blocks. Money has a row for each edge too, as has a value.
    assert np.max(sizes, axis=0).tolist() == [41, 81, 81, 81, 81]


@pytest.mark.parametrize("time", [0, 10_000, 20_000])
def test_edge_of_a_large_group_writes_a_few_rows_however_late_it_is(time):
    size = 20_000
    stream = Stream([each | {"over": size} for each in ONE_OF_EACH], 1)
    stream.add(window_of(size - 1, np.arange(size), -np.arange(size, dtype=float)))
    context = stream.history.advance(window_of(size, [time], [-size])).context
    [found] = stream.values(context).to_pylist()
    expected = (size, size, -1) if time == size else (time + 2, time + 2, 0)
    assert (found["n"], found["distinct"], found["max"]) == expected
    written = [
        sum(map(len, view.writes)) for name, view in context.views.items() if "aggregate" in name
    ]
    assert max(written) < 20
