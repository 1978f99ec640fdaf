import copy

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from deftstream.streams.records.times import SECOND, TimeAxis
from deftstream.streams.serde.decoding import Decoder
from deftstream.streams.windowing.backfill_boundary import BackfillBoundary
from deftstream.streams.windowing.intake import Intake, IntakeConfig, Progress
from deftstream.streams.windowing.polls import Poll
from deftstream.streams.windowing.spec import WindowSpec
from tests.support import batch, edge

TOPICS = {"edges": "edges", "nodes": "nodes", "labels": "labels"}
MINUTES = WindowSpec(60 * SECOND, grace=10 * SECOND)


class Reader:
    """Feeds an intake as the driver does. An edge's id is its time."""

    def __init__(self, partitions=1, spec=MINUTES, unit="s", boundary=None, **rules):
        self.offsets = {
            "edges": dict.fromkeys(range(partitions), 0),
            "nodes": {0: 0},
            "labels": {0: 0},
        }
        self.rules = IntakeConfig(TOPICS, Decoder(TimeAxis(unit)), spec, 10, 100, **rules)
        self.intake = Intake(self.rules, Progress(copy.deepcopy(self.offsets), boundary=boundary))
        self.windows, self.rejected = [], []

    def poll(self, *records, topic="edges", partition=0, now_s=0, unread=()):
        records = [edge(str(each), each) if isinstance(each, int) else each for each in records]
        batches = (
            [batch(records, topic, partition, self.offsets[topic][partition])] if records else []
        )
        self.offsets[topic][partition] += len(records)
        ends = copy.deepcopy(self.offsets)
        for name, number in unread:
            ends[name][number] += 1
        self.last = Poll(batches, copy.deepcopy(self.offsets), ends, now_s, 10**15 + now_s * SECOND)
        windows, rejected = self.intake.take(self.last)
        self.windows += windows
        self.rejected += rejected

    def closed(self):
        """Each closed window's edge ids, with a star on the late ones."""
        return {
            each.index: [row["id"] + "*" * row["late"] for row in each.edges.to_pylist()]
            for each in self.windows
        }


def label(known_at):
    return {"kind": "edge", "id": "5", "label": 1, "known_at": known_at}


@pytest.mark.parametrize("fetches", [[[5, 65, 59, 71, 58]], [[5], [65], [59], [71], [58]]])
def test_only_the_edge_behind_the_grace_is_late_however_it_is_fetched(fetches):
    reader = Reader()
    for times in [*fetches, [{"watermark": 130}]]:
        reader.poll(*times)
    assert reader.closed() == {0: ["5", "59"], 1: ["58*", "65", "71"]}


@pytest.mark.parametrize("order", [(0, 1), (1, 0)])
def test_lateness_is_judged_by_the_edges_own_partition(order):
    reader, sent = Reader(partitions=2), [[5, 71, 58], [6, 72]]
    for partition in order:
        reader.poll(*sent[partition], {"watermark": 130}, partition=partition)
    assert reader.closed() == {0: ["5", "6"], 1: ["58*", "71", "72"]}


def test_no_edge_of_a_slow_partition_is_late():
    reader = Reader(partitions=2)
    reader.poll(5, 500, 900, unread=[("edges", 1)])
    reader.poll(now_s=1_000, unread=[("edges", 1)])
    assert reader.closed() == {}
    reader.poll(6, 501, 901, partition=1, now_s=1_000)
    assert reader.closed() == {0: ["5", "6"], 8: ["500", "501"]}


def test_silence_closes_a_window_once_its_time_has_run_out():
    reader = Reader(partitions=2)
    reader.poll(10, 20, 30)
    reader.poll(now_s=39)
    assert reader.closed() == {}
    reader.poll(now_s=40)
    assert reader.closed() == {0: ["10", "20", "30"]}
    reader.poll(31, {"watermark": 130}, now_s=41)
    reader.poll(now_s=51)
    assert reader.closed()[1] == ["31*"]


def test_burst_after_a_silence_waits_for_every_partition():
    reader = Reader(partitions=2)
    reader.poll(5)
    reader.poll(now_s=20)
    reader.poll(65, 125, 185, now_s=21)
    reader.poll(66, 126, 186, partition=1, now_s=22)
    assert reader.closed() == {0: ["5"], 1: ["65", "66"]}


def test_silence_goes_on_counting_through_a_restart():
    reader = Reader()
    reader.poll(10)
    waiting = reader.intake.windower.open_rows("edges")
    reader.intake = Intake(reader.rules, reader.intake.progress, now_s=55)
    reader.intake.windower.add("edges", waiting)
    reader.poll(now_s=64)  # its senders, too, may only just have come back
    assert reader.closed() == {}
    reader.poll(now_s=65)
    assert reader.closed() == {0: ["10"]}


def test_hold_suspends_idling_until_a_watermark_without_it():
    reader = Reader()
    reader.poll({"watermark": 0, "hold": True}, 10)
    reader.poll(now_s=1_000)
    assert reader.closed() == {}
    assert reader.intake.stalled(reader.last)
    reader.poll({"watermark": 11}, now_s=1_000)
    reader.poll(now_s=1_059)
    assert reader.closed() == {0: ["10"]}


def test_silence_adds_no_steps():
    reader = Reader(spec=WindowSpec(1), unit="step")
    reader.poll(1, 2)
    reader.poll(now_s=1_000)
    assert reader.closed() == {1: ["1"]}
    assert reader.intake.settled(reader.last)


def test_future_edge_is_rejected_and_moves_no_watermark():
    reader = Reader()
    reader.poll(5, 2 * 10**9, 6, 70)
    assert reader.closed() == {0: ["5", "6"]}
    assert [each.reason for each in reader.rejected] == ["future_time"]


def test_far_off_step_is_rejected_and_holds_nothing_up():
    reader = Reader(spec=WindowSpec(1), unit="step")
    reader.poll(1_700_000_000, 1, 101, 999)
    reader.poll(201, 302, {"watermark": 202})
    assert reader.closed() == {1: ["1"], 101: ["101"], 201: ["201"]}
    assert [(each.offset, each.reason) for each in reader.rejected] == [
        (offset, "future_time") for offset in (0, 3, 5)
    ]


def test_leading_partition_waits_at_the_limit_of_open_windows_and_the_slowest_never():
    reader = Reader(partitions=3, max_open=3)
    behind = [("edges", 1), ("edges", 2)]
    reader.poll(0, 60, unread=behind)
    assert reader.intake.leading() == set()
    reader.poll(60_000_000, unread=behind)  # empty windows do not count
    reader.poll(61, partition=1, unread=behind)
    assert reader.intake.leading() == {0}
    reader.poll(60_000_001, partition=1, unread=behind)
    assert reader.intake.leading() == {0, 1}
    reader.poll(75, partition=2, unread=behind)
    assert reader.intake.leading() == set()


def test_grace_of_more_windows_than_the_limit_stops_nothing():
    reader = Reader(spec=WindowSpec(SECOND, grace=10 * SECOND), max_open=2)
    reader.poll(1, 2, 3, 4)
    assert reader.intake.leading() == set()


def test_edges_wait_while_labels_catch_up():
    reader = Reader(max_open=2)
    reader.poll(0, 60, 120, unread=[("labels", 0)])
    assert reader.intake.leading() == {0}


@pytest.mark.parametrize(("first", "gap"), [(90, False), (105, False), (106, True)])
def test_seam_is_judged_once_every_partition_has_had_its_say(first, gap):
    reader = Reader(partitions=3, boundary=BackfillBoundary(0, 100 * SECOND, 5 * SECOND, 0))
    reader.poll()
    reader.poll(200, unread=[("edges", 1)])
    assert not reader.intake.boundary.judged
    reader.poll(first, partition=1, unread=[("edges", 1)])
    assert (reader.intake.boundary.judged, reader.intake.boundary.leaves_gap) == (True, gap)


def test_late_edge_is_rejected_if_the_config_says_so():
    reader = Reader(reject_late=True)
    reader.poll(5, 71, 58, {"watermark": 130})
    assert reader.closed() == {0: ["5"], 1: ["71"]}
    assert [(each.reason, each.offset) for each in reader.rejected] == [("late", 2)]


def test_window_waits_for_the_labels_that_were_there_when_it_fell_due():
    reader = Reader()
    reader.poll(5, 71, unread=[("labels", 0)])
    assert reader.closed() == {}
    reader.poll(label(30), topic="labels", unread=[("labels", 0)])  # and more keep coming
    assert [len(each.labels) for each in reader.windows] == [1]


def test_label_for_a_closed_window_goes_to_the_oldest_open_one():
    reader = Reader()
    reader.poll(5, 71)
    reader.poll(label(30), topic="labels")
    reader.poll({"watermark": 130})
    assert [len(each.labels) for each in reader.windows] == [0, 1]


def test_empty_windows_emit_nothing():
    reader = Reader()
    reader.poll(5, 60_000_005, {"watermark": 70_000_000})
    assert list(reader.closed()) == [0, 1_000_000]


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(st.lists(st.integers(0, 400), max_size=8), min_size=1, max_size=3), st.randoms())
def test_windows_do_not_depend_on_batching_or_interleaving(partitions, random):
    expected = {}
    for times in partitions:
        for n, time in enumerate(times):
            window = max(time // 60, (max(times[:n], default=0) - 10) // 60)
            expected.setdefault(window, []).append(str(time) + "*" * (window != time // 60))

    reader = Reader(len(partitions), max_open=random.choice([1, 2, 32]))
    queues = {n: [*times, {"watermark": 1_000}] for n, times in enumerate(partitions)}
    while queues := {n: queue for n, queue in queues.items() if queue}:
        n, size = (
            random.choice(sorted(queues.keys() - reader.intake.leading())),
            random.randint(1, 4),
        )
        reader.poll(*queues[n][:size], partition=n)
        queues[n] = queues[n][size:]
    assert [each.index for each in reader.windows] == sorted(expected)
    assert {k: sorted(v) for k, v in reader.closed().items()} == {
        k: sorted(v) for k, v in expected.items()
    }
