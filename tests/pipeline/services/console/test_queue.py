"""The alert queue's filters, grouping, order and pages."""

import re
from collections import Counter
from dataclasses import replace
from datetime import date
from urllib.parse import parse_qsl, urlencode, urlsplit

import pyarrow.compute as pc
import pytest

from deftstream.pipeline.services.console import queue
from deftstream.pipeline.services.console.queue import Filters, read_queue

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
        return read_queue(cursor, Filters(**filters), console.context.config)


def every_page(console, **filters):
    pages = range(1, read(console, **filters).page.pages + 1)
    return [each for page in pages for each in read(console, **filters, page=page).rows]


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
    busiest = read(console, order="alerts").rows[0]["account"]
    shown = [
        a["id"]
        for page in every_page(console, account=busiest, order="newest")
        for a in page["shown"]
    ]
    assert len(shown) > 2
    assert shown[::-1] == [a["id"] for a in console.alerts if busiest in (a["src"], a["dst"])]


@pytest.mark.parametrize("filters", [{}, {"order": "newest", "by": "src"}, {"min_amount": 50}])
def test_next_goes_through_the_queues_open_alerts_and_keeps_its_filters(console, filters):
    listed = read(console, **filters, status="open")
    first, seen = listed.rows[0]["shown"][0], []
    place = {"id": first["id"], "queue": urlencode(filters | {"status": "open"})}
    while place["id"] not in seen:
        seen.append(place["id"])
        location = console.client.get("/alert/next", query_string=place).location
        place = dict(parse_qsl(urlsplit(location).query))
    assert len(seen) == listed.counts["open"] > 10 and place["id"] == first["id"]
    back = re.search(r'href="([^"]*)" aria-current="page">Alerts', console.get("/alert", **place))
    assert all(f"{name}={value}" in back[1] for name, value in filters.items())


def test_show_all_shows_as_many_as_it_says(console):
    for group in read(console, order="alerts").rows:
        assert read(console, account=group["account"]).counts["all"] == group["on"]
    assert "more filed under the other party" in console.get("/alerts", order="alerts")


def test_an_exact_match_comes_first_with_all_its_own_alerts(console):
    ends = Counter(account for a in console.alerts for account in {a["src"], a["dst"]})
    account = next(a for a in ends if any(a != other and a in other for other in ends))
    first, *others = read(console, q=account).rows
    assert (first["account"], first["alerts"]) == (account, ends[account]) and others


def test_a_refund_is_less_than_any_positive_least_amount(open_console, recording, eager_model):
    position = recording.edges.column_names.index("amount")
    refunds = recording.edges.set_column(position, "amount", pc.negate(recording.edges["amount"]))
    console = open_console(replace(recording, edges=refunds), eager_model)
    assert read(console, min_amount=1).counts["all"] == 0
    assert read(console, min_amount=-1e9).counts["all"] == len(console.alerts) > 0


@pytest.mark.parametrize("text", ["%", "_", "' OR 1=1 --", "$q", "\\", "\0"])
def test_what_is_typed_stays_text(console, text):
    assert all("No alert matches" in console.get("/", **{name: text}) for name in ("q", "account"))
    assert "No case matches" in console.get("/cases", q=text)
    assert "No record has been" in console.get("/stream/rejected", q=text)
    for only in ("payment", "account"):
        assert "There is none" in console.get("/search/results", q=text, only=only)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("order=n;--", "Choose one of: score"),
        ("by=id", "Choose one of: either"),
        ("page=one", "not a whole number"),
        ("min_score=nan", "not a number"),
        ("min_score=80", "Scores are from 0 to 1"),
        ("since=3", "times are dates"),
        ("until=2024-13-01", "not a date"),
        ("since=20133-01-01", "not a date"),
        ("since=2024-02-01&until=2024-01-01", "This is before From"),
        ("model=7", "No such version"),
    ],
)
def test_a_mistake_is_told_beside_its_field_and_the_form_is_kept(console, arguments, cause):
    response = console.client.get(f"/alerts?q=kept&{arguments}")
    assert response.status_code == 400 and cause in response.text
    assert 'value="kept"' in response.text and "No alert matches" not in response.text
    if "page" not in arguments:
        assert f'value="{arguments.rpartition("=")[2]}"' in response.text


@pytest.mark.parametrize("path", ["/alerts", "/cases"])
def test_past_the_last_page_is_the_last_page(console, path):
    assert re.search(r"Page (\d+) of \1\b", console.get(path, page=10**30))
    assert "Page 1 of" in console.get(path, page=0)


@pytest.mark.parametrize("arguments", ["until=9999-12-31", "since=0001-01-01&q=+"])
def test_far_out_dates_are_no_mistake(console, arguments):
    assert console.client.get(f"/?{arguments}").status_code == 200
