"""One edge at a time, in place, gives what a replay of windows gives to training."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest

from deftstream.pipeline.engine import History, LiveHistory, live_history, replay
from deftstream.pipeline.engine.live_history import LabelQueue
from deftstream.pipeline.features import Glossary, LiveInputs, arrival_set_for
from deftstream.streams.ingest.serde import DecodedEdge
from deftstream.streams.records import DAY, columns
from tests.pipeline.features.v2.streams import HOUR, payments, random_payments
from tests.pipeline.state.saving import saved
from tests.support import STEPS, aggregate, config_of

AGGREGATES = [
    aggregate("paid", "src", "count", "", "3h"),
    aggregate("spent", ["src", "dst"], "sum", "amount", "1d"),
    aggregate("usual", "kind", "mean", "fee", "5h"),
    aggregate("largest", "dst", "max", "amount", "12h"),
    aggregate("cards", "device", "distinct", "src", "4h"),
    aggregate("kinds", "src", "distinct", "kind", "2d"),
]
EDGES = {"features": ["fee"], "categories": ["kind"], "links": ["device"]}
CONFIG = config_of(edges=EDGES, aggregates=AGGREGATES)


def stream(seed, **sizes):
    recording, rng = random_payments(seed, **sizes), np.random.default_rng(seed)
    count = len(recording.edges)
    own = {name: recording.edges[name] for name in ("id", "src", "dst", "time", "links")}
    edges = columns.build(
        "edges",
        **own,
        amount=pa.array(recording.edges["amount"].to_numpy(), mask=rng.random(count) < 0.1),
        numbers=[[rng.choice([None, 0.1, -0.0, 3e9])] for _ in range(count)],
        categories=[[rng.choice([None, "web", "pos"])] for _ in range(count)],
    )
    return replace(recording, edges=edges)


def new_history(config):
    return History(config.history_config, "edge", arrival_set_for(config).state_names)


def replayed(recording, config):
    contexts = replay(new_history(config), recording.windows(config.spec))
    return np.concatenate([arrival_set_for(config).compute(each).rows("edge") for each in contexts])


class Live:
    def __init__(self, config, labels=None):
        self.config, self.history = config, LiveHistory(new_history(config), config.history_config)
        if labels:
            self.history.add_labels(labels)

    def catch_up(self, edges, most=live_history.AT_ONCE):
        while edges:
            edges = self.history.catch_up(edges, most)

    def arrive(self, edges, at_once=1):
        """The model's input for each edge."""
        feature_set, rows = arrival_set_for(self.config), []
        for first in range(0, len(edges), at_once):
            for found in self.history.arrive(edges[first : first + at_once]):
                self.conflict, aggregates = found.conflict, list(found.aggregates.values())
                inputs = LiveInputs(found.batch, found.measures, found.profiles, None, aggregates)
                rows.append(getattr(feature_set, "base", feature_set).rows(inputs))
        return np.concatenate(rows)


@pytest.mark.parametrize(("seed", "at_once"), [(0, 1), (1, 7)])
@pytest.mark.parametrize("forgets", [False, True])
def test_edges_in_order_find_what_training_gives_them(seed, at_once, forgets):
    recording, config = stream(seed, count=300, accounts=40), CONFIG
    if forgets:
        short = {
            "window": {"length": "5h"},
            "history": {"label_horizon": "10h", "evict_after": "15h"},
        }
        config = config_of(short, edges=EDGES, aggregates=AGGREGATES)
    found = Live(config, recording.labels).arrive(DecodedEdge.rows_of(recording.edges), at_once)
    np.testing.assert_array_equal(found, replayed(recording, config))


def test_on_steps_too_and_with_full_lists():
    recording = random_payments(2, count=900, accounts=30)
    edges = recording.edges.set_column(
        3, "time", [recording.edges["time"].to_numpy() // (9 * HOUR)]
    )
    recording, config = (
        replace(recording, edges=edges, labels=recording.labels[:0]),
        config_of(STEPS),
    )
    found = Live(config).arrive(
        [each._replace(links=()) for each in DecodedEdge.rows_of(edges)], 50
    )
    np.testing.assert_array_equal(found, replayed(recording, config))


@pytest.mark.parametrize("most", [3, 400])
def test_catching_up_and_single_edges_can_take_turns(most):
    recording = stream(3)
    live, expected = Live(CONFIG, recording.labels), replayed(recording, CONFIG)
    for first in range(0, 400, 100):
        live.catch_up(recording.edges[first : first + 70], most)
        found = live.arrive(DecodedEdge.rows_of(recording.edges[first : first + 100]), 4)
        np.testing.assert_array_equal(found, expected[first : first + 100])


def test_an_edge_counts_once_and_its_repeat_finds_what_it_first_found():
    recording = stream(4, count=150)
    edges, expected = DecodedEdge.rows_of(recording.edges), replayed(recording, CONFIG)
    live = Live(CONFIG, recording.labels)
    for first in range(0, 150, 30):
        part = range(first, first + 30)
        twice = [*part, *reversed(part), first // 2]
        np.testing.assert_array_equal(live.arrive([edges[n] for n in twice], 9), expected[twice])
        assert not live.conflict.any()
        live.catch_up(recording.edges[first : first + 30])
        live.arrive([edges[first]._replace(amount=1234.0)])
        assert live.conflict.all()


def test_an_old_repeat_is_not_counted_again(monkeypatch):
    monkeypatch.setattr(live_history, "RECENT_EDGES", 2)
    live = Live(config_of(aggregates=[aggregate("paid", "src", "count", "", "1d")]))
    edges = DecodedEdge.rows_of(payments(*[("a", "b", n, 1.0) for n in range(5)]).edges)
    assert live.arrive([*edges[:4], edges[0], edges[4]])[:, -1].tolist() == [1, 2, 3, 4, 1, 5]


def test_a_label_counts_only_for_edges_dated_after_it_even_if_it_came_before_its_own():
    def illicit_at(known_at, early):
        recording = payments(
            ("ann", "shop", DAY, 9.0),
            ("bob", "shop", DAY + 10 * HOUR, 9.0),
            labels=[(0, 1, known_at)],
        )
        live, edges = (
            Live(config := config_of(), recording.labels),
            DecodedEdge.rows_of(recording.edges),
        )
        if early:
            live.arrive([DecodedEdge("other", "x", "y", DAY + 9 * HOUR + 1, 1.0, (), (), ())])
        names = arrival_set_for(config).column_names["nodes"]
        return live.arrive(edges)[1, len(names) + names.index("in_illicit.365d")].round()

    for early in (False, True):
        assert [illicit_at(DAY + hour * HOUR, early) for hour in (9, 10, 15)] == [1, 0, 0]


def edges_of(*rows, prefix=""):
    return [DecodedEdge(f"{prefix}{n:05}", *row, 1.0, (), (), ()) for n, row in enumerate(rows)]


def table_of(edges):
    fields = ("id", "src", "dst", "time", "amount")
    return columns.build("edges", **{k: [getattr(each, k) for each in edges] for k in fields})


VELOCITY = config_of(aggregates=[aggregate("n_10m", "src", "count", "", "10m")])
NOW, MINUTE = 1_000 * DAY + HOUR // 2, HOUR // 60


@pytest.mark.parametrize("ahead", [58 * MINUTE, 900 * DAY])
@pytest.mark.parametrize("in_bulk", [False, True])
def test_misdated_edges_change_nothing_for_other_accounts(ahead, in_bulk):
    own = edges_of(*[("card", "shop", NOW + n) for n in range(6)])
    # They are enough for every table to fill, and so to reclaim what it takes for expired.
    misdated = edges_of(*[(f"a{n}", f"b{n}", NOW + ahead) for n in range(3_000)], prefix="x")
    live = Live(VELOCITY)
    found = [live.arrive(own[:3])]
    if in_bulk:
        live.catch_up(table_of(misdated))
    else:
        live.arrive(misdated, 500)
    found.append(live.arrive(own[3:]))
    np.testing.assert_array_equal(np.concatenate(found), Live(VELOCITY).arrive(own))
    live.arrive([own[0]._replace(amount=2.0)])
    assert live.conflict.all()


def test_a_backdated_edge_does_not_hasten_the_eviction_of_its_accounts():
    edges = edges_of(*[("card", "shop", time) for time in (NOW, NOW - 900 * DAY, NOW + 1)])
    live = Live(VELOCITY)
    live.arrive(edges[:2])
    [found] = live.history.arrive(edges[2:])
    assert found.measures.payments["pair_count"].tolist() == [2]


def test_room_is_reclaimed_once_most_edges_have_moved_on(monkeypatch):
    monkeypatch.setattr(live_history, "_EDGES_PER_TICK", 500)
    live, sizes = Live(VELOCITY), []
    for year in range(12):
        rows = [(f"a{year}.{n}", f"b{year}.{n}", year * 365 * DAY) for n in range(1_000)]
        live.arrive(edges_of(*rows, prefix=f"{year}."), 500)
        sizes.append(live.history.size)
        saved(live.history._history)
    assert max(sizes) < 4 * sizes[0]


def test_a_server_finds_the_same_on_disk_and_goes_on_while_that_is_full(
    tmp_path, monkeypatch, caplog
):
    monkeypatch.setattr(live_history, "_EDGES_PER_CHECK", 50)
    runtime = replace(VELOCITY.runtime, memory="1MB", disk=str(state := tmp_path / "a" / "state"))
    roomy, tight = Live(VELOCITY), Live(replace(VELOCITY, runtime=runtime))
    edges = edges_of(*[(f"a{n % 700}", f"a{n * n % 701}", NOW + n) for n in range(6_000)])
    state.parent.touch()  # a file where a folder belongs
    np.testing.assert_equal(tight.arrive(edges[:3_000], 50), roomy.arrive(edges[:3_000], 50))
    assert f"History cannot be written to {state}" in caplog.text
    state.parent.unlink()
    np.testing.assert_equal(tight.arrive(edges[3_000:], 50), roomy.arrive(edges[3_000:], 50))
    assert list(state.glob("*.run"))


def test_the_last_50_000_of_a_burst_are_decided_on_what_they_found():
    edges = edges_of(*[(f"card{n // 4}", "shop", NOW + n // 4) for n in range(51_000)])
    live = Live(VELOCITY)
    live.catch_up(table_of(edges), 20_000)
    [found] = live.history.arrive(edges[1_000:1_008])
    assert found.measures.payments["pair_count"].tolist() == [0, 1, 2, 3] * 2
    assert next(iter(found.aggregates.values())).tolist() == [1, 2, 3, 4] * 2


def test_no_call_applies_more_than_a_few_of_the_labels_that_fall_due_together(monkeypatch):
    edges = edges_of(*[("card", "shop", NOW + n) for n in (*range(2_000), HOUR, HOUR, HOUR)])
    live, rng = Live(VELOCITY), np.random.default_rng(0)
    live.catch_up(table_of(edges[:2_000]), 2_000)
    for ids in rng.permutation([each.id for each in edges[:2_000]]).reshape(10, 200):
        known_at = NOW + MINUTE + rng.integers(50, size=200)
        live.history.add_labels(
            columns.build("labels", kind=["edge"] * 200, id=ids, label=[1] * 200, known_at=known_at)
        )
    applied, take = [], LabelQueue.take
    monkeypatch.setattr(LabelQueue, "take", lambda *a: applied.append(rows := take(*a)) or rows)
    live.arrive(edges[-3:-2])
    assert list(map(len, applied)) == [live_history.AT_ONCE]
    assert len(live.history.catch_up(table_of(edges[-2:-1]))) == 1
    while live.history.has_due_labels:
        live.history.apply_some_labels()
    assert list(map(len, applied)) == [live_history.AT_ONCE] * 8
    [found] = live.history.arrive(edges[-1:])
    assert found.measures.payments["pair_illicit"].tolist() == [2_000]


def test_an_edge_after_a_long_silence_finds_the_labels_of_all_the_windows_between():
    edges = edges_of(*[("card", "shop", NOW + n) for n in (*range(55), 56 * DAY)])
    rows = {"id": [each.id for each in edges[:55]], "known_at": NOW + np.arange(1, 56) * DAY}
    live = Live(VELOCITY, columns.build("labels", kind=["edge"] * 55, label=[1] * 55, **rows))
    live.arrive(edges[:55], 55)
    [found] = live.history.arrive(edges[55:])
    assert found.measures.payments["pair_illicit"].tolist() == [55]


def test_a_confirmation_outlasts_the_accounts_record_and_a_withdrawal_still_ends_it():
    rows = {"id": ["mule"] * 2, "label": [1, None], "known_at": [NOW, NOW + 800 * DAY]}
    live = Live(VELOCITY, columns.build("labels", kind=["node"] * 2, **rows))
    edges = edges_of(*[("mule", "shop", NOW + days * DAY) for days in (1, 400, 1_200)])
    held = [found.confirmed[0, 0] for each in edges for found in live.history.arrive([each])]
    assert held == [True, True, False]


def test_of_two_labels_with_one_date_the_later_holds_however_they_are_taken():
    queue = LabelQueue(CONFIG.spec)
    for ids, label, known_at in ((["a", "x"], 1, [2, 3]), (["b", "x", "c"], 0, [1, 3, 4])):
        rows = {"id": ids, "label": [label] * len(ids), "known_at": known_at}
        queue.add(columns.build("labels", kind=["edge"] * len(ids), **rows))
    taken = pa.concat_tables(queue.take(4, most=1) for _ in range(5))
    assert taken.select(["id", "label"]).to_pydict() == {"id": list("baxx"), "label": [0, 1, 1, 0]}


def test_every_column_is_declared_once_and_can_be_put_into_words():
    recording, features = stream(5, count=60), Glossary(arrival_set_for(CONFIG)).features
    rows = replayed(recording, CONFIG)
    assert sorted(n for each in features for n in each.columns.values()) == list(
        range(rows.shape[1])
    )
    for row in [*rows.tolist(), [np.nan] * rows.shape[1]]:
        assert not [text for each in features if "nan" in (text := each.format(row)).split()]
