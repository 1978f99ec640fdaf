"""An edge that is dated far ahead closes no window, and a stream that really jumps still does."""

import msgspec
import pytest
from hypothesis import given, settings, strategies as st

from deftstream.pipeline.archive import Commit
from deftstream.streams.ingest import Intake
from deftstream.streams.records import SECOND
from deftstream.streams.windowing import WindowSpec
from tests.release.stream import RELEASES
from tests.streams.ingest.feed import Feed

MINUTE, HOUR, DAY = 60, 3_600, 86_400
AHEAD = 59 * MINUTE
END = {"watermark": 2 * HOUR}


def feed_of(length=MINUTE, **options):
    return Feed(spec=WindowSpec(length * SECOND), future_tolerance=HOUR * SECOND, **options)


def in_own_windows(times, length=MINUTE):
    windows = {}
    for time in sorted(times):
        windows.setdefault(time // length, []).append(str(time))
    return windows


@pytest.mark.parametrize(
    ("position", "count"),
    [(0, 1), (0, 3), (1, 1), (3, 3), (40, 1), (40, 7), (1_700, 1), (1_700, 7)],
)
def test_outliers_make_no_edge_late_and_are_scored_in_their_own_windows(position, count):
    feed, times = feed_of(), list(range(0, 3_400, 2))
    outliers = [2 * position + AHEAD + n for n in range(count)]
    feed.poll(*times[:position], *outliers, *times[position:])
    assert list(feed.closed()) == list(range(56))
    feed.poll(END)
    assert feed.closed() == in_own_windows(times + outliers)


@pytest.mark.parametrize("unit", ["s", "step"])
def test_outlier_in_the_very_next_window_does_not_close_this_one(unit):
    if unit == "step":
        feed, length, times = Feed(spec=WindowSpec(1), unit=unit), 1, [*[1] * 50, 2, *[1] * 50]
    else:
        feed, length = feed_of(DAY), DAY
        times = [*range(DAY - 900, DAY - 800), DAY - 800 + AHEAD, *range(DAY - 800, DAY - 700)]
    feed.poll(*times, {"watermark": 3 * length})
    assert feed.closed() == in_own_windows(times, length)


@pytest.mark.parametrize("wall_s", [50, 10**9], ids=["live", "old data"])
@pytest.mark.parametrize("partition", [0, 1], ids=["busy partition", "idle partition"])
@pytest.mark.parametrize("length", [MINUTE, HOUR])
def test_silence_after_an_outlier_counts_from_the_edges_before_it(wall_s, partition, length):
    feed = feed_of(length, partitions=2, wall_s=wall_s)
    feed.poll(*range(50))
    feed.poll(AHEAD, partition=partition)
    feed.restart()
    feed.poll(now_s=100)
    assert feed.intake.watermark == 149 * SECOND
    feed.poll(150, {"watermark": HOUR}, now_s=101)
    feed.poll({"watermark": HOUR}, partition=1, now_s=101)
    assert feed.closed() == in_own_windows([*range(50), 150, AHEAD], length)


@pytest.mark.parametrize(("wall_s", "silence_s"), [(0, 600), (10**9, 30)], ids=["live", "old data"])
def test_silence_after_an_outlier_that_opens_the_stream(wall_s, silence_s):
    feed = feed_of(wall_s=wall_s)
    feed.poll(AHEAD)
    feed.poll(now_s=silence_s)
    feed.poll(silence_s, {"watermark": HOUR}, now_s=silence_s)
    assert feed.closed() == in_own_windows([silence_s, AHEAD])


def test_future_edge_that_fits_a_sparse_partitions_pace_closes_nothing_for_the_others():
    feed = feed_of(partitions=2, wall_s=DAY)
    feed.poll(*range(0, DAY, HOUR), DAY + AHEAD, partition=1)
    feed.poll(*range(DAY - 50, DAY))
    feed.poll(now_s=20)
    feed.poll(DAY + 20, now_s=20)
    feed.poll(now_s=60)
    assert feed.closed()[DAY // MINUTE] == [str(DAY + 20)]


def test_outlier_pauses_no_partition():
    feed = feed_of(partitions=2, max_open=2)
    feed.poll(*range(50), AHEAD, unread=[("edges", 1)])
    assert feed.intake.partitions_to_pause() == set()


def test_eighth_edge_after_a_gap_closes_the_window_before_it():
    feed = feed_of()
    feed.poll(*range(50), *range(DAY, DAY + 7))
    assert feed.closed() == {}
    feed.poll(DAY + 7)
    assert list(feed.closed()) == [0]
    feed.poll(*range(DAY + 8, DAY + 20), DAY + AHEAD, 55, DAY + 20, {"watermark": 2 * DAY})
    assert feed.closed()[DAY // MINUTE] == ["55*", *map(str, range(DAY, DAY + 21))]


@pytest.mark.parametrize(("unit", "length"), [("s", MINUTE), ("step", 1)])
@pytest.mark.parametrize("stride", [1, 50])
def test_each_edge_of_a_sparse_stream_closes_the_window_before_it(unit, length, stride):
    feed = feed_of() if unit == "s" else Feed(spec=WindowSpec(1), unit=unit)
    feed.poll(0, stride * length)
    for n in range(2, 50):
        feed.poll(n * stride * length)
        assert len(feed.closed()) == n


def test_live_stream_that_thins_out_closes_every_window_on_time():
    feed = feed_of(wall_s=0)
    feed.poll(*range(50), now_s=49)
    for time in range(600, 9_000, 600):
        feed.poll(time, now_s=time)
        feed.poll(now_s=time + 59)
        assert time // MINUTE not in feed.closed()
        feed.poll(now_s=time + 60)
        assert feed.closed()[time // MINUTE] == [str(time)]


def test_silence_confirms_a_last_edge_in_the_next_window():
    feed = feed_of(DAY)
    feed.poll(*range(50), DAY + 5)
    feed.poll(now_s=10)
    assert list(feed.closed()) == [0]


def test_an_hour_of_silence_confirms_a_last_edge_far_ahead_in_old_data():
    feed = feed_of()
    feed.poll(*range(50), 365 * DAY)
    feed.poll(now_s=HOUR - 1)
    assert list(feed.closed()) == [0]
    feed.poll(now_s=HOUR + MINUTE)
    assert feed.closed() == in_own_windows([*range(50), 365 * DAY])


def test_checkpoint_without_recent_times_goes_on():
    feed = feed_of()
    times = {0: {"watermark": 50 * SECOND, "hold": False}}
    saved = {"offsets": feed.offsets, "first_open": 0, "times": times, "heard_at": 10**15}
    manifest = max((RELEASES[0] / "edge/home/archive/shard-0/manifests").iterdir())
    checkpoint = msgspec.json.decode(manifest.read_bytes()) | {"progress": saved}
    feed.intake = Intake(feed.config, Commit.decode(msgspec.json.encode(checkpoint), "").progress)
    feed.poll(now_s=15)
    assert feed.intake.watermark == 65 * SECOND
    feed.poll(AHEAD, AHEAD, AHEAD, 66, 125, now_s=16)
    assert feed.closed() == {1: ["66"]}


steps = st.sampled_from([0, 1, 1, 1, 2, 7, 70, 900])
errors = st.sampled_from([0] * 12 + [-200, -30, 65, AHEAD])


@settings(derandomize=True, deadline=None, max_examples=40)
@given(
    st.lists(st.lists(st.tuples(steps, errors), min_size=30, max_size=60), min_size=1, max_size=2),
    st.sampled_from(["s", "step"]),
    st.randoms(),
)
def test_batching_interleaving_and_restarts_change_no_window(partitions, unit, random):
    queues = {}
    for n, moves in enumerate(partitions):
        now, queues[n] = 0, []
        for step, error in moves:
            now += step
            queues[n].append({"watermark": now} if random.random() < 0.03 else now + error)
        queues[n].append({"watermark": now + 4_000})
    spec = (
        WindowSpec(60, grace=10) if unit == "step" else WindowSpec(60 * SECOND, grace=10 * SECOND)
    )
    whole, pieces = (Feed(len(queues), spec, unit, future_tolerance=4_000) for _ in range(2))

    for n, queue in queues.items():
        whole.poll(*queue, partition=n)
    while queues := {n: queue for n, queue in queues.items() if queue}:
        n, size = random.choice(sorted(queues)), random.randint(1, 12)
        pieces.poll(*queues[n][:size], partition=n)
        queues[n] = queues[n][size:]
        if random.random() < 0.3:
            pieces.restart()
    assert pieces.closed() == whole.closed()
    assert len(pieces.rejected) == len(whole.rejected)
