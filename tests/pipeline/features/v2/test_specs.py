"""Set 2's values, as an analyst reads them."""

import re

import pytest

from deftstream.streams.records import DAY
from tests.pipeline.features.v2.streams import DEVICES, HOUR, MINUTE, at_arrival, payments, said


def test_a_flow_chain_across_windows():
    words = said(
        payments(
            ("a", "b", 0, 8_700.0),
            ("b", "c", DAY, 8_450.0),
            ("c", "d", 3 * DAY - 10 * MINUTE, 8_200.0),
            ("employer", "d", 3 * DAY, 2_000.0),
            ("d", "a", 3 * DAY + 30 * MINUTE, 7_954.0),
        )
    )
    assert words["edge.chain"] == (
        "Flow chain: passed on 97% of 8,200.00 received 40 minutes earlier; "
        "the 4th hop of 8,700.00 first sent 3 days earlier, back to an earlier payer"
    )
    assert words["edge.cycle"] == "Cycle: closes 1 cycle of 4 accounts in 30 days"


@pytest.mark.parametrize(
    ("time", "amount", "words"),
    [
        (HOUR, 10.0, "none; the payer's nearest receipt is 500.00 received 1 hour earlier"),
        (
            15 * DAY,
            490.0,
            "starts with this payment of 490.00; the payer received nothing in 14 days",
        ),
    ],
)
def test_a_payment_that_passes_nothing_on(time, amount, words):
    recording = payments(("a", "b", 0, 500.0), ("b", "c", time, amount))
    assert said(recording)["edge.chain"] == f"Flow chain: {words}"


def test_a_scatter_gather_and_its_fans():
    scatter = [("source", f"mule {n}", n * HOUR, 50.0) for n in range(4)]
    gather = [(f"mule {n}", "sink", (1 + n) * DAY, 49.0) for n in range(4)]
    words = said(payments(*scatter, *gather))
    assert words["edge.scatter_gather"] == (
        "Scatter-gather: 3 other routes between the same ends in 30 days"
    )
    assert words["dst.fan_in"] == "New payers of the payee (fan-in): 4 in 10 days"
    assert words["edge.cycle"] == "Cycle: none"


def test_a_device_that_many_cards_use():
    edges = [(f"card {n}", f"shop {n}", DAY - 5 * HOUR + n * HOUR, 20.0) for n in range(11)]
    recording = payments(*edges, labels=[(0, 1, DAY - HOUR)], devices=["d-17"] * 11)
    words = said(recording, **DEVICES)
    assert words["edge.link.device.users"] == "Payers that used this device: 11 in 24 hours"
    assert words["edge.link.device.illicit"] == (
        "Illicit payments with this device: at least 1 so far; 100% of those labelled"
    )
    alone = said(payments(edges[0], devices=[None]), **DEVICES)
    assert alone["edge.link.device.users"].endswith(": there is no such link")


def test_a_hub_changes_nothing_but_its_own_columns():
    edges = [(f"card {n}", f"shop {n % 7}", n * MINUTE, 20.0) for n in range(500)]
    shared, own = (
        at_arrival(payments(*edges, devices=devices), **DEVICES)
        for devices in (["carrier"] * 500, [f"d-{n}" for n in range(500)])
    )
    differ = {name for name in own if repr(own[name].tolist()) != repr(shared[name].tolist())}
    assert differ and all(name.startswith("link.device.") for name in differ)
    assert shared["link.device.count_month"][-1] == pytest.approx(500, rel=0.01)


def test_a_steady_rate_is_told_as_a_pace_and_a_least_count():
    edges = [("a", "shop", n * 6 * HOUR, 10.0) for n in range(4 * 150)]
    words = said(payments(*edges))
    assert words["src.past_out_count"] == (
        "Payments that the payer made: at least 492 so far, lately about 4 every 24 hours"
    )
    assert words["edge.past_pair"].endswith(": 599")


def test_old_frauds_are_not_placed_in_the_last_year():
    frauds = [(f"card {n}", "shop", n, 10.0) for n in range(20)]
    later = [("buyer", "shop", day * DAY, 10.0) for day in range(20, 401, 20)]
    labels = [(n, 1, HOUR) for n in range(20)]
    text = said(payments(*frauds, *later, labels=labels))["dst.past_in_illicit"]
    count, days = re.search(r"at least (\d+) so far, the latest within (\d+) days", text).groups()
    assert 0 < int(count) <= 20 and 399 <= int(days) <= 401


@pytest.mark.parametrize(
    ("amount", "words"),
    [
        (19.99, "no"),
        (19.9, "no"),
        (None, "no"),
        (1e30, "no"),
        (19.0, "a whole number"),
        (-1_300.0, "a multiple of 100"),
        (2e6, "a multiple of 1,000"),
    ],
)
def test_a_round_amount(amount, words):
    assert said(payments(("a", "b", 0, amount)))["edge.round_amount"] == f"Round amount: {words}"
