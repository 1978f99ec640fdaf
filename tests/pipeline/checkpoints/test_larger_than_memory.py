"""A stream whose history is in runs gives the scores of one that has it all in memory."""

import errno
import os
import shutil
from dataclasses import replace

import pyarrow.compute as pc
import pytest

from deftstream.pipeline.archive import Store
from deftstream.pipeline.checkpoints import snapshots
from deftstream.pipeline.query import query
from deftstream.pipeline.state.storage import layered_table, run
from deftstream.streams.errors import StorageError
from tests.pipeline.checkpoints.steps import differences, fill
from tests.support import scores_of


@pytest.fixture
def tight(config, tmp_path, monkeypatch):
    """Each commit takes a snapshot, and no run is so small that a flush takes it in."""
    monkeypatch.setattr(snapshots, "SNAPSHOT_EVERY_STEPS", 2)
    monkeypatch.setattr(layered_table, "_SMALL_RUN", 0)
    runtime = replace(config.runtime, memory="1MB", disk=str(tmp_path / "state"))
    return replace(config, runtime=runtime)


@pytest.fixture
def assert_scored(archive, config, model, recording):
    def check(windows):
        expected = scores_of(recording, config, model).filter(pc.field("window") < windows)
        stored = query(archive, 'SELECT score FROM scores ORDER BY "window", time, id')
        assert stored["score"] == expected["score"]

    return check


def test_snapshots_share_their_runs_and_need_no_local_file(
    archive, tight, model, recording, tmp_path, assert_scored
):
    before = fill(archive, tight, model, recording, range(5)).snapshot
    shutil.rmtree(tmp_path / "state")
    after = fill(archive, tight, model, recording, range(5, 6)).snapshot
    assert after.files["ledger"][:-1] == before.files["ledger"] != []
    fill(archive, tight, model, recording, range(6, 9))
    assert_scored(9)
    assert differences(archive, tight, {model.version: model}, range(7, 9)) == []


def test_runs_of_an_archive_elsewhere_are_fetched_only_if_there_is_no_copy(
    archive, tight, model, recording, tmp_path, monkeypatch, assert_scored
):
    fetched, read_chunks = [], Store.read_chunks
    monkeypatch.setattr(Store, "shares_disk_with", lambda *_: False)
    monkeypatch.setattr(Store, "read_chunks", lambda *a: fetched.append(a[1]) or read_chunks(*a))
    last = fill(archive, tight, model, recording, range(3))
    assert fetched == []
    shutil.rmtree(tmp_path / "state")
    fill(archive, tight, model, recording, range(3, 5))
    assert sorted(fetched) == sorted(last.snapshot.all_files)
    for copy in (tmp_path / "state/shard-0").iterdir():  # as a power cut may leave them
        copy.unlink()
        copy.write_bytes(bytes(800))
    fill(archive, tight, model, recording, range(5, 6))
    assert_scored(6)


def test_a_full_disk_stops_the_commit_and_loses_nothing(
    archive, tight, model, recording, monkeypatch, assert_scored
):
    def no_room(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    last = fill(archive, tight, model, recording, range(3))
    with monkeypatch.context() as patch, pytest.raises(StorageError, match="state: No space left"):
        patch.setattr(os, "pwrite", no_room)
        fill(archive, tight, model, recording, range(3, 4))
    assert archive.last() == last
    fill(archive, tight, model, recording, range(3, 5))
    assert_scored(5)


def test_verify_names_a_damaged_run(archive, tight, model, recording, tmp_path, monkeypatch):
    monkeypatch.setattr(run, "_CHECKED_WHOLE", 0)
    file = fill(archive, tight, model, recording, range(3)).snapshot.files["ledger"][0]
    path = tmp_path / "archive" / file
    path.write_bytes(path.read_bytes()[:-16] + bytes(16))
    with pytest.raises(StorageError, match=f"{file} is damaged"):
        differences(archive, tight, {model.version: model})
