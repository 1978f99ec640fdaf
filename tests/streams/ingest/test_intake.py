import pytest
from hypothesis import given, settings, strategies as st

from deftstream.streams.records import SECOND
from deftstream.streams.windowing import BackfillBoundary, WindowSpec
from tests.streams.ingest.feed import Feed


def label(known_at):
    return {"kind": "edge", "id": "5", "label": 1, "known_at": known_at}


@pytest.mark.parametrize("fetches", [[[5, 65, 59, 71, 58]], [[5], [65], [59], [71], [58]]])
def test_only_the_edge_behind_the_grace_is_late_however_it_is_fetched(fetches):
    feed = Feed()
    for times in [*fetches, [{"watermark": 130}]]:
        feed.poll(*times)
    assert feed.closed() == {0: ["5", "59"], 1: ["58*", "65", "71"]}


@pytest.mark.parametrize("order", [(0, 1), (1, 0)])
def test_lateness_is_decided_by_the_edges_own_partition(order):
    feed, sent = Feed(partitions=2), [[5, 71, 58], [6, 72]]
    for partition in order:
        feed.poll(*sent[partition], {"watermark": 130}, partition=partition)
    assert feed.closed() == {0: ["5", "6"], 1: ["58*", "71", "72"]}


def test_no_edge_of_a_slow_partition_is_late():
    feed = Feed(partitions=2)
    feed.poll(5, 500, 900, unread=[("edges", 1)])
    feed.poll(now_s=1_000, unread=[("edges", 1)])
    assert feed.closed() == {}
    feed.poll(6, 501, 901, partition=1, now_s=1_000)
    assert feed.closed() == {0: ["5", "6"], 8: ["500", "501"]}


def test_silence_closes_a_window_once_its_time_has_run_out():
    feed = Feed(partitions=2)
    feed.poll(10, 20, 30)
    feed.poll(now_s=39)
    assert feed.closed() == {}
    feed.poll(now_s=40)
    assert feed.closed() == {0: ["10", "20", "30"]}
    feed.poll(31, {"watermark": 130}, now_s=41)
    feed.poll(now_s=51)
    assert feed.closed()[1] == ["31*"]


def test_burst_after_a_silence_waits_for_every_partition():
    feed = Feed(partitions=2)
    feed.poll(5)
    feed.poll(now_s=20)
    feed.poll(65, 125, 185, now_s=21)
    feed.poll(66, 126, 186, partition=1, now_s=22)
    assert feed.closed() == {0: ["5"], 1: ["65", "66"]}


def test_silence_goes_on_counting_through_a_restart():
    feed = Feed()
    feed.poll(10)
    feed.restart(now_s=55)
    feed.poll(now_s=64)  # its senders, too, may only just have come back
    assert feed.closed() == {}
    feed.poll(now_s=65)
    assert feed.closed() == {0: ["10"]}


def test_hold_suspends_idling_until_a_watermark_without_it():
    feed = Feed()
    feed.poll({"watermark": 0, "hold": True}, 10)
    feed.poll(now_s=1_000)
    assert feed.closed() == {}
    assert feed.intake.stalled(feed.last)
    feed.poll({"watermark": 11}, now_s=1_000)
    feed.poll(now_s=1_059)
    assert feed.closed() == {0: ["10"]}


def test_silence_adds_no_steps():
    feed = Feed(spec=WindowSpec(1), unit="step")
    feed.poll(1, 2)
    feed.poll(now_s=1_000)
    assert feed.closed() == {1: ["1"]}
    assert feed.intake.settled(feed.last)


def test_future_edge_is_rejected_and_moves_no_watermark():
    feed = Feed()
    feed.poll(5, 2 * 10**9, 6, 70)
    assert feed.closed() == {0: ["5", "6"]}
    assert [each.reason for each in feed.rejected] == ["future_time"]


def test_far_off_step_is_rejected_and_holds_nothing_up():
    feed = Feed(spec=WindowSpec(1), unit="step")
    feed.poll(1_700_000_000, 1, 101, 999)
    feed.poll(201, 302, {"watermark": 202})
    assert feed.closed() == {1: ["1"], 101: ["101"], 201: ["201"]}
    assert [(each.offset, each.reason) for each in feed.rejected] == [
        (offset, "future_time") for offset in (0, 3, 5)
    ]


def test_leading_partition_waits_at_the_limit_of_open_windows_and_the_slowest_never():
    feed = Feed(partitions=3, max_open=3)
    behind = [("edges", 1), ("edges", 2)]
    feed.poll(0, 60, unread=behind)
    assert feed.intake.partitions_to_pause() == set()
    feed.poll(60_000_000, {"watermark": 60_000_000}, unread=behind)  # empty windows do not count
    feed.poll(61, partition=1, unread=behind)
    assert feed.intake.partitions_to_pause() == {0}
    feed.poll({"watermark": 60_000_001}, partition=1, unread=behind)
    assert feed.intake.partitions_to_pause() == {0, 1}
    feed.poll(5, 75, partition=2, unread=behind)
    assert feed.intake.partitions_to_pause() == set()


def test_grace_of_more_windows_than_the_limit_stops_nothing():
    feed = Feed(spec=WindowSpec(SECOND, grace=10 * SECOND), max_open=2)
    feed.poll(1, 2, 3, 4)
    assert feed.intake.partitions_to_pause() == set()


def test_edges_wait_while_labels_catch_up():
    feed = Feed(max_open=2)
    feed.poll(0, 60, 120, unread=[("labels", 0)])
    assert feed.intake.partitions_to_pause() == {0}


@pytest.mark.parametrize(("first", "gap"), [(90, False), (105, False), (106, True)])
def test_backfill_boundary_is_checked_once_every_partition_has_been_read(first, gap):
    feed = Feed(partitions=3, boundary=BackfillBoundary(0, 100 * SECOND, 5 * SECOND, 0))
    feed.poll()
    feed.poll(200, unread=[("edges", 1)])
    assert not feed.intake.boundary.checked
    feed.poll(first, partition=1, unread=[("edges", 1)])
    assert (feed.intake.boundary.checked, feed.intake.boundary.leaves_gap) == (True, gap)


def test_late_edge_is_rejected_if_the_config_says_so():
    feed = Feed(reject_late=True)
    feed.poll(5, 71, 58, {"watermark": 130})
    assert feed.closed() == {0: ["5"], 1: ["71"]}
    assert [(each.reason, each.offset) for each in feed.rejected] == [("late", 2)]


def test_window_waits_for_the_labels_that_were_there_when_it_fell_due():
    feed = Feed()
    feed.poll(5, 71, unread=[("labels", 0)])
    assert feed.closed() == {}
    feed.poll(label(30), topic="labels", unread=[("labels", 0)])  # and more keep coming
    assert [len(each.labels) for each in feed.windows] == [1]


def test_label_for_a_closed_window_goes_to_the_oldest_open_one():
    feed = Feed()
    feed.poll(5, 71)
    feed.poll(label(30), topic="labels")
    feed.poll({"watermark": 130})
    assert [len(each.labels) for each in feed.windows] == [0, 1]


def test_empty_windows_emit_nothing():
    feed = Feed()
    feed.poll(5, 60_000_005, {"watermark": 70_000_000})
    assert list(feed.closed()) == [0, 1_000_000]


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(st.lists(st.integers(-150, 50), max_size=8), min_size=1, max_size=3), st.randoms())
def test_windows_do_not_depend_on_batching_or_interleaving(moves, random):
    partitions, expected = [[] for _ in moves], {}
    for times, leads in zip(partitions, moves, strict=True):  # no edge is an outlier
        times.extend(max(max(times, default=0) + lead, 0) for lead in leads)
    for times in partitions:
        for n, time in enumerate(times):
            window = max(time // 60, (max(times[:n], default=0) - 10) // 60)
            expected.setdefault(window, []).append(str(time) + "*" * (window != time // 60))

    feed = Feed(len(partitions), max_open=random.choice([1, 2, 32]))
    queues = {
        n: [{"watermark": 0}, *times, {"watermark": 1_000}] for n, times in enumerate(partitions)
    }
    while queues := {n: queue for n, queue in queues.items() if queue}:
        n, size = (
            random.choice(sorted(queues.keys() - feed.intake.partitions_to_pause())),
            random.randint(1, 4),
        )
        feed.poll(*queues[n][:size], partition=n)
        queues[n] = queues[n][size:]
    assert [each.index for each in feed.windows] == sorted(expected)
    assert {k: sorted(v) for k, v in feed.closed().items()} == {
        k: sorted(v) for k, v in expected.items()
    }
