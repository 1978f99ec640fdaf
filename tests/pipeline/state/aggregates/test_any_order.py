"""Aggregates against a brute-force count, in whatever order edges come."""

import math
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest

from deftstream.pipeline.archive import Store, open_runs
from deftstream.pipeline.engine import History, LiveHistory
from deftstream.pipeline.migration import convert_snapshot
from deftstream.pipeline.state import combine, hash_ids
from deftstream.pipeline.state.aggregates import component_for
from deftstream.pipeline.state.keys import number_words
from deftstream.streams.ingest.serde import DecodedEdge
from deftstream.streams.records import DAY, SECOND, columns
from deftstream.streams.windowing import FOREVER, NEVER, Window, in_window_order
from tests.pipeline.state.saving import saved
from tests.support import aggregate, config_of

MINUTE, HOUR, NOW = 60 * SECOND, 3_600 * SECOND, 20_000 * DAY + 1_800 * SECOND
FUNCTIONS = {
    "count": lambda amounts, frame: len(frame),
    "sum": lambda amounts, frame: math.fsum(amounts) if amounts else math.nan,
    "mean": lambda amounts, frame: math.fsum(amounts) / len(amounts) if amounts else math.nan,
    "max": lambda amounts, frame: max(amounts, default=math.nan),
    "distinct": lambda amounts, frame: len(set(amounts)),
}
CONFIG = config_of(
    window={"length": "1h"},
    aggregates=[
        aggregate(f"{how}_{over}", "src", how, "" if how == "count" else "amount", over)
        for over in ("10m", "1d")
        for how in FUNCTIONS
    ],
)
DEFINITIONS = list(CONFIG.aggregate_definitions.values())
NAMES = [component_for(each).name for each in DEFINITIONS]


def brute_force(edges):
    """[edges, aggregates], each edge over those that came before it."""
    values = []
    for n, edge in enumerate(edges):
        own = [each for each in edges[: n + 1] if each.src == edge.src]
        for definition in DEFINITIONS:
            frame = [each for each in own if 0 <= edge.time - each.time < definition.over]
            amounts = [each.amount for each in frame if each.amount is not None]
            values.append(FUNCTIONS[definition.how](amounts, frame))
    return np.reshape(values, (len(edges), -1))


def edges_of(rows):
    return [
        DecodedEdge(f"{n:04}", src, "shop", int(time), amount, (), (), ())
        for n, (src, time, amount) in enumerate(rows)
    ]


def random_edges(seed, count=300):
    """Bursts within a week, with ties and with gaps of just `over`, in one of four orders."""
    rng = np.random.default_rng(seed)
    bursts = NOW - rng.integers(6 * 24, size=8) * HOUR
    times = rng.choice(bursts, count) - rng.integers(30, size=count) * MINUTE
    times += rng.choice([0, 0, 1, -1, 31 * SECOND], count)
    jitter = rng.normal(0, 10 * MINUTE, count)
    times = times[np.argsort([rng.random(count), -times, times + jitter, times % HOUR][seed % 4])]
    amounts = rng.choice([None, 0.0, 0.1, -0.1, 19.99, 250.0, 1e12, *rng.random(9)], count)
    return edges_of(zip(rng.choice(["a", "a", "a", "b", "c"], count), times, amounts, strict=True))


def new_history(own_times_from=NEVER):
    settings = replace(CONFIG.history_config, own_times_from=own_times_from)
    return History(settings, "edge", ["memory", *NAMES])


def in_server(edges, at_once=1, history=None):
    live = LiveHistory(history or new_history(), CONFIG.history_config)
    parts = [edges[first : first + at_once] for first in range(0, len(edges), at_once)]
    found = [each.aggregates for part in parts for each in live.arrive(part)]
    return np.concatenate([np.stack([each[key] for key in DEFINITIONS], 1) for each in found])


def in_window(history, index, edges):
    """The edges in a window's order, and their values."""
    fields = {k: [getattr(e, k) for e in edges] for k in ("id", "src", "dst", "time", "amount")}
    rows = in_window_order("edges", columns.build("edges", **fields))
    views = history.advance(replace(Window.empty(index), edges=rows)).context.views
    return DecodedEdge.rows_of(rows), np.stack([views[name].values for name in NAMES], 1)


def restarted(history):
    return saved(history)(new_history())


@pytest.mark.parametrize("seed", range(8))
def test_a_server_counts_what_came_before_within_each_frame(seed):
    edges = random_edges(seed)
    np.testing.assert_allclose(in_server(edges, 1 + 9 * seed), brute_force(edges), 1e-15)


@pytest.mark.parametrize("seed", range(8, 12))
def test_so_does_a_worker_with_late_edges_and_restarts(seed):
    edges, history, index, taken, found = random_edges(seed), new_history(), NEVER, [], []
    for first in range(0, len(edges), 30):
        part = edges[first : first + 30]
        index = max(index + 1, CONFIG.spec.index(max(each.time for each in part)))
        ordered, values = in_window(history, index, part)
        taken, found = taken + ordered, [*found, values]
        history = restarted(history) if first % 90 else history
    np.testing.assert_allclose(np.concatenate(found), brute_force(taken), 1e-15)


@pytest.mark.parametrize(
    ("times", "counts"),
    [
        ([-DAY + n * SECOND for n in range(8)], [1, 2, 3, 4, 5, 6, 7, 8]),
        ([0, *(-400 * DAY + n for n in range(3)), 1], [1, 1, 2, 3, 2]),
        ([-n * HOUR for n in range(8)], [1] * 8),
        ([0, 1, 2, 3, 4, 11 * MINUTE, 5, 6], [1, 2, 3, 4, 5, 1, 6, 7]),
    ],
)
def test_one_cards_misdated_payments(times, counts):
    others = [(f"other{n}", NOW + 58 * MINUTE, 1.0) for n in range(8)]
    edges = edges_of([*others, *(("card", NOW + time, 1.0) for time in times)])
    assert in_server(edges)[8:, 0].tolist() == counts
    history, index = new_history(), CONFIG.spec.index(NOW + HOUR)
    found = [in_window(history, index + n, [edge])[1][0, 0] for n, edge in enumerate(edges)]
    assert found[8:] == counts


def test_an_edge_that_is_a_week_late_finds_its_whole_frame():
    for minute in range(0, 1_440, 205):
        time, history = NOW + minute * MINUTE, new_history()
        edges = edges_of([("a", time - DAY + 1, 1.0), ("a", time - 1, 2.0), ("a", time, 4.0)])
        indexes = [CONFIG.spec.index(each) for each in (time - DAY, time, time + 7 * DAY)]
        found = [in_window(history, n, [edge])[1] for n, edge in zip(indexes, edges, strict=True)]
        np.testing.assert_array_equal(np.concatenate(found), brute_force(edges))


def sums_in(history, index, *payments):
    """The sums over ten minutes of (minutes from the start of window 0, amount)s."""
    rows = [("a", minute * MINUTE, amount) for minute, amount in payments]
    edges = [each._replace(id=f"{index}.{each.id}") for each in edges_of(rows)]
    return in_window(history, index, edges)[1][:, 1].tolist()


def test_a_groups_row_tells_nothing_of_its_key():
    def words(history):
        sums_in(history, 0, (51, 1))
        return history.stores[NAMES[1]].get(combine(hash_ids(pa.array(["a"]))))["words"][0, 0]

    assert words(new_history()) != words(new_history())


def test_windows_from_before_own_times_replay_as_they_were_scored():
    history = new_history(own_times_from=FOREVER)
    sums_in(history, 0, (51, 1), (53, 2))
    # The first counts at its group's latest, 53, and the second at its own time.
    assert sums_in(history, 1, (52, 4), (54, 8), (62, 0), (63, 0)) == [7, 15, 14, 8]
    # A group that had been silent for `over` when the window began starts afresh.
    assert sums_in(history, 2, (60, 16), (61, 32)) == [16, 48]


def queues_of(minutes, amounts):
    """A snapshot of the sum over ten minutes in the older form, with one group's queue."""
    queue, places = np.full(len(minutes), 7, np.uint64), np.arange(3, 3 + len(minutes))
    group = {"key": combine(hash_ids(pa.array(["a"]))), "seen": [0], "queue": queue[:1]}
    group |= {"head": [3], "tail": [3 + len(minutes)], "latest": [minutes[-1] * MINUTE]}
    entries = {"key": combine(queue, places), "seen": [0] * len(minutes)}
    entries |= {"time": np.array(minutes) * MINUTE, "value": number_words(np.array(amounts))}
    whole = pa.concat_tables(map(pa.table, (group, entries)), promote_options="default")
    return [whole[:1], whole[1:]]


def test_an_older_snapshot_goes_on_just_as_a_replay_from_the_start_does(tmp_path):
    replayed, restored = new_history(own_times_from=1), new_history(own_times_from=1)
    sums_in(replayed, 0, (40, 64), (51, 1), (53, 2))
    (store := Store(str(tmp_path))).write_parts(
        "old.parquet", iter(queues_of([51, 53], [1.0, 2.0]))
    )
    [files] = convert_snapshot(
        store, restored.components[NAMES[1]].config, {NAMES[1]: "old.parquet"}, "draft"
    ).values()
    restored.stores[NAMES[1]].restore(list(open_runs(store, files, restored.folder).values()))
    for history in (replayed, restored):
        # The snapshot has lost what a frame before 53 would need, so no edge counts earlier.
        assert sums_in(history, 1, (45, 4), (62, 8)) == [7, 14]
        assert sums_in(history, 2, (55, 16)) == [23]
