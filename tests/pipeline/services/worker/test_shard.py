"""The worker on the real broker, judged by a plain client."""

import shutil

import pytest
from confluent_kafka import Consumer, TopicPartition

from deftstream.pipeline.query import query
from deftstream.pipeline.services.worker import StartPosition
from deftstream.pipeline.services.worker.processor import ShardProcessor
from deftstream.streams import Edge, Producer
from deftstream.streams.errors import BrokerError, ConfigError, Interrupted, StorageError
from deftstream.streams.kafka import TransactionalProducer
from tests import plain_client
from tests.rig import DAY, ORIGIN, at
from tests.support import config_for, edge, fit, has_scores

EARLIEST = StartPosition(float("-inf"))


def test_stream_in_two_halves_gives_the_offline_scores_and_the_documented_records(rig):
    rig.configure(partitions=3, grace="1h")
    for half in (range(11), range(11, 20)):
        rig.replay(half)
        rig.work()
    rig.assert_scored_as_offline()

    scores = plain_client.read_all(rig.cluster.bootstrap, rig.topics.scores)
    assert all(key.decode() == score["id"] for key, score in scores)
    fields = {"v", "kind", "id", "src", "dst", "time", "window", "shard", "score", "alert", "late"}
    assert scores[0][1].keys() == fields | {"in_sample", "model"}
    alerts, by_id = rig.read("alerts"), {score["id"]: score for _, score in scores}
    assert sorted(each["id"] for each in alerts) == sorted(
        k for k, v in by_id.items() if v["alert"]
    )
    extra = {
        "threshold": rig.model.detector.threshold,
        "reasons": alerts[0]["reasons"],
        "amount": alerts[0]["amount"],
        "action": "review",
        "rules": [],
    }
    assert alerts[0] == by_id[alerts[0]["id"]] | extra
    archived = query(rig.archive, "SELECT id, reasons FROM alerts WHERE len(reasons) > 0")
    assert {a["id"]: a["reasons"] for a in alerts} == dict(
        zip(*archived.to_pydict().values(), strict=True)
    )
    summaries = rig.read("windows")
    assert [(each["window"], each["edges"]) for each in summaries] == [(n, 300) for n in range(20)]
    assert (summaries[1]["start"], len(summaries[1]["filters"])) == (
        "2024-01-02T00:00:00.000000Z",
        3,
    )


@pytest.mark.parametrize("after", ["files", "transaction"])
def test_crash_between_two_steps_of_a_commit_loses_and_repeats_nothing(rig, monkeypatch, after):
    commit = TransactionalProducer.commit

    async def crash(self, outputs, *rest):
        if not has_scores(rest[-2]) or after == "transaction":
            await commit(self, outputs, *rest)
        if has_scores(rest[-2]):
            raise ZeroDivisionError

    rig.replay(range(10))
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(TransactionalProducer, "commit", crash)
        rig.work()
    assert len(query(rig.archive, "FROM scores")) == 0
    rig.replay(range(10, 20))
    rig.work()
    rig.assert_scored_as_offline()


def test_commit_of_unknown_outcome_is_settled_without_a_restart(rig, monkeypatch):
    commit, answers_lost = TransactionalProducer.commit, []

    async def lose_the_answer(self, outputs, *rest):
        await commit(self, outputs, *rest)
        if has_scores(rest[-2]) and not answers_lost:
            answers_lost.append(True)
            raise Interrupted("A test.")

    monkeypatch.setattr(TransactionalProducer, "commit", lose_the_answer)
    rig.replay()
    rig.work()
    assert answers_lost
    rig.assert_scored_as_offline()


def test_open_windows_survive_a_restart_even_if_kafka_has_deleted_their_edges(rig):
    rig.configure(length="60s", grace="10s")
    rig.send(*at(5, 65, 59, 71))
    totals = rig.work()
    assert (totals.scores, totals.waiting) == (2, 2)
    rig.delete_edges_before(4)
    rig.send(*at(58), {"watermark": ORIGIN + 130})
    rig.work()
    assert [(each["id"], each["window"], each["late"]) for each in rig.read("scores")] == [
        ("5", 0, False),
        ("59", 0, False),
        ("58", 1, True),
        ("65", 1, False),
        ("71", 1, False),
    ]


def test_edge_dated_59_minutes_ahead_makes_no_other_late(rig):
    rig.configure(length="60s")
    rig.send(*at(*range(0, 80, 2), 3_619))
    rig.send(*at(*range(80, 3_460, 2)), {"watermark": ORIGIN + 3_660})
    totals = rig.work()
    assert (totals.scores, totals.late) == (1_731, 0)
    assert rig.read("windows")[-1]["window"] == 60


def test_three_edges_then_silence_are_scored(rig):
    rig.configure(partitions=2, length="1s", idle_timeout="1s")
    rig.send(*at(0.1, 0.2, 0.3))
    assert rig.work().scores == 3


def test_every_record_is_accounted_for_and_the_groups_offset_moves(rig):
    rig.send(*at(1, 2, 1), b"junk", None, edge("2", ORIGIN + 3), {"watermark": ORIGIN + DAY})
    totals = rig.work()
    assert (totals.scores, totals.duplicates, totals.rejected) == (2, 1, 3)
    expected = [(3, "invalid_json"), (4, "tombstone"), (5, "id_conflict")]
    for rejected in (rig.read("rejected"), query(rig.archive, "FROM rejected").to_pylist()):
        assert [(each["offset"], each["reason"]) for each in rejected] == expected
    member = Consumer({"bootstrap.servers": rig.cluster.bootstrap, "group.id": rig.stream})
    assert member.committed([TopicPartition(rig.topics.edges, 0)], 10)[0].offset == 7
    member.close()


def test_unread_records_lost_to_retention_stop_the_worker_until_that_is_accepted(rig):
    rig.work()
    rig.send(*at(1, 2, 3), {"watermark": ORIGIN + DAY})
    rig.delete_edges_before(2)
    with pytest.raises(BrokerError, match=r"next offset to read is 0, but Kafka holds only 2 to 4"):
        rig.work()
    totals = rig.work(start=EARLIEST)
    assert (totals.scores, len(totals.gaps)) == (1, 1)
    assert query(rig.archive, "SELECT detail FROM gaps")["detail"].to_pylist() == totals.gaps


def test_from_latest_counts_only_at_the_first_start(rig):
    rig.send(*at(1))
    rig.work(start=StartPosition(float("inf")))
    rig.send(*at(2), {"watermark": ORIGIN + DAY})
    rig.work(start=StartPosition(float("inf")))
    assert [each["id"] for each in rig.read("scores")] == ["2"]


def test_archive_and_checkpoint_that_do_not_belong_together_are_refused(rig):
    rig.send(*at(1), {"watermark": ORIGIN + DAY})
    rig.work()
    shutil.move(rig.folder, moved := rig.folder.with_name("moved"))
    with pytest.raises(StorageError, match="lacks commit 1"):
        rig.work()

    rig.folder, rig.stream = moved, f"{rig.stream}-new"
    rig.configure()
    rig.send(*at(1, DAY), {"watermark": ORIGIN + 2 * DAY})
    with pytest.raises(StorageError, match="ahead of the checkpoint"):
        rig.work()
    totals = rig.work(start=EARLIEST)
    assert (totals.scores, totals.duplicates) == (1, 1)


def test_lost_checkpoints_are_made_good_from_the_archive_with_nothing_read_again(rig):
    rig.send(*at(1), b"junk", {"watermark": ORIGIN + DAY})
    rig.work()
    rig.delete_topic(rig.topics.checkpoints)
    rig.send(*at(DAY), {"watermark": ORIGIN + 2 * DAY})
    totals = rig.work(start=EARLIEST)
    assert (totals.scores, totals.duplicates, totals.rejected) == (1, 0, 0)


def test_input_topic_made_anew_is_not_read_from_the_old_offset(rig):
    rig.send(*at(1))
    rig.work()
    rig.delete_topic(rig.topics.edges)
    rig.send(*at(2, 3), {"watermark": ORIGIN + DAY})
    with pytest.raises(BrokerError, match="has been made anew"):
        rig.work()
    assert rig.work(start=EARLIEST).scores == 3


def test_users_own_topic_is_not_created(rig):
    rig.config = config_for(
        rig.recording, stream={"name": rig.stream}, topics={"edges": "misspelt"}
    )
    with pytest.raises(BrokerError, match="has no topic misspelt"):
        rig.work()


@pytest.mark.parametrize("scorer", ["trees", "deft+trees"])
def test_other_scorers_are_served_alike_across_a_restart(rig, scorer):
    config = config_for(rig.recording, train={"scorer": scorer, "epochs": 1}, trees={"rounds": 10})
    rig.model = fit(rig.recording, config)
    for half in (range(11), range(11, 20)):
        rig.replay(half)
        rig.work()
    rig.assert_scored_as_offline()


def test_edges_read_before_a_crash_are_neither_scored_again_nor_counted_late(rig, monkeypatch):
    async def die(self):
        raise ZeroDivisionError

    rig.configure(length="60s", grace="10s")
    rig.send(*at(5, 65, 59, 71))
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(ShardProcessor, "flush", die)  # after the commit of window 0
        rig.work()
    rig.send({"watermark": ORIGIN + 130})
    assert rig.work().late == 0
    assert [each["id"] for each in rig.read("scores")] == ["5", "59", "65", "71"]


def test_compressed_input_is_read(rig):
    for n, codec in enumerate(["gzip", "snappy", "lz4", "zstd"]):
        # Long, or the client would not bother to compress it.
        rig.send(edge(codec, ORIGIN + n, note="x" * 5_000), codec=codec)
    rig.send({"watermark": ORIGIN + DAY})
    rig.work()
    assert [each["id"] for each in rig.read("scores")] == ["gzip", "snappy", "lz4", "zstd"]


def test_odd_records_are_ordinary_and_bad_ones_hold_nothing_up(rig):
    odd = [
        edge("self", ORIGIN + 1, dst="a", amount=-5, unknown={"field": [1]}),
        edge("unseen", ORIGIN + 2, amount=0, features={"channel": "new"}),
        edge("much later", ORIGIN + 1_000_003),
    ]
    bad = [b"\xff\xfe", edge("ms", ORIGIN * 1_000), edge("future", ORIGIN * 2), b"[" * 900_000]
    rig.configure(length="1s", sections={"edges": {"message": {"time_unit": "s"}}})
    rig.send({"kind": "edge", "id": "nobody", "label": 1, "known_at": ORIGIN}, topic="labels")
    rig.send(*bad, *odd, {"watermark": ORIGIN + 1_000_004})
    assert rig.work().windows == 3
    assert [(each["id"], 0 < each["score"] < 1) for each in rig.read("scores")] == [
        (each["id"], True) for each in odd
    ]
    reasons = ["invalid_json", "invalid_time", "future_time", "too_large"]
    assert [each["reason"] for each in rig.read("rejected")] == reasons


def test_limit_of_open_windows_changes_no_score(rig):
    rig.configure(partitions=3, max_open=1)
    rig.replay()
    rig.work()
    rig.assert_scored_as_offline()


def test_worker_that_cannot_read_the_archive_never_joins_the_group(rig):
    rig.folder.write_text("not a folder")
    with pytest.raises(StorageError, match="cannot be read"):
        rig.work()
    assert rig.cluster.count_partitions(rig.topics.edges) == {}


def test_partition_that_is_added_later_becomes_a_shard(rig):
    rig.configure(sharding="partition")
    rig.send(*at(1), {"watermark": ORIGIN + DAY})
    rig.send(b"junk", topic="labels")
    rig.work()
    rig.cluster.widen(rig.topics.edges, 2)
    rig.send(*at(1), {"watermark": ORIGIN + DAY}, partition=1)
    rig.work()
    assert [(each["id"], each["shard"]) for each in rig.read("scores")] == [("1", 0), ("1", 1)]
    assert len(rig.read("rejected")) == 1


@pytest.mark.parametrize("order", [("none", "partition"), ("partition", "none")])
def test_sharding_cannot_be_changed(rig, order):
    rig.configure(partitions=2, sharding=order[0])
    rig.work()
    rig.configure(partitions=2, sharding=order[1])
    with pytest.raises(ConfigError, match=f"window.sharding was {order[0]}"):
        rig.work()


def test_producer_must_name_a_shard_once_a_sharded_worker_has_run(rig):
    rig.configure(partitions=2, sharding="partition")
    rig.work()
    with Producer(rig.cluster.bootstrap, stream=rig.stream) as producer:
        with pytest.raises(ConfigError, match="is sharded"):
            producer.send(Edge("0", "a", "b", ORIGIN))
        for n in range(10):
            producer.send(Edge(str(n), "a", "b", ORIGIN + n), shard=1)
        producer.watermark(ORIGIN + DAY, shard=1)
    rig.work()
    assert [each["shard"] for each in rig.read("scores")] == [1] * 10


def test_edges_that_a_wrong_mapping_rejected_can_be_read_again(rig, caplog):
    rig.send(*at(*range(100)), {"watermark": ORIGIN + DAY})
    rig.configure(sections={"edges": {"message": {"time": "when"}}}, grace="1h")
    assert rig.work().rejected == 100
    rig.configure(sections={"edges": {"message": {"amount": "cents"}}})
    assert rig.work(start=StartPosition(float("-inf"), reread=True)).scores == 100
    assert "has cents. Check edges.message.amount." in caplog.text
