"""A decided payment reaches the worker, once, whatever else sends it."""

import zlib
from dataclasses import replace

import pytest

from deftstream.pipeline.archive import DecisionFiles
from deftstream.pipeline.erasure import forgetting
from deftstream.pipeline.query import query
from deftstream.pipeline.services.serve.journal import ARCHIVE, open_journal
from deftstream.pipeline.services.worker import processor
from deftstream.streams.ingest import Intake
from deftstream.streams.kafka.wire.layout import CODEC, CODECS
from tests.chaos.workers import wait_for
from tests.pipeline.services.serve.servers import paid
from tests.pipeline.services.worker.test_real_cluster import (
    headers_of as headers_of,
    partitions_by_key,
)
from tests.rig import DAY, ORIGIN
from tests.support import edge

BLOCKING = '[[rules]]\nname = "count"\nwhen = "paid > 2"\naction = "block"\nreason = "Seen"\n'


def scored(site):
    return sorted(query(site.rig.archive, "FROM scores")["id"].to_pylist())


@pytest.mark.parametrize("topic", ["", "theirs"])
def test_a_blocked_card_stays_blocked_and_its_payments_are_scored_once(site, stream, topic):
    site.configure(topics={"edges": topic and f"{stream}.{topic}"}, serve={"rules_only": True})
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


def test_a_restart_forgets_no_payment_that_neither_the_journal_nor_the_archive_has(site):
    site.configure(window={"sharding": "partition"})
    site.write_rules()
    server = site.start().wait_until_ready()
    for n in range(5):
        server.decide(edge(f"e{n}", ORIGIN + n), f"/v1/decisions?shard={n % 2}")
    server.stop()
    with open_journal(site.home.serve_folder) as journal:
        journal.prune(remember=1)
    server = site.start().wait_until_ready()
    answers = [server.decide(edge("later", ORIGIN + 9), f"/v1/decisions?shard={n}") for n in (0, 1)]
    assert list(map(paid, answers)) == [4, 3]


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


def test_decisions_are_packed_as_the_config_says(site, headers_of):
    site.configure(partitions=4)
    kafka = replace(site.config.kafka, partitioner="crc32", compression="gzip")
    site.config = replace(site.config, kafka=kafka)
    server, ids = site.start().wait_until_ready(), [f"{n}-{'long' * 50}" for n in range(40)]
    for id in ids:
        server.decide(edge(id, ORIGIN))
    server.stop()
    found = partitions_by_key(site.rig.cluster, site.rig.topics.decisions)
    assert found == {id.encode(): zlib.crc32(id.encode()) % 4 for id in ids}
    codecs = {
        CODECS[each.attributes & CODEC].name for each in headers_of(site.rig.topics.decisions)
    }
    assert codecs == {"gzip"}


def test_a_file_whose_mark_a_power_cut_has_undone_is_not_written_again(site):
    server = site.start().wait_until_ready()
    server.decide(edge("finished", ORIGIN))
    server.stop()
    with open_journal(site.home.serve_folder) as journal:
        journal.marks[ARCHIVE] = 0
    [file] = DecisionFiles(site.rig.archive).files()
    stamp, server = site.rig.archive.store.stamp(file), site.start().wait_until_ready()
    server.decide(edge("later", ORIGIN))
    server.stop()
    assert query(site.rig.archive, "FROM decisions")["id"].to_pylist() == ["finished", "later"]
    assert site.rig.archive.store.stamp(file) == stamp


def test_forget_leaves_no_decided_payment_behind_for_the_worker_to_read(site, monkeypatch):
    site.configure(partitions=1)
    rig, home, config = site.rig, site.home, site.config
    rig.send(edge("first", ORIGIN, src="rose"))
    rig.work()
    # More than one fetch holds, so the worker is behind when it learns of the erasure.
    filler = {"note": "x" * 500_000}
    rig.send(*(edge(f"e{n}", ORIGIN, src="rose") | filler for n in range(24)), topic="decided")
    [note] = forgetting.plan(home, config, ["rose"]).notes
    assert f"No worker has read the last records of {rig.topics.decided}" in note
    take = Intake.take

    def asking_at_the_first_poll(intake, poll):
        monkeypatch.setattr(Intake, "take", take)
        forgetting.begin(home, config, ["rose"])
        return take(intake, poll)

    monkeypatch.setattr(Intake, "take", asking_at_the_first_poll)
    monkeypatch.setattr(processor, "_ERASURES_EVERY_S", 0)
    rig.work()
    assert forgetting.finish(home, config)[0].rows == {"open windows": 25}
    assert "No worker" not in str(forgetting.plan(home, config, ["rose"]).notes)
