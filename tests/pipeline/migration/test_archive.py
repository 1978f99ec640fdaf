"""The releases' archives are migrated alike however often the work is cut short, or doubled.

`tests/release/` shows that a migrated home gives the release's answers.
"""

import hashlib
import json
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from deftstream.pipeline.archive import Archive, Store
from deftstream.pipeline.maintenance import back_up
from deftstream.pipeline.migration import archive as migration, migrate, open_home
from deftstream.pipeline.query import query
from deftstream.streams.errors import ConfigError, StorageError
from tests.release.stream import RELEASES, Stream, read_json

FIRST, SECOND = (release / "edge" for release in RELEASES[:2])


class Killed(BaseException):
    pass


def copy_of(fixture, folder):
    shutil.copytree(fixture / "home", folder, ignore=shutil.ignore_patterns("mlflow", "champions"))
    return open_home(folder)


def archive_of(home):
    config = home.config()
    return Archive(home.archive_uri(config), config.axis)


def contents(home):
    files = (each for each in home.folder.rglob("*") if each.is_file())
    return {str(each.relative_to(home.folder)): each.read_bytes() for each in files}


def last_manifest(home):
    return max(home.folder.glob("archive/shard-0/manifests/*.json"))


@pytest.fixture(autouse=True)
def no_flushes(monkeypatch):
    monkeypatch.setattr(Store, "_sync", lambda *_: None)


@contextmanager
def killed_at(write):
    """From that write on, nothing reaches the disk. A file that was being written is left half."""
    writes, writing = count(), Store._writing

    def step():
        if next(writes) >= write:
            raise Killed

    @contextmanager
    def half_written(store, file):
        if (number := next(writes)) > write:
            raise Killed
        with writing(store, file) as sink:
            yield sink
        if number == write:
            path = Path(store.locate(file))
            path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
            raise Killed

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(migration, "_WRITERS", 1)
        patch.setattr(Store, "_writing", half_written)
        steps = [(Store, "move"), (Store, "delete"), (Store, "delete_folder"), (Path, "replace")]
        for owner, name in steps:
            act = getattr(owner, name)
            patch.setattr(owner, name, lambda *given, act=act: step() or act(*given))
        yield


@pytest.mark.parametrize(
    ("fixture", "every"),
    [(FIRST, 1), (SECOND, 17), pytest.param(SECOND, 1, marks=pytest.mark.long)],
)
def test_a_migration_that_is_killed_at_any_write_is_finished_by_the_next(fixture, every, tmp_path):
    migrate(whole := copy_of(fixture, tmp_path / "whole"))
    expected = contents(whole)
    for write in count(0, every):
        home, was_killed = copy_of(fixture, tmp_path / "cut"), True
        with suppress(Killed), killed_at(write):
            migrate(home)
            was_killed = False
        migrate(open_home(home.folder))
        assert contents(home) == expected, write
        shutil.rmtree(home.folder)
        if not was_killed:
            break
    assert write > 20


def test_all_but_policies_are_rewritten_once(tmp_path):
    home = copy_of(SECOND, tmp_path / "home")
    assert migrate(home) > 20
    records = {file: read_json(file) for file in home.folder.glob("archive/**/*.json")}
    old = [file for file, record in records.items() if record["v"] != 2]
    assert {(file.parent.name, len(file.stem)) for file in old} == {("policies", 32)}
    [segment] = home.folder.glob("archive/shard-0/segments/*/manifests.parquet")
    assert {json.loads(each)["v"] for each in pq.read_table(segment)[0].to_pylist()} == {2}
    assert read_json(Path(f"{segment.parent}.json"))["sizes"]["manifests"] == segment.stat().st_size
    before = read_json(SECOND / "home/archive/trainer/agenda.json")
    assert records[home.folder / "archive/trainer/agenda.json"]["next_windows"] == before["watched"]
    assert migrate(open_home(home.folder), thorough=True) == 0


def test_processes_that_start_together_all_succeed(tmp_path):
    migrate(alone := copy_of(SECOND, tmp_path / "alone"))
    home = copy_of(SECOND, tmp_path / "together")
    with ThreadPoolExecutor(4) as processes:
        list(processes.map(migrate, [home] * 4))
    assert contents(home) == contents(alone)


def test_other_settings_are_refused_before_history_is_converted_under_them(tmp_path, monkeypatch):
    home = copy_of(FIRST, tmp_path / "home")
    monkeypatch.setenv("DEFTSTREAM_HISTORY__HALF_LIVES", "[3]")
    with pytest.raises(ConfigError, match=r"half_lives was \[1.0, 5.0\].*deftstream migrate"):
        migrate(home)
    assert read_json(last_manifest(home))["v"] == 1


def test_only_a_worker_migrates_beside_an_old_one(tmp_path):
    home = copy_of(SECOND, tmp_path / "home")
    beat = {"shard": 0, "samples": [[time.time(), 0, 0]], "stopped": False, "v": 1}
    archive_of(home).store.write("heartbeats/shard-0.json", json.dumps(beat).encode())
    before = contents(home)
    assert Stream(home.folder).run("query", "SELECT count(*) AS n FROM scores")[0]["n"] > 0
    with pytest.raises(ConfigError, match="a worker of an earlier release is using it"):
        migrate(home)
    assert contents(home) == before
    migrate(home, take_over=True)
    assert read_json(last_manifest(home))["v"] == 2
    assert not list(home.folder.glob("archive/heartbeats/*.json"))


def test_a_commit_that_an_old_worker_makes_after_the_migration_is_migrated_too(tmp_path):
    migrate(whole := copy_of(SECOND, tmp_path / "whole"))
    home = copy_of(SECOND, tmp_path / "home")
    checkpoint = (manifest := last_manifest(home)).read_bytes()
    manifest.unlink()
    migrate(home)
    manifest.write_bytes(checkpoint)
    with pytest.raises(StorageError, match="run `deftstream migrate`"):
        archive_of(home).last().snapshot_before(100, [])
    read = migration.read_checkpoint(checkpoint, "Kafka", archive_of(home), home.config())
    assert read == archive_of(home).last() == archive_of(whole).last()


def test_a_checkpoint_ahead_of_the_manifests_takes_their_snapshots(tmp_path):
    home = copy_of(FIRST, tmp_path / "home")
    ahead = read_json(manifest := last_manifest(home))
    ahead["snapshot"] |= {"sequence": ahead["sequence"], "files": {"ledger": "never-converted"}}
    manifest.unlink()
    archive, data = archive_of(home), json.dumps(ahead).encode()
    checkpoint = migration.read_checkpoint(data, "Kafka", archive, home.config())
    assert (checkpoint.sequence, checkpoint.snapshot) == (5, archive.last().snapshot)
    archive.publish(checkpoint)
    assert migration.read_checkpoint(data, "Kafka", archive, home.config()) == archive.last()
    assert all(map(archive.store.exists, archive.last().working_files))


def test_a_commit_keeps_the_name_that_a_rebuild_has_given_it(tmp_path):
    """The release named it by a hash, in another archive than the one that the checkpoint meets."""
    migrate(home := copy_of(SECOND, tmp_path / "home"))
    data = read_json(SECOND / "kafka.json")["checkpoints"][0]["value"].encode()
    rebuilt = Archive(str(tmp_path / "rebuilt"), home.config().axis)
    checkpoint = migration.read_checkpoint(data, "Kafka", rebuilt, home.config())
    assert checkpoint.id == archive_of(home).last().id == hashlib.sha256(data).hexdigest()[:32]


def test_a_backup_of_format_1_is_brought_up_to_date(tmp_path):
    home = copy_of(SECOND, tmp_path / "home")
    archive, backup = archive_of(home), shutil.copytree(home.folder / "archive", tmp_path / "copy")
    (backup / "backup.json").write_text(json.dumps({"of": str(archive), "v": 1}))
    migrate(home)
    back_up(archive, str(backup))
    saved, sql = Archive(str(backup), archive.axis), "SELECT count(*) FROM scores"
    assert not migration.is_due(saved) and saved.last() == archive.last()
    assert query(saved, sql) == query(archive, sql)
