"""One edge at a time, in place, gives what a replay of windows gives to training."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest

from deftstream.pipeline.features.catalog import arrival_set_for
from deftstream.pipeline.features.glossary import Glossary
from deftstream.pipeline.features.own import OwnFields
from deftstream.pipeline.scoring import live_history
from deftstream.pipeline.scoring.history import History
from deftstream.pipeline.scoring.live_history import LiveHistory
from deftstream.pipeline.scoring.replayer import replay
from deftstream.streams.records import columns
from deftstream.streams.records.times import DAY
from deftstream.streams.serde.decoding import DecodedEdge
from tests.pipeline.features.v2.streams import HOUR, payments, random_payments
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

    def arrive(self, edges, at_once=1):
        """The model's input for each edge."""
        feature_set, rows = arrival_set_for(self.config), []
        for first in range(0, len(edges), at_once):
            for found in self.history.arrive(edges[first : first + at_once]):
                batch, self.conflict = found.batch, found.conflict
                own = OwnFields(
                    batch.time, batch.amount, batch.numbers, batch.buckets, batch.src == batch.dst
                )
                base, aggregates = getattr(feature_set, "base", feature_set), found.aggregates
                rows.append(base.rows(own, found.measures, list(aggregates.values())))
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


def test_catching_up_and_single_edges_can_take_turns():
    recording = stream(3)
    live, expected = Live(CONFIG, recording.labels), replayed(recording, CONFIG)
    for first in range(0, 400, 100):
        live.history.catch_up(recording.edges[first : first + 70])
        found = live.arrive(DecodedEdge.rows_of(recording.edges[first + 70 : first + 100]), 4)
        np.testing.assert_array_equal(found, expected[first + 70 : first + 100])


def test_an_edge_counts_once_and_its_repeat_finds_what_it_first_found():
    recording = stream(4, count=150)
    edges, expected = DecodedEdge.rows_of(recording.edges), replayed(recording, CONFIG)
    live = Live(CONFIG, recording.labels)
    for first in range(0, 150, 30):
        part = range(first, first + 30)
        twice = [*part, *reversed(part), first // 2]
        np.testing.assert_array_equal(live.arrive([edges[n] for n in twice], 9), expected[twice])
        assert not live.conflict.any()
        live.history.catch_up(recording.edges[first : first + 30])
        live.arrive([edges[first]._replace(amount=1234.0)])
        assert live.conflict.all()


def test_an_old_repeat_is_not_counted_again(monkeypatch):
    monkeypatch.setattr(live_history, "RECENT_EDGES", 2)
    live = Live(config_of(aggregates=[aggregate("paid", "src", "count", "", "1d")]))
    edges = DecodedEdge.rows_of(payments(*[("a", "b", n, 1.0) for n in range(5)]).edges)
    assert live.arrive([*edges[:4], edges[0], edges[4]])[:, -1].tolist() == [1, 2, 3, 4, 4, 5]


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


def test_a_few_misdated_edges_evict_nothing():
    live = Live(config_of(STEPS, aggregates=[aggregate("paid", "src", "count", "", 9)]))
    steps = [*(("a", n) for n in range(8)), *[("typo", 10**6)] * 7, ("a", 8)]
    edges = [
        DecodedEdge(str(n), src, "b", step, 1.0, (), (), ()) for n, (src, step) in enumerate(steps)
    ]
    assert live.arrive(edges)[-1, -1] == 9


def test_every_column_is_declared_once_and_can_be_put_into_words():
    recording, features = stream(5, count=60), Glossary(arrival_set_for(CONFIG)).features
    rows = replayed(recording, CONFIG)
    assert sorted(n for each in features for n in each.columns.values()) == list(
        range(rows.shape[1])
    )
    for row in [*rows.tolist(), [np.nan] * rows.shape[1]]:
        assert not [text for each in features if "nan" in (text := each.format(row)).split()]
