"""An export, then the user's own topic: together they must be one stream."""

from dataclasses import replace

import pyarrow.compute as pc
import pytest

from deftstream.pipeline.maintenance import backfill as backfilling
from deftstream.pipeline.query import query
from deftstream.pipeline.sources import encoder_for
from deftstream.streams.datasets import Simulation
from deftstream.streams.errors import ConfigError, StorageError
from tests.rig import DAY, ORIGIN
from tests.support import backfill, scores_of

pytestmark = pytest.mark.slow

NESTED = {
    "id": "payment.id",
    "src": "payer.account",
    "dst": "payee.account",
    "src_prefix": "acct-",
    "dst_prefix": "acct-",
    "time": "created",
    "time_unit": "us",
    "amount": "payment.minor",
    "amount_scale": 0.01,
}


def between(recording, first_day, last_day):
    low, high = (int((ORIGIN + day * DAY) * 1e6) for day in (first_day, last_day))
    edges, labels = (
        rows.filter((pc.field(time) >= low) & (pc.field(time) < high))
        for rows, time in ((recording.edges, "time"), (recording.labels, "known_at"))
    )
    return replace(recording, edges=edges, labels=labels)


def go_live(rig, live, last_day=20):
    """Send a recording's edges in the user's own form, and score them."""
    rig.send(*encoder_for(rig.config).inputs("labels", live.labels), topic="labels")
    messages = [
        {
            "payment": {"id": edge["id"], "minor": round(edge["amount"] * 100)},
            "payer": {"account": int(edge["src"].removeprefix("acct-"))},
            "payee": {"account": int(edge["dst"].removeprefix("acct-"))},
            "created": edge["time"],
        }
        for edge in live.edges.to_pylist()
    ]
    for partition in (0, 1):
        end = {"watermark": (ORIGIN + (last_day + 1) * DAY) * 10**6}
        rig.send(*messages[partition::2], end, partition=partition)
    return rig.work()


@pytest.fixture
def rig(rig):
    rig.configure(2, {"edges": {"message": NESTED}, "history": {"label_horizon": "5d"}}, grace="6h")
    return rig


def load(rig, source):
    return backfill(rig.archive, source, rig.config, rig.model)


def assert_one_unbroken_stream(rig, recording):
    fields = ["id", "window", "score", "late"]
    stored = query(rig.archive, 'FROM scores ORDER BY "window", time, id')
    assert stored.select(fields) == scores_of(recording, rig.config, rig.model).select(fields)


def test_six_months_then_a_topic_that_overlaps_them(rig):
    recording = Simulation(days=190, edges_per_day=60).record()
    export = between(recording, 0, 182.1)
    loaded = load(rig, export)
    assert (loaded.windows, loaded.scores + loaded.waiting) == (181, len(export.edges))

    totals = go_live(rig, between(recording, 178, 190), last_day=190)
    assert_one_unbroken_stream(rig, recording)
    overlap = len(between(recording, 178, 182.1).edges)
    assert (totals.duplicates, totals.rejected, totals.late, totals.gaps) == (overlap, 0, 0, [])
    assert sorted({each["window"] for each in rig.read("scores")}) == list(range(181, 190))


def test_topic_that_begins_where_the_export_ends(rig, recording):
    load(rig, between(recording, 0, 10.5))
    high = query(rig.archive, "SELECT alert FROM scores WHERE score >= threshold AND NOT in_sample")
    assert set(high["alert"].to_pylist()) == {False}
    assert go_live(rig, between(recording, 10.5, 20)).gaps == []
    assert_one_unbroken_stream(rig, recording)


@pytest.mark.parametrize(("own_ids", "unchecked_days"), [(True, 5), (False, 10.5)])
def test_overlap_that_ids_cannot_settle_is_refused_by_its_time(
    rig, recording, own_ids, unchecked_days
):
    load(rig, replace(between(recording, 0, 10.5), own_ids=own_ids))
    go_live(rig, recording)
    assert_one_unbroken_stream(rig, recording)
    refused = len(between(recording, 0, unchecked_days).edges)
    assert [each["reason"] for each in rig.read("rejected")] == ["backfilled"] * refused


def test_gap_is_reported_once_and_kept(rig, recording):
    load(rig, between(recording, 0, 10.5))
    [gap] = go_live(rig, between(recording, 10.75, 20)).gaps
    assert gap.startswith("The backfill ends at 2024-01-11T11:")
    assert "is dated 2024-01-11T18:" in gap
    assert rig.work().gaps == []
    assert query(rig.archive, "SELECT detail FROM gaps").to_pylist() == [{"detail": gap}]


def test_backfill_that_was_cut_short_is_run_again_and_another_may_follow(rig, recording):
    export = between(recording, 0, 8.5)
    next(backfilling.Backfill(rig.archive, rig.config, rig.model, windows_at_once=3).run(export))
    with pytest.raises(StorageError, match="unfinished backfill"):
        rig.work()
    assert load(rig, export).skipped > 900
    assert load(rig, export).skipped == len(export.edges) + len(export.labels)
    following = load(rig, between(recording, 8.5, 14.5))
    assert (following.skipped, following.duplicates) == (0, 0)
    go_live(rig, between(recording, 14, 20))
    assert_one_unbroken_stream(rig, recording)

    with pytest.raises(ConfigError, match="A worker has written to the archive"):
        load(rig, export)
