"""Compaction changes where rows are, and nothing that any reader sees."""

import re
import shutil
from itertools import pairwise
from pathlib import Path

import pyarrow.compute as pc
import pytest

from deftstream.pipeline import query as querying
from deftstream.pipeline.archive import ARCHIVED, Archive, StateSnapshot, Store, thin_out
from deftstream.pipeline.checkpoints import ArchiveReplay, compact, compaction, snapshots
from deftstream.pipeline.config import Home
from deftstream.pipeline.erasure import forgetting
from deftstream.pipeline.explain import find_score
from deftstream.pipeline.maintenance import back_up
from deftstream.pipeline.query import query
from deftstream.streams.errors import ConfigError, StorageError
from tests.pipeline.checkpoints.steps import differences, write
from tests.support import config_for, fit, reloaded

pytestmark = pytest.mark.slow

COMMITS = 41


@pytest.fixture(autouse=True)
def short_segments(monkeypatch):
    """Of four commits, so that a small archive has segments of two lengths."""
    monkeypatch.setattr(compaction, "_SHORTEST", 4)
    monkeypatch.setattr(compaction, "_LEFT_ALONE", 4)


def short_windows(recording, **sections):
    sections |= {"window": {"length": "8h"}, "history": {"features": "v1"}, "trees": {"rounds": 10}}
    return config_for(recording, train={"scorer": "trees", "split": "30/15"}, **sections)


@pytest.fixture(scope="module")
def config(recording):
    return short_windows(recording)


@pytest.fixture(scope="module")
def model(recording, config):
    return reloaded(fit(recording, config), config)


@pytest.fixture(scope="module")
def unmerged(config, model, recording, tmp_path_factory):
    archive = Archive(str(tmp_path_factory.mktemp("unmerged")), config.axis)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(snapshots, "SNAPSHOT_EVERY_STEPS", 5)
        write(archive, config, model, recording, range(COMMITS))
    return archive


@pytest.fixture
def archive(unmerged, config, tmp_path):
    return Archive(str(shutil.copytree(str(unmerged), tmp_path / "archive")), config.axis)


def contents(archive):
    last = archive.last()
    tables = {name: archive.select(last.retained, name) for name in ARCHIVED}
    return tables, list(archive.commits(last))


def files(archive):
    return archive.store.files_under("")


def test_every_reader_sees_what_it_saw(archive, unmerged, config, model, monkeypatch):
    monkeypatch.setattr(compaction, "_GROUP_BYTES", 20_000)
    assert compact(archive)
    assert archive.segments.known == [range(32), range(32, 36)]
    after, before = (sum("/working/" not in f for f in files(it)) for it in (archive, unmerged))
    assert after < before / 4
    assert contents(archive) == contents(unmerged)
    for commit in reversed(contents(unmerged)[1]):
        assert all(archive.rows(commit, t) == unmerged.rows(commit, t) for t in commit.tables)
    for commits in (range(5, 9), range(30, 38), range(0)):
        wanted = (commits, "scores", pc.field("score") > 0.01, ["id", "time"])
        assert archive.select(*wanted) == unmerged.select(*wanted)
    for sql in ("FROM scores ORDER BY id", 'FROM windows ORDER BY "window"', "FROM labels"):
        assert query(archive, sql) == query(unmerged, sql)
    id = unmerged.select(range(3, 9), "scores")["id"][0].as_py()
    assert find_score(archive, "edge", id) == find_score(unmerged, "edge", id)
    assert differences(archive, config, {model.version: model}, range(10**6)) == []


class Killed(BaseException):
    pass


@pytest.mark.parametrize(
    ("step", "path"),
    [
        ("move", "0-0+3/scores.parquet"),  # among the first segment's tables
        ("move", "0-0+3.json"),  # as it is about to be whole
        ("delete", "manifests/0+2.json"),  # among the commits that it holds
        ("move", "0-0+31/scores.parquet"),  # among the tables of a segment of segments
        ("delete_folder", "8-0+11"),  # among the segments that that one holds
    ],
)
def test_a_kill_at_any_step_loses_nothing_and_the_next_run_finishes(
    archive, unmerged, monkeypatch, step, path
):
    original = getattr(Store, step)

    def mortal(store, *paths):
        if re.search(f"{path}$", paths[-1]):
            raise Killed
        return original(store, *paths)

    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr(Store, step, mortal)
        compact(archive)
    assert contents(archive) == (expected := contents(unmerged))
    assert compact(archive) and contents(archive) == expected
    folders = {file.split("/")[2][:25] for file in files(archive) if "/segments/" in file}
    assert len(folders) == 2 and not any(file.endswith(".draft") for file in files(archive))
    assert len(list(Path(str(archive)).glob("shard-0/commits/*"))) == COMMITS - 36


def test_a_query_whose_files_go_runs_again_and_compaction_waits_for_it(archive, monkeypatch):
    expected, connect, finished = query(archive, "FROM scores"), querying._connect, []

    def compacting(*arguments):
        database = connect(*arguments)
        finished.append(compact(archive.for_shard(0)))
        return database

    monkeypatch.setattr(querying, "_connect", compacting)
    assert query(archive, "FROM scores") == expected
    assert finished == [True, False] and not archive.segments.is_leased()


def test_a_reader_that_is_under_way_follows_the_rows(archive, unmerged):
    for commit in archive.commits(archive.last()):
        if commit.sequence == 3:
            compact(archive.for_shard(0))
        assert archive.rows(commit, "edges") == unmerged.rows(commit, "edges")


@pytest.mark.parametrize("merged", [False, True])
def test_damage_is_reported_with_its_file_and_never_returned(archive, merged):
    assert not merged or compact(archive)
    last = archive.last()
    path = Path(archive.store.locate(archive.files(range(1), ["scores"])["scores"][0]))
    with archive.store.parquet(str(path.relative_to(str(archive)))) as parquet:
        column = parquet.metadata.row_group(0).column(parquet.schema.names.index("score"))
    data = bytearray(path.read_bytes())
    data[column.data_page_offset + column.total_compressed_size - 1] ^= 1
    path.write_bytes(data)
    for read in (
        lambda: query(archive, "SELECT sum(score) FROM scores"),
        lambda: archive.select(last.retained, "scores"),
        lambda: merged or compact(archive),
    )[: 2 if merged else 3]:
        with pytest.raises(StorageError, match=f"{path}.*checksum"):
            read()


def test_a_manifest_that_is_still_empty_is_not_there_yet(archive):
    archive.store.write(f"shard-0/manifests/{COMMITS:012}.json", b"")
    assert (archive.commit(COMMITS), archive.last().sequence) == (None, COMMITS - 1)


def test_retention_removes_whole_segments_and_no_more(config, model, recording, tmp_path):
    config = short_windows(recording, storage={"retention": "12d"})
    archive = Archive(str(tmp_path), config.axis)
    write(archive, config, model, recording, range(60), compacting=True)
    last, segments = archive.last(), archive.segments.listed(whole=False)
    assert segments and 0 < last.start <= min(segments[0].start, archive.unmerged()[0])
    assert min(query(archive, "FROM windows")["window"].to_pylist()) >= last.base.first_open
    assert differences(archive, config, {model.version: model}, range(10**6)) == []


def test_forget_reaches_into_segments(archive, config, model, tmp_path):
    compact(archive)
    account = archive.select(range(4), "edges")["dst"][0].as_py()
    sql = f"SELECT count(*) FROM {{}} WHERE '{account}' IN (src, dst)"
    had, home = query(archive, sql.format("edges"))[0][0].as_py(), Home(tmp_path)
    Path(str(archive), archive.segments.folder(range(32)), "left.draft").write_text(account)
    assert forgetting.plan(home, config, [account]).rows["edges"] == had > 0
    forgetting.begin(home, config, [account])
    assert not compact(archive)
    assert forgetting.finish(home, config)[0].rows["edges"] == had
    assert [query(archive, sql.format(t))[0][0].as_py() for t in ("edges", "scores")] == [0, 0]
    assert not any(file.endswith(".draft") for file in files(archive))
    assert differences(archive, config, {model.version: model}, range(10**6)) == []


def test_an_old_window_is_replayed_from_a_snapshot_near_it(archive, config):
    last = archive.last()
    for age in (4, 10, 20):
        window = last.progress.first_open - age
        snapshot = ArchiveReplay(archive, config, last, range(window, window + 1)).snapshot
        assert 0 <= window - snapshot.first_open <= max(age / 2, 6)
    assert all(map(archive.store.exists, last.working_files))


@pytest.mark.parametrize("most", [0, 1, 5, 100])
def test_snapshots_thin_out_with_age(most):
    earlier, latest = [], StateSnapshot(0, 0, None, {})
    for n in range(1, 3_000):
        earlier = thin_out([*earlier, latest], latest := StateSnapshot(n, n, None, {}), most)
    assert min(most, 20) <= len(earlier) <= min(most, 35)
    for before, after in pairwise([*earlier, latest] if most == 100 else []):
        assert after.first_open - before.first_open <= max((3_000 - after.first_open) / 2, 1)


def test_a_backup_follows_the_archive_and_copies_only_what_is_new(
    archive, config, model, recording, tmp_path
):
    saved, place = Archive(str(tmp_path / "backup"), config.axis), str(tmp_path / "backup")
    archive.store.write("trainer/agenda.json", b"{}")
    assert back_up(archive, place).commits == {0: COMMITS - 1}
    assert back_up(archive, place).copied_files == 0
    write(archive, config, model, recording, range(COMMITS, COMMITS + 4), compacting=True)
    report = back_up(archive, place)
    assert 0 < report.copied_files < report.files
    assert files(saved) == ["backup.json", *files(archive)] and contents(saved) == contents(archive)


def test_a_backup_overwrites_nothing_that_is_not_its_own(archive, unmerged, tmp_path):
    (tmp_path / "papers").mkdir()
    (tmp_path / "papers/thesis.txt").write_text("mine")
    back_up(archive, place := str(tmp_path / "backup"))
    for source, target, cause in [
        (archive, str(tmp_path / "papers"), "neither empty nor a backup"),
        (unmerged, place, "neither empty nor a backup"),
        (archive, f"{archive}/inside", "within the archive"),
    ]:
        with pytest.raises(ConfigError, match=cause):
            back_up(source, target)
    archive.store.delete(f"shard-0/manifests/{COMMITS - 1:012}.json")
    with pytest.raises(ConfigError, match="ahead of the archive"):
        back_up(archive, place)
