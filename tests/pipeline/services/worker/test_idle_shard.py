"""A shard without edges reads every label, and holds only a bounded number in memory."""

import pytest

from deftstream.pipeline.query import query
from deftstream.pipeline.services.worker import Shard
from deftstream.pipeline.sources import encoder_for
from deftstream.streams.kafka import Replay

BUDGET = 700


@pytest.mark.parametrize("first_windows", [0, 2], ids=["never had an edge", "gone silent"])
def test_labels_wait_on_disk_and_scores_are_the_same_when_edges_come(
    rig, monkeypatch, first_windows
):
    held, process = [], Shard.process

    async def watched(self, poll):
        await process(self, poll)
        held.append(self.intake.windower.count("labels"))

    def send_edges(windows):
        spec = rig.config.spec
        replay = Replay(rig.recording, spec, encoder, windows, shard=0)
        edges = [each for rows in replay.rows("edges") for each in encoder.inputs("edges", rows)]
        rig.send(*edges, encoder.watermark(spec.start(windows.stop), hold=True))

    monkeypatch.setattr("deftstream.streams.windowing.windower.SPILL_ROWS", BUDGET)
    monkeypatch.setattr(Shard, "process", watched)
    rig.configure(sharding="partition")
    encoder, labels = encoder_for(rig.config), rig.recording.labels
    messages = encoder.inputs("labels", labels)
    rig.send(*messages[:3_000], topic="labels")
    if first_windows:
        send_edges(range(first_windows))
    rig.work()
    rig.send(*messages[3_000:], topic="labels")
    rig.work()
    assert max(held) < 2 * BUDGET + 300
    assert len(query(rig.archive, "FROM labels")) == len(labels)

    send_edges(range(first_windows, 30))
    rig.work()
    assert max(held) < 3 * BUDGET + 300
    rig.assert_scored_as_offline()
    assert sorted(query(rig.archive, "FROM labels")["id"].to_pylist()) == sorted(
        labels["id"].to_pylist()
    )
    assert not list(rig.folder.rglob("*spilled*"))
