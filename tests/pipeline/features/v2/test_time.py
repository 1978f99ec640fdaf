"""What a payment is told as it arrives depends on nothing later, and on no window."""

from dataclasses import replace

import numpy as np
import pyarrow.compute as pc
import pytest

from deftstream.pipeline.features import feature_set_for
from deftstream.pipeline.state import Transaction
from deftstream.streams.records import DAY
from tests.pipeline.features.v2.streams import (
    DEVICES,
    HOUR,
    at_arrival,
    at_close,
    payments,
    random_payments,
)
from tests.support import config_of, last_context


def test_a_label_that_is_known_later_that_day_has_no_part():
    def labelled_at(hour):
        edges = ("ann", "shop", 0, 9.0), ("bob", "shop", DAY + 10 * HOUR, 9.0)
        return at_arrival(payments(*edges, labels=[(0, 1, DAY + hour * HOUR)]))

    unlabelled = at_arrival(
        payments(("ann", "shop", 0, 9.0), ("bob", "shop", DAY + 10 * HOUR, 9.0))
    )
    np.testing.assert_equal(labelled_at(15), unlabelled)
    np.testing.assert_equal(labelled_at(10), unlabelled)
    assert labelled_at(9)["dst.in_illicit.365d"][1] == pytest.approx(1, abs=0.01)
    assert labelled_at(9)["walks.illicit.2>"][1] == 0  # no walk ends in the pair's own payment


@pytest.mark.parametrize("seed", range(2))
def test_a_stream_that_is_cut_off_within_a_window_changes_nothing_earlier(seed):
    whole, end = random_payments(seed), 3 * DAY + 11 * HOUR
    cut = replace(
        whole,
        edges=whole.edges.filter(pc.field("time") < end),
        labels=whole.labels.filter(pc.field("known_at") < end),
    )
    expected = {name: each[: len(cut.edges)] for name, each in at_arrival(whole, **DEVICES).items()}
    np.testing.assert_equal(at_arrival(cut, **DEVICES), expected)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("window", ["1h", "7d"])
def test_the_length_of_a_window_makes_no_difference(seed, window):
    recording = random_payments(seed)
    daily = at_arrival(recording, "1d", **DEVICES)
    np.testing.assert_equal(at_arrival(recording, window, **DEVICES), daily)
    for name in (
        "walks.illicit.4",
        "walks.<<",
        "pair.illicit",
        "link.device.licit",
        "chain.returns",
    ):
        assert np.nansum(daily[name]) > 0, name


@pytest.mark.parametrize("columns_of", [at_arrival, at_close])
def test_every_walk_and_count_follows_a_label_that_is_corrected_then_withdrawn(columns_of):
    def last_edge(*values):
        edges = [("a", "m", 0, 9.0), ("m", "b", HOUR, 9.0), ("a", "m", 9 * DAY, 9.0)]
        edges.append(("a", "b", 9 * DAY + HOUR, 9.0))
        labels = [(1, 1, DAY), *((0, each, (2 + n) * DAY) for n, each in enumerate(values))]
        found = columns_of(payments(*edges, labels=labels, devices=["d"] * 4), **DEVICES)
        return np.array([each[-2:] for each in found.values()], np.float64)

    never, illicit, licit = last_edge(), last_edge(1), last_edge(0)
    for one, other in ((never, illicit), (never, licit), (illicit, licit)):
        assert not np.allclose(one, other, equal_nan=True)
    np.testing.assert_allclose(last_edge(1, 0), licit, rtol=1e-4, atol=1e-6)
    np.testing.assert_allclose(last_edge(1, 0, None), never, rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize("known_on_day", [1, 3])
def test_a_payment_that_is_taken_back_takes_its_label_along(known_on_day):
    kept, last = ("a", "b", 0, 9.0), ("a", "b", 3 * DAY + 9 * HOUR, 9.0)
    labels = [(0, 1, DAY), (1, 1, known_on_day * DAY + HOUR)]
    config = config_of()
    context = last_context(payments(kept, ("a", "b", HOUR, 5.0), last, labels=labels), config)
    without = context.without([Transaction("0001", "a", "b", HOUR, 5.0, window=0, label=1)])
    never = last_context(payments(kept, last, labels=labels[:1]), config)
    found, expected = map(feature_set_for(config).compute, (without, never))
    columns = feature_set_for(config).column_names["nodes"]
    counts = [n for n, name in enumerate(columns) if "licit." in name and "_age" not in name]
    np.testing.assert_allclose(found.x[:, counts], expected.x[:, counts], rtol=1e-4)
    assert feature_set_for(config).edge_columns(without)["pair.illicit"].tolist() == [1]
