import asyncio
import time
from dataclasses import replace

import pyarrow as pa
import pytest

from deftstream.streams.errors import BrokerError, ConfigError
from deftstream.streams.ingest.serde import Encoder
from deftstream.streams.kafka import Replay, declare_sharding, offsets_at
from deftstream.streams.records import TimeAxis
from deftstream.streams.windowing import WindowSpec
from tests import plain_client
from tests.support import recording_of

SPEC, ENCODER = WindowSpec(10, grace=2), Encoder(TimeAxis("step"))
RECORDING = recording_of(
    [(str(time), "a", "b", time, None) for time in (35, 11, 12, 25)],
    [("edge", "11", 1, known_at) for known_at in (0, 21, 99)],
)


def test_replay_is_held_until_its_last_window_can_close(cluster, topics):
    sent = asyncio.run(Replay(RECORDING, SPEC, ENCODER, range(1, 3)).run(cluster, topics))
    assert sent == {"edges": 3, "nodes": 0, "labels": 2}
    records = plain_client.values(cluster.bootstrap, topics.edges)
    assert records[0] == {"watermark": 10, "hold": True}
    assert [each for each in records if "hold" not in each and "id" not in each] == [
        {"watermark": 32}
    ] * 2
    assert sorted(each["id"] for each in records if "id" in each) == ["11", "12", "25"]


def test_consecutive_ranges_send_every_record_once():
    parts = [Replay(RECORDING, SPEC, ENCODER, windows) for windows in (range(1, 2), range(2, 4))]

    def sent(kind, column):
        return [pa.concat_tables(part.rows(kind))[column].to_pylist() for part in parts]

    assert sent("edges", "time") == [[11, 12], [25, 35]]
    assert sent("labels", "known_at") == [[0], [21, 99]]


def test_labels_that_are_not_known_yet_are_kept_back_and_counted(cluster, topics):
    replay = Replay(RECORDING, SPEC, ENCODER, range(1, 4), known_by=21)
    assert (asyncio.run(replay.run(cluster, topics))["labels"], replay.count_kept_back()) == (2, 1)
    sent = plain_client.values(cluster.bootstrap, topics.labels)
    assert [each["known_at"] for each in sent] == [0, 21]


def test_a_shards_replay_leaves_the_other_partitions_and_their_watermarks_alone(cluster, topics):
    replay = Replay(RECORDING, SPEC, ENCODER, range(1, 4), shard=1)
    assert asyncio.run(replay.run(cluster, topics))["edges"] == 4
    ends = offsets_at(cluster, [topics.edges], time.time() * 1e3 + 1e6)[topics.edges]
    assert ends[0] == 0 and ends[1] > 4
    with pytest.raises(BrokerError, match="has no partition 2"):
        asyncio.run(replace(replay, shard=2).run(cluster, topics))


def test_replay_without_a_shard_is_refused_by_a_sharded_stream(cluster, topics):
    declare_sharding(cluster, topics.checkpoints, sharded=True)
    with pytest.raises(ConfigError, match="give --shard"):
        asyncio.run(Replay(RECORDING, SPEC, ENCODER, range(1, 4)).run(cluster, topics))


def test_speed_paces_the_replay(cluster, topics):
    began = time.monotonic()
    sent = asyncio.run(Replay(RECORDING, SPEC, ENCODER, range(1, 4), speed=30).run(cluster, topics))
    assert time.monotonic() - began >= 1
    assert sent == {"edges": 4, "nodes": 0, "labels": 3}
