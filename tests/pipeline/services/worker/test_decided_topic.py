"""No decided payment is passed over, however the worker starts."""

import pytest

from deftstream.pipeline.services.worker import StartPosition, run
from deftstream.streams.errors import BrokerError
from tests import plain_client
from tests.rig import DAY, ORIGIN, at


def decide(rig, *seconds):
    rig.cluster.create_topics(rig.topics, 1)
    plain_client.send(rig.cluster.bootstrap, rig.topics.decided, at(*seconds))


def test_a_worker_takes_up_the_topic_once_it_may_read_it(rig, monkeypatch):
    monkeypatch.setattr(run, "_make_topic", lambda *_: False)
    monkeypatch.setattr(run, "_LOOK_FOR_TOPIC_EVERY_S", 1)
    decide(rig, 1)
    rig.send(b"junk")  # whose rejection brings a commit soon

    async def scenario(running):
        await rig.commits(running, lambda commit: rig.topics.decided in commit.progress.offsets)

    rig.work_during(scenario)
    with pytest.raises(BrokerError, match="which is gone or refused"):
        rig.work()


def test_starting_from_the_latest_edge_skips_no_decided_payment(rig):
    decide(rig, 1)
    rig.send(*at(2))
    rig.work(start=StartPosition(float("inf")))
    rig.send({"watermark": ORIGIN + DAY})
    rig.work()
    assert [each["id"] for each in rig.read("scores")] == ["1"]
