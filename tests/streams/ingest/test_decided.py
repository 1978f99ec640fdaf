"""Edges that servers have decided, beside those of the edge topic. Windows are a minute long."""

import pytest

from deftstream.streams.records import SECOND
from deftstream.streams.windowing import BackfillBoundary
from tests.streams.ingest.feed import Feed
from tests.support import edge

BACKLOG = [("decided", 0)]


def names(times):
    return [str(each) for each in times]


def test_an_edge_that_comes_both_ways_counts_as_the_edge_topic_has_it():
    feed = Feed()
    feed.poll(edge("both", 5, amount=1), 6, topic="decided")
    feed.poll(edge("both", 5, amount=2), {"watermark": 70})
    [window] = feed.windows
    assert window.edges.select(["id", "amount", "partition"]).to_pylist() == [
        {"id": "both", "amount": 2, "partition": 0},
        {"id": "6", "amount": None, "partition": 100_000},
    ]


@pytest.mark.parametrize("ahead", [75, 3_480, 10**8])
def test_requests_close_no_window_while_the_edge_topic_is_in_use(ahead):
    feed = Feed()
    feed.poll(1, 2)
    feed.poll(*range(ahead, ahead + 40), {"watermark": ahead}, topic="decided", now_s=20)
    feed.poll(now_s=35)
    feed.poll(3, topic="decided", now_s=35)
    feed.poll(4, {"watermark": 70}, now_s=36)
    assert feed.closed() == {0: ["1", "2", "3", "4"]}


def test_requests_that_are_dated_long_ago_hold_no_window_open_and_are_never_rejected():
    feed = Feed(reject_late=True)
    feed.poll(*range(610, 620))
    for now_s in range(0, 60, 5):
        feed.poll(now_s, topic="decided", now_s=now_s)
    assert feed.closed() == {10: [f"{n}*" for n in range(0, 60, 5)] + names(range(610, 620))}
    assert not feed.rejected


def test_with_no_other_producer_requests_and_then_silence_close_the_windows():
    feed = Feed()
    feed.poll(*range(0, 100, 5), topic="decided")
    assert feed.closed() == {0: names(range(0, 60, 5))}
    feed.restart(now_s=20)
    feed.poll(now_s=34)
    assert list(feed.closed()) == [0]
    feed.poll(now_s=35)
    assert feed.closed()[1] == names(range(60, 100, 5))


def test_requests_take_over_once_the_edge_topic_has_been_silent_for_an_hour():
    feed, later = Feed(), range(90_000, 90_100, 5)
    feed.poll(5)
    feed.poll(*later, topic="decided", now_s=3_599)
    assert list(feed.closed()) == [0]
    feed.poll(now_s=3_600)
    assert feed.closed()[1_500] == names(later[:12])


def test_a_fast_clock_closes_no_window_before_the_wall_clock_does():
    feed = Feed(wall_s=10)
    feed.poll(8, 9, *range(3_490, 3_530), topic="decided")
    feed.poll(now_s=30)
    feed.poll(40, topic="decided", now_s=30)
    feed.poll(now_s=59)
    assert feed.closed() == {}
    feed.poll(now_s=60)
    assert feed.closed() == {0: ["8", "9", "40"]}


def test_a_backlog_of_decided_edges_is_not_late_and_closes_windows_as_it_is_read():
    feed = Feed()
    feed.poll({"watermark": 1_000}, unread=BACKLOG * 100)
    feed.poll(*range(0, 100, 5), topic="decided", unread=BACKLOG * 80)
    assert feed.closed() == {0: names(range(0, 60, 5))}
    feed.poll(*range(100, 180), topic="decided", unread=BACKLOG)  # more have come meanwhile
    assert feed.closed()[2] == names(range(120, 180))


def test_decided_edges_that_run_ahead_of_the_edge_topic_are_paused_until_it_follows():
    feed = Feed(max_open=3)
    feed.poll(*range(8))
    feed.poll(*range(10, 400, 5), topic="decided", unread=BACKLOG)
    assert feed.intake.paused() == {("decided", 0)}
    feed.poll({"watermark": 400}, unread=BACKLOG)
    assert (feed.intake.paused(), list(feed.closed())) == (set(), [0, 1, 2, 3, 4, 5])


def test_one_that_a_backfill_without_ids_may_have_held_is_rejected():
    feed = Feed(boundary=BackfillBoundary(0, 30 * SECOND, SECOND, 31 * SECOND))
    feed.poll(30, 31, topic="decided")
    feed.poll({"watermark": 70})
    assert feed.closed() == {0: ["31"]}
    assert [(each.reason, each.topic) for each in feed.rejected] == [("backfilled", "decided")]
