"""The alert queue's filters, grouping, order and pages."""

import re
from collections import Counter
from dataclasses import replace
from datetime import date

import pyarrow.compute as pc
import pytest

from deftstream.pipeline.console import queue
from deftstream.pipeline.console.queue import Filters, read_queue

LAST_LABELLED = 4_500


@pytest.fixture(scope="module")
def console(console_factory, recording, eager_model):
    partly = replace(
        recording, labels=recording.labels.filter(pc.field("id").cast("int64") <= LAST_LABELLED)
    )
    truth = dict(zip(*partly.labels.select(["id", "label"]).to_pydict().values(), strict=True))
    with console_factory(partly, eager_model) as console:
        for alert in console.alerts:
            alert["label"] = truth.get(alert["id"])
        yield console


def read(console, **filters):
    with console.context.index.transaction() as cursor:
        return read_queue(cursor, Filters(**filters), console.context.config.axis)


def every_page(console, **filters):
    pages = range(1, read(console, **filters).pages + 1)
    return [each for page in pages for each in read(console, **filters, page=page).accounts]


@pytest.mark.parametrize("by", ["src", "dst", "either"])
def test_each_alert_is_filed_under_one_account(console, monkeypatch, by):
    monkeypatch.setattr(queue, "ACCOUNTS_ON_A_PAGE", 7)
    ends = Counter(alert[end] for alert in console.alerts for end in ("src", "dst"))

    def account(alert):
        return max(alert["dst"], alert["src"], key=ends.get) if by == "either" else alert[by]

    accounts = every_page(console, by=by, order="alerts")
    assert {each["account"]: each["alerts"] for each in accounts} == Counter(
        map(account, console.alerts)
    )
    assert [each["alerts"] for each in accounts] == sorted(
        (each["alerts"] for each in accounts), reverse=True
    )


def test_open_alerts_come_first_and_then_the_highest(console):
    order = [
        (it["shown"][0]["label"] is None, it["shown"][0]["score"]) for it in every_page(console)
    ]
    assert order == sorted(order, reverse=True)
    assert {is_open for is_open, _ in order} == {True, False}


@pytest.mark.parametrize(
    ("filters", "matches"),
    [
        ({"status": "open"}, lambda a: a["label"] is None),
        ({"status": "fraud"}, lambda a: a["label"] == 1),
        ({"status": "not_fraud"}, lambda a: a["label"] == 0),
        ({"q": "ACCT-1"}, lambda a: "acct-1" in a["src"] + a["dst"]),
        ({"min_amount": 300.0, "model": "1"}, lambda a: a["amount"] >= 300),
        (
            {"since": date(2024, 1, 12), "until": date(2024, 1, 13)},
            lambda a: a["window"] in (11, 12),
        ),
    ],
)
def test_filters(console, filters, matches):
    expected = sum(map(matches, console.alerts))
    assert 0 < expected < len(console.alerts)
    assert sum(each["alerts"] for each in every_page(console, **filters)) == expected
    assert read(console, **filters).counts[filters.get("status", "all")] == expected


def test_an_account_lists_all_its_alerts_over_pages(console, monkeypatch):
    monkeypatch.setattr(queue, "_ALERTS_ON_A_PAGE", 2)
    busiest = read(console, order="alerts").accounts[0]["account"]
    shown = [
        a["id"]
        for page in every_page(console, account=busiest, order="newest")
        for a in page["shown"]
    ]
    assert len(shown) > 2
    assert shown[::-1] == [a["id"] for a in console.alerts if busiest in (a["src"], a["dst"])]


def test_next_goes_through_every_open_alert_and_round_again(console):
    ids = [a["id"] for a in sorted(console.alerts, key=lambda a: -a["score"]) if a["label"] is None]
    for n in (0, 1, 2, -1):
        page = console.get("/alert", id=ids[n])
        assert re.search(r'id=(\d+)[^"]*">Next open alert', page)[1] == ids[n + 1]


@pytest.mark.parametrize("text", ["%", "_", "' OR 1=1 --", "$q", "\\", "\0"])
@pytest.mark.parametrize("name", ["q", "account", "model"])
def test_what_is_typed_stays_text(console, name, text):
    assert "No alert matches" in console.get("/", **{name: text})


@pytest.mark.parametrize(
    "arguments",
    ["order=n;--", "by=id", "page=0", "page=1e99", "min_score=nan", "since=3", "until=2024-13-01"],
)
def test_a_filter_that_makes_no_sense_is_refused(console, arguments):
    response = console.client.get(f"/?{arguments}")
    assert response.status_code == 400 and "A filter is not valid" in response.text


@pytest.mark.parametrize("arguments", ["page=999", "until=9999-12-31", "since=0001-01-01&q=+"])
def test_far_out_ones_are_not(console, arguments):
    assert console.client.get(f"/?{arguments}").status_code == 200
