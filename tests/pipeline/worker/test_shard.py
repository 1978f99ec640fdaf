"""The worker on the real broker, judged by a plain client."""

import asyncio
import shutil
from collections import Counter

import pytest
from confluent_kafka import Consumer, TopicPartition
from confluent_kafka.admin import AdminClient

from deftstream.pipeline.archive.archive import Archive
from deftstream.pipeline.archive.query import query
from deftstream.pipeline.worker.run import run_worker
from deftstream.streams.errors import BrokerError, StorageError
from deftstream.streams.kafka.replay import Replay
from deftstream.streams.kafka.transactions import Interrupted, Transactor
from tests import plain_client
from tests.support import config_for, edge, fit, scores_of

ORIGIN = 1_704_067_200
DAY = 86_400


class Rig:
    def __init__(self, cluster, stream, recording, model, folder):
        self.cluster, self.stream, self.recording, self.model = cluster, stream, recording, model
        self.folder = folder
        self.configure()

    def configure(self, partitions=1, **window):
        window = {"idle_timeout": "300ms"} | window
        self.config = config_for(
            self.recording,
            stream={"name": self.stream},
            window=window,
            kafka={"partitions": partitions},
        )
        self.topics = self.config.topic_names
        self.archive = Archive(str(self.folder), self.config.axis)

    def send(self, *records):
        self.cluster.create_topics(self.topics, self.config.kafka.partitions)
        plain_client.send(self.cluster.bootstrap, self.topics.edges, records)

    def replay(self, windows=range(20)):
        self.send()
        replay = Replay(self.recording, self.config.spec, self.config.encoder, windows)
        asyncio.run(replay.run(self.cluster, self.topics))

    def work(self, **options):
        arguments = self.config, self.cluster, str(self.folder), self.model, asyncio.Event()
        return asyncio.run(asyncio.wait_for(run_worker(*arguments, until_idle=True, **options), 90))

    def read(self, name):
        return plain_client.values(self.cluster.bootstrap, getattr(self.topics, name))

    def delete_edges_before(self, offset):
        admin = AdminClient({"bootstrap.servers": self.cluster.bootstrap})
        for done in admin.delete_records([TopicPartition(self.topics.edges, 0, offset)]).values():
            done.result()

    def delete_topic(self, topic):
        admin = AdminClient({"bootstrap.servers": self.cluster.bootstrap})
        admin.delete_topics([topic])[topic].result()
        while topic in admin.list_topics(timeout=10).topics:
            pass

    def assert_scored_as_offline(self):
        expected = scores_of(self.recording, self.config, self.model).select(
            ["id", "window", "score"]
        )
        expected = Counter(tuple(row.values()) for row in expected.to_pylist())
        for scores in (self.read("scores"), query(self.archive, "FROM scores").to_pylist()):
            assert (
                Counter((each["id"], each["window"], each["score"]) for each in scores) == expected
            )


@pytest.fixture
def rig(cluster, stream, recording, model, tmp_path):
    return Rig(cluster, stream, recording, model, tmp_path / "archive")


def at(*seconds):
    return [edge(str(each), ORIGIN + each) for each in seconds]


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
        "reasons": [],
        "amount": alerts[0]["amount"],
    }
    assert alerts[0] == by_id[alerts[0]["id"]] | extra
    summaries = rig.read("windows")
    assert [(each["window"], each["edges"]) for each in summaries] == [(n, 300) for n in range(20)]
    assert (summaries[1]["start"], len(summaries[1]["filters"])) == (
        "2024-01-02T00:00:00.000000Z",
        3,
    )


@pytest.mark.parametrize("after", ["files", "transaction"])
def test_crash_between_two_steps_of_a_commit_loses_and_repeats_nothing(rig, monkeypatch, after):
    commit = Transactor.commit

    async def crash(self, outputs, *rest):
        if not outputs[0].values or after == "transaction":
            await commit(self, outputs, *rest)
        if outputs[0].values:
            raise ZeroDivisionError

    rig.replay(range(10))
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Transactor, "commit", crash)
        rig.work()
    assert len(query(rig.archive, "FROM scores")) == 0
    rig.replay(range(10, 20))
    rig.work()
    rig.assert_scored_as_offline()


def test_commit_of_unknown_outcome_is_settled_without_a_restart(rig, monkeypatch):
    commit, answers_lost = Transactor.commit, []

    async def lose_the_answer(self, outputs, *rest):
        await commit(self, outputs, *rest)
        if outputs[0].values and not answers_lost:
            answers_lost.append(True)
            raise Interrupted("A test.")

    monkeypatch.setattr(Transactor, "commit", lose_the_answer)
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
    assert rig.work(start_ms=float("-inf")).scores == 1


def test_from_latest_counts_only_at_the_first_start(rig):
    rig.send(*at(1))
    rig.work(start_ms=float("inf"))
    rig.send(*at(2), {"watermark": ORIGIN + DAY})
    rig.work(start_ms=float("inf"))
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
    totals = rig.work(start_ms=float("-inf"))
    assert (totals.scores, totals.duplicates) == (1, 1)


def test_lost_checkpoints_are_made_good_from_the_archive_with_nothing_read_again(rig):
    rig.send(*at(1), b"junk", {"watermark": ORIGIN + DAY})
    rig.work()
    rig.delete_topic(rig.topics.checkpoints)
    rig.send(*at(DAY), {"watermark": ORIGIN + 2 * DAY})
    totals = rig.work(start_ms=float("-inf"))
    assert (totals.scores, totals.duplicates, totals.rejected) == (1, 0, 0)


def test_input_topic_made_anew_is_not_read_from_the_old_offset(rig):
    rig.send(*at(1))
    rig.work()
    rig.delete_topic(rig.topics.edges)
    rig.send(*at(2, 3), {"watermark": ORIGIN + DAY})
    with pytest.raises(BrokerError, match="has been made anew"):
        rig.work()
    assert rig.work(start_ms=float("-inf")).scores == 3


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
