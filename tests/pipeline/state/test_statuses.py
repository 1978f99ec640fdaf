"""What statuses and updates do to history, for windows and for payments as they arrive."""

import random
from collections import defaultdict
from dataclasses import replace
from itertools import permutations

import numpy as np
import pytest

from deftstream.pipeline.engine import Engine, History, LiveHistory
from deftstream.pipeline.features import feature_set_for
from deftstream.pipeline.state import Transaction
from deftstream.pipeline.state.aggregates import component_for
from deftstream.pipeline.state.memory import GraphMemory
from deftstream.streams.errors import ConfigError
from deftstream.streams.ingest.serde import DecodedEdge
from deftstream.streams.records import DAY
from tests.support import aggregate, config_of, policy_of, recording_of, table

HOUR = DAY // 24
AGGREGATES = [
    aggregate("attempts", "src", "count", "", "2d"),
    aggregate("total", "src", "sum", "amount", "2d"),
    aggregate("usual", "src", "mean", "amount", "2d"),
    aggregate("largest", "src", "max", "amount", "2d"),
    aggregate("declines", "src", "count", "", "2d") | {"where": "status = 'declined'"},
    aggregate("to_b", "src", "sum", "amount", "2d") | {"where": "dst = 'b'"},
    aggregate("refused_by", "src", "distinct", "dst", "2d") | {"where": "status = 'declined'"},
]
CONFIG = config_of(window={"length": "1d"}, aggregates=AGGREGATES)
DEFINITIONS = CONFIG.aggregate_definitions
COMPONENTS = [GraphMemory.name, *(component_for(each).name for each in DEFINITIONS.values())]


def recording(records):
    """Each record is (id, src, dst, time, amount, status)."""
    edges = table("edges", ["id", "src", "dst", "time", "amount", "status"], records)
    return replace(recording_of([records[0][:5]]), edges=edges.sort_by("time"))


def in_windows(records):
    """Each payment's aggregates and measures, by its id."""
    history, found = History(CONFIG.history_config, "edge", COMPONENTS), {}
    for window in recording(records).windows(CONFIG.spec):
        context = history.advance(window).context
        measures = context.view(GraphMemory).at_arrival()
        for n, id in enumerate(context.window.edges["id"].to_pylist()):
            values = {k: context.view(component_for(v)).values[n] for k, v in DEFINITIONS.items()}
            found[id] = values, measures.payments[n], measures.ends[n]["sums"]
    return found


def on_arrival(records):
    """The same, with the records taken in the order given."""
    live = LiveHistory(History(CONFIG.history_config, "edge", COMPONENTS), CONFIG.history_config)
    edges, found = [DecodedEdge(*each[:5], (), (), (), each[5]) for each in records], {}
    for part in live.arrive(edges):
        for n, edge in enumerate(part.edges):
            values = {name: part.aggregates[each][n] for name, each in DEFINITIONS.items()}
            measures = part.measures.payments[n].copy(), part.measures.ends[n]["sums"].copy()
            found.setdefault(edge.id, (values, *measures))
    return found


@pytest.fixture(params=[in_windows, on_arrival])
def run(request):
    return request.param


def of_a(*payments):
    """Payments of a to b, an hour apart. Each is (id, amount, status)."""
    return [(id, "a", "b", n * HOUR, *rest) for n, (id, *rest) in enumerate(payments)]


def test_three_attempts_move_money_once(run):
    found = run(of_a(("1", 900.0, "declined"), ("2", 900.0, "reversed"), ("3", 900.0, "completed")))
    assert [found[id][0]["total"] for id in "123"] == [900, 900, 900]  # each as its own attempt
    values, measures, _ = found["3"]
    assert values == dict.fromkeys(DEFINITIONS, 900) | {
        "attempts": 3,
        "declines": 1,
        "refused_by": 1,
    }
    assert (measures["pair_count"], measures["pair_amount"]) == (2, 0)


@pytest.mark.parametrize("status", ["refund", "pending"])
def test_a_refund_raises_no_limit_and_is_no_payment_in_the_graph(run, status):
    values, measures, sums = run(of_a(("1", -6_000.0, status), ("2", 19_000.0, None)))["2"]
    assert (values["total"], measures["pair_count"], sums.any()) == (19_000, 0, False)


@pytest.mark.parametrize("days_later", [0, 1])
@pytest.mark.parametrize(("captured", "moved"), [(63.2, 63.2), (None, 100)])
def test_a_capture_replaces_its_authorisation(run, days_later, captured, moved):
    later = days_later * DAY
    records = [
        ("1", "a", "b", HOUR, 100.0, "pending"),
        ("1", "a", "b", later + 2 * HOUR, captured, "completed"),
        ("2", "a", "b", later + 3 * HOUR, 1.0, None),
    ]
    values, measures, _ = run(records)["2"]
    assert (values["attempts"], values["largest"]) == (2, moved)
    assert (values["total"], measures["pair_amount"]) == pytest.approx((moved + 1, moved))


@pytest.mark.parametrize(("update", "hop"), [("completed", 2), ("declined", 1), ("reversed", 1)])
def test_a_flow_chain_follows_only_money_that_has_moved(run, update, hop):
    records = [*of_a(("in", 1_000.0, "pending"), ("in", 1_000.0, update))]
    found = run([*records, ("on", "b", "c", DAY + HOUR, 990.0, None)])
    assert found["on"][1]["hop"] == hop


def test_updates_in_any_order_and_retried_leave_the_same_state():
    lives = [(100.0, "pending"), (63.2, "completed"), (63.2, "reversed"), (100.0, "declined")]
    for chosen, total in (([0, 1], 64.2), ([0, 1, 2], 1), ([0, 3], 1), ([0, 3, 1], 64.2)):
        states = []
        for order in permutations([*chosen, chosen[0]]):
            records = [("1", "a", "b", HOUR, *lives[n]) for n in order]
            values, measures, _ = on_arrival([*records, ("2", "a", "b", 2 * HOUR, 1.0, None)])["2"]
            states.append([values[name] for name in DEFINITIONS if name != "refused_by"])
            states[-1].append(measures["pair_amount"])
            assert values["total"] == pytest.approx(total)
        np.testing.assert_allclose(states, [states[0]] * len(states), atol=1e-4)


@pytest.mark.parametrize(
    ("feature_set", "status"),
    [("v3", "reversed"), ("v3-arrival", "reversed"), ("v3-arrival", "declined")],
)
def test_no_feature_of_a_payment_gives_its_fate_away(feature_set, status):
    features = feature_set_for(CONFIG, CONFIG.feature_set.replace("v3", feature_set, 1))

    def row(status):
        [window] = recording(of_a(("1", 900.0, status))).windows(CONFIG.spec)
        history = History(CONFIG.history_config, "edge", features.state_names)
        return features.compute(history.advance(window).context).rows("edge")

    np.testing.assert_array_equal(row(status), row(None))


def test_a_brief_update_leaves_room_for_one_with_the_amount_in_either_order():
    blocked = [("1", 100.0, "pending"), ("1", 100.0, "declined")]
    for later in permutations([("1", None, "completed"), ("1", 63.2, "completed")]):
        assert on_arrival(of_a(*blocked, *later, ("2", 0.0, None)))["2"][0][
            "total"
        ] == pytest.approx(63.2)


def by_hand(records):
    """Each payment's aggregates, given records whose statuses only ever rise."""
    payments, refused, found = {}, defaultdict(list), {}
    for id, src, dst, time, amount, status in records:
        is_new = id not in payments
        payments[id] = (src, dst, time if is_new else payments[id][2], amount, status)
        seen = payments | {id: (*payments[id][:4], None)}
        own = [p for p in seen.values() if p[0] == src and time - 2 * DAY < p[2]]
        paid = [p for p in own if p[4] in (None, "pending", "completed")]
        amounts = [p[3] for p in paid]
        if is_new:
            found[id] = {
                "attempts": len(own),
                "total": sum(amounts),
                "usual": np.mean(amounts) if amounts else np.nan,
                "largest": max(amounts, default=np.nan),
                "declines": sum(p[4] == "declined" for p in own),
                "to_b": sum(p[3] for p in paid if p[1] == "b"),
                "refused_by": len({to for at, to in refused[src] if time - 2 * DAY < at}),
            }
        refused[src] += [(time, dst)] * (status == "declined")
    return found


@pytest.mark.parametrize("seed", range(4))
def test_random_lives_match_a_count_by_hand_and_windows_equal_arrivals(seed):
    chance, records = random.Random(seed), []
    lives = [[None], ["declined"], [None, "reversed"], ["pending", "declined"]]
    lives += [["pending", "completed"], ["pending", "completed", "reversed"]]
    for n in range(300):
        # Payments share whole hours, as where times are coarse. Updates fall between.
        ends, time = (chance.choice("ab"), chance.choice("abcd")), chance.randrange(100) * HOUR
        for step, status in enumerate(chance.choice(lives)):
            later = step and (step * chance.choice([1, 30]) + 30 * (step - 1)) * HOUR + n + 1
            records.append((f"{n:03}", *ends, time + later, float(chance.randrange(1, 50)), status))
    records.sort(key=lambda each: (each[3], each[0]))
    expected, windowed, live = by_hand(records), in_windows(records), on_arrival(records)
    for id, values in expected.items():
        assert windowed[id][0] == pytest.approx(values, nan_ok=True), id
        assert live[id][0] == pytest.approx(values, nan_ok=True), id
        assert windowed[id][1].tobytes() == live[id][1].tobytes()
        assert windowed[id][2].tobytes() == live[id][2].tobytes()


def test_a_window_keeps_one_payment_with_its_update_and_refuses_what_is_none():
    records = [
        ("1", "a", "b", HOUR, 100.0, "pending"),
        ("1", "a", "b", 2 * HOUR, 63.2, "completed"),
        ("1", "a", "b", 2 * HOUR, 63.2, "completed"),
        ("1", "a", "b", 3 * HOUR, 70.0, "completed"),
        ("1", "a", "other", 4 * HOUR, 63.2, "pending"),
    ]
    engine = Engine(CONFIG, policy=policy_of(CONFIG, "status = 'PENDING' AND amount = 100"))
    [result] = map(engine.step, recording(records).windows(CONFIG.spec))
    assert result.alerts.select(["amount", "status"]).to_pylist() == [
        {"amount": 63.2, "status": "completed"}
    ]
    assert (len(result.updates), result.summary.duplicates) == (1, 1)
    assert result.conflicts["time"].to_pylist() == [3 * HOUR, 4 * HOUR]


@pytest.mark.parametrize(
    ("where", "cause"),
    [
        ("score > 0.5", "score"),
        ("total > 1", "total"),
        ("status =", "SQL"),
        ("a" * 200, "too long"),
    ],
)
def test_a_bad_where_is_refused(where, cause):
    with pytest.raises(ConfigError, match=cause):
        config = config_of(aggregates=[AGGREGATES[1] | {"where": where}])
        component_for(config.aggregate_definitions["total"])(config.history_config)


def test_taking_a_declined_payment_away_takes_no_money():
    records = [
        (str(n), "a", "b", n * HOUR, 50.0, each) for n, each in enumerate([None, "declined"])
    ]
    first, last = recording([*records, ("2", "a", "b", DAY, 1.0, None)]).windows(CONFIG.spec)
    history = History(CONFIG.history_config, "edge", COMPONENTS)
    history.advance(first)
    declined = Transaction(*records[1][:5], first.index, status="declined")
    context = history.advance(last).context.without([declined])
    totals = [context.view(component_for(DEFINITIONS[n])).values[0] for n in ("attempts", "total")]
    assert totals == [2, 51]
    assert context.view(GraphMemory).before.pairs["amount"].sum() == 50
