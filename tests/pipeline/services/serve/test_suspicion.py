"""What the worker has found out reaches the next decision."""

from contextlib import ExitStack
from dataclasses import replace

import numpy as np
import pyarrow.compute as pc

from deftstream.pipeline.lifecycle.monitoring import replay_arrivals
from deftstream.pipeline.services.serve.suspicion import SuspicionFollower
from deftstream.pipeline.sources import encoder_for
from deftstream.pipeline.suspects import AT_ARRIVAL
from tests.chaos.workers import wait_for
from tests.pipeline.services.serve.conftest import Stream
from tests.rig import DAY, ORIGIN, Rig
from tests.support import edge, scores_of


def test_a_confirmed_accounts_next_payments_are_held_until_it_is_cleared(site):
    """No window closes meanwhile, and there is no model."""
    site.write_rules('[[rules]]\nname = "huge"\nwhen = "amount > 500"\naction = "block"\n')
    site.rig.replay(range(1))
    server, seconds = site.start().wait_until_ready(), iter(range(ORIGIN + DAY, ORIGIN + 2 * DAY))

    def decide(**ends):
        now = next(seconds)
        return server.decide(edge(str(now), now, amount=5, **ends))

    def label(value, action):
        record = {"kind": "node", "id": "mule", "label": value, "known_at": next(seconds)}
        site.rig.send(record, topic="labels")
        wait_for(lambda: decide(src="mule")["action"] == action, "the label")

    assert decide(src="mule")["action"] == "allow"
    label(1, "review")
    assert [each["code"] for each in decide(dst="mule")["reasons"]] == ["dst.confirmed"]
    assert decide()["action"] == "allow"
    label(0, "allow")


def test_decisions_read_the_suspicion_of_the_last_close_as_offline(
    cluster, stream, mule_rings, two_stage_model, tmp_path, mlflow_uri, monkeypatch
):
    rig = Rig(cluster, stream, mule_rings, two_stage_model, tmp_path / "archive")
    site, at_arrival = Stream(rig, tmp_path, mlflow_uri), two_stage_model.at_arrival()
    site.configure(partitions=1)
    version, encoder = site.promote(two_stage_model), encoder_for(site.config)
    expected = scores_of(mule_rings, site.config, at_arrival).filter(pc.field("window") == 34)
    followed, catch_up = set(), SuspicionFollower.catch_up

    def note_window(follower):
        catch_up(follower)
        followed.add(follower._known.last_scored)

    monkeypatch.setattr(SuspicionFollower, "catch_up", note_window)
    rig.replay(range(33))
    rig.work()
    rig.replay(range(33, 34))
    due = mule_rings.labels.filter(pc.field("known_at") >= (ORIGIN + 34 * DAY) * 10**6)
    rig.send(*encoder.inputs("labels", due), topic="labels")
    with ExitStack() as stack:
        stack.callback((server := site.start()).stop)
        server.wait_until_ready()
        rig.work()
        wait_for(lambda: 33 in followed, "the close")
        edges = mule_rings.edges.filter(pc.field("id").isin(expected["id"].combine_chunks()))
        answers = list(map(server.decide, encoder.inputs("edges", edges)))
    assert [each["score"] for each in answers] == expected["score"].to_pylist()
    inputs = np.array([each["inputs"] for each in rig.read("decisions")], np.float32)
    assert inputs[:, -len(AT_ARRIVAL) - 1 : -1].any(axis=1).mean() > 0.5

    rig.replay(range(34, 36))
    rig.work()
    skew = replay_arrivals(rig.archive, site.config, 3, replace(at_arrival, version=version)).skew
    assert (skew.decisions, skew.inputs_differ) == (len(answers), 0)
