"""Several workers, on one archive."""

from signal import SIGTERM

import pytest

from deftstream.pipeline.query import query
from tests.chaos.seaweed import seaweed

SHARDED = {"sharding": "partition"}


def holds(worker, *shards, times=1):
    for shard in shards:
        worker.says(f"Scoring shard {shard} ", times)


@pytest.mark.long
def test_shards_follow_workers_that_join_leave_and_die(trial):
    trial = trial(slices=30, window=SHARDED)
    first = trial.start()
    trial.feed(5)
    first.says("of shard 3:")

    second = trial.start()
    trial.feed(3)
    holds(second, 1, 3)
    trial.feed(4)
    second.says("of shard 3:")

    third = trial.start()
    trial.feed(2)
    holds(third, 2)
    trial.feed(3)
    third.says("of shard 2:")

    trial.feed(2)
    first.kill()
    holds(second, 0, 2)
    trial.feed(3)
    second.signal(SIGTERM)
    assert second.wait() == 0, second.log
    trial.feed(3)
    third.says("of shard 0:")
    third.signal(SIGTERM)
    assert third.wait() == 0, third.log

    trial.finish()
    by_shard = query(trial.archive, "SELECT DISTINCT shard FROM scores ORDER BY 1")
    assert by_shard["shard"].to_pylist() == [0, 1, 2, 3]


@pytest.fixture
def bucket(tmp_path, monkeypatch):
    with seaweed(tmp_path / "seaweed") as (uri, credentials):
        for name, value in credentials.items():
            monkeypatch.setenv(name, value)
        yield uri, credentials


@pytest.mark.long
def test_standby_goes_on_from_an_archive_in_s3(trial, bucket):
    uri, credentials = bucket
    trial = trial(slices=16, archive=uri)
    trial.environment |= credentials
    first = trial.start()
    trial.feed(6)
    first.says("Committed up to window 1")
    standby = trial.start()
    standby.says("Standing by")
    trial.feed(4)
    first.kill()
    trial.feed(4)
    standby.says("Committed up to window")
    standby.signal(SIGTERM)
    assert standby.wait() == 0, standby.log
    trial.finish()

    trial.environment["AWS_SECRET_ACCESS_KEY"] = "not-the-key"
    refused = trial.start()
    assert refused.wait() == 2
    assert "Error: The archive cannot be read" in refused.log
    assert "not-the-key" not in refused.log
