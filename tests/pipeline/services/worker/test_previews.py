import asyncio
import time
from collections import Counter
from functools import partial

import pytest

from deftstream.pipeline.services.worker import Shard, processor
from deftstream.pipeline.sources import encoder_for
from deftstream.streams.errors import BrokerError
from deftstream.streams.kafka import publishing
from deftstream.streams.records import columns
from tests import plain_client
from tests.rig import DAY, ORIGIN, at


async def previewed(rig, running, count):
    while len(found := await asyncio.to_thread(rig.read, "previews")) < count:
        assert not running.done(), running.result()
    return found


def test_edges_are_previewed_once_and_their_final_scores_are_as_ever(rig):
    rig.configure(preview_every="10ms")
    rig.replay(range(12))
    rig.work()
    window = list(rig.recording.windows(rig.config.spec))[12]
    values = encoder_for(rig.config).inputs("edges", window.edges)

    async def scenario(running):
        rig.send({"watermark": ORIGIN + 12 * DAY, "hold": True}, *values[:100])
        await previewed(rig, running, 100)
        rig.send(*values[100:250])
        await previewed(rig, running, 250)

    rig.work_during(scenario)
    early = rig.read("previews")
    assert Counter(each["id"] for each in early) == Counter(columns.array(window.edges, "id")[:250])
    assert {each["window"] for each in early} == {12}
    assert early[0].keys() == rig.read("scores")[0].keys()
    assert all(each["window"] < 12 for each in rig.read("alerts"))
    rig.replay(range(12, 20))
    rig.work()
    rig.assert_scored_as_offline()


def test_slow_previews_keep_to_their_share_of_the_time(rig, monkeypatch):
    preview, began_s = Shard.preview, []

    def slowly(self):
        if (scores := preview(self)) is not None:
            began_s.append(time.monotonic())
            time.sleep(0.3)
        return scores

    async def scenario(running):
        for second in range(1_000):
            await asyncio.to_thread(rig.send, *at(second))
            if len(began_s) == 3:
                return

    monkeypatch.setattr(Shard, "preview", slowly)
    rig.configure(preview_every="1ms", idle_timeout="1h")
    rig.work_during(scenario)
    assert began_s[2] - began_s[1] >= 0.3 / processor.MAX_TIME_SHARE - 0.15


def test_previews_that_cannot_be_sent_hold_up_no_score(rig, monkeypatch, caplog):
    async def scenario(running):
        await rig.commits(running, bool)
        rig.delete_topic(rig.topics.previews)
        send = partial(plain_client.send, rig.cluster.bootstrap, rig.topics.edges)
        send(at(1), 0)
        while "previews are being dropped" not in caplog.text:
            await asyncio.sleep(0.05)
        send([{"watermark": ORIGIN + DAY}], 0)
        await rig.commits(running, lambda last: "scores" in last.tables)

    monkeypatch.setattr(publishing, "_TIMEOUT_S", 0.5)
    rig.configure(preview_every="1ms", idle_timeout="1h")
    assert rig.work_during(scenario).scores == 1


def test_topic_is_not_created_unless_it_is_wanted(rig):
    rig.work()
    with pytest.raises(BrokerError, match="has no topic"):
        rig.cluster.partitions(rig.topics.previews)


def test_preview_that_runs_out_of_memory_stops_no_score(rig, monkeypatch, caplog):
    def fail(_):
        raise MemoryError

    monkeypatch.setattr(Shard, "preview", fail)
    rig.configure(preview_every="1ms")
    rig.send(*at(1), {"watermark": ORIGIN + DAY})
    assert rig.work().scores == 1
    assert caplog.text.count("Previews pause") == 1
