"""A decided payment reaches the worker, once, whatever else sends it."""

import pytest

from deftstream.pipeline.archive.query import query
from tests.chaos.workers import wait_for
from tests.pipeline.serve.servers import paid
from tests.rig import DAY, ORIGIN
from tests.support import edge

BLOCKING = '[[rules]]\nname = "count"\nwhen = "paid > 2"\naction = "block"\nreason = "Seen"\n'


def scored(site):
    return sorted(query(site.rig.archive, "FROM scores")["id"].to_pylist())


@pytest.mark.parametrize("topic", ["", "theirs"])
def test_a_blocked_card_stays_blocked_and_its_payments_are_scored_once(site, stream, topic):
    site.configure(topics={"edges": topic and f"{stream}.{topic}"})
    site.write_rules(BLOCKING)
    rig, payments = site.rig, [edge(f"e{n}", ORIGIN + n, src="card", amount=5) for n in range(4)]
    rig.cluster.create_topics(rig.topics, 2, site.config.unused_topics)
    server = site.start().wait_until_ready()
    assert [server.decide(each)["action"] for each in payments[:3]] == ["allow", "allow", "block"]
    server.stop()
    assert rig.read("edges") == []

    # The user's producer sends one of them too, and knows more of it.
    rig.send(payments[0] | {"amount": 5.5})
    rig.send({"kind": "edge", "id": "e2", "label": 1, "known_at": ORIGIN + 9}, topic="labels")
    for partition in range(2):
        rig.send({"watermark": ORIGIN + DAY}, partition=partition)
    rig.work()
    assert scored(site) == sorted(each["id"] for each in rig.read("scores")) == ["e0", "e1", "e2"]
    assert query(rig.archive, "FROM applied_labels")["id"].to_pylist() == ["e2"]
    assert rig.read("rejected") == []

    # This one is late, and the server restarts before the worker has read it.
    server = site.start().wait_until_ready()
    assert paid(server.decide(payments[3])) == 4
    server.stop()
    server = site.start().wait_until_ready()
    assert paid(server.decide(edge("e4", ORIGIN + DAY, src="card"))) == 5
    server.stop()
    rig.send(payments[1])
    for partition in range(2):
        rig.send({"watermark": ORIGIN + 2 * DAY}, partition=partition)
    rig.work()
    assert scored(site) == [f"e{n}" for n in range(5)]
    assert rig.read("rejected") == []


def test_with_no_producer_at_all_what_was_decided_without_kafka_is_scored(site):
    site.configure(bootstrap="")
    server = site.start()
    wait_for(lambda: "stale" in server.readiness()[1], "the archive alone", 120)
    for n in range(20):
        server.decide(edge(f"e{n:02}", ORIGIN + n * DAY // 10))
    server.stop()
    site.configure()
    site.start().wait_until_ready().stop()
    site.rig.work()
    assert scored(site) == [f"e{n:02}" for n in range(10)]
