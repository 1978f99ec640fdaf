"""The journal by itself: what outlasts a power cut, and what a request waits for."""

import fcntl
import json
import os
import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from deftstream.pipeline.services.serve.journal import (
    ARCHIVE,
    KAFKA,
    PLACES,
    WORKER,
    Answered,
    JournalEntry,
    OutboxEntry,
    open_journal,
)
from deftstream.streams.errors import StorageError


def entry(id, answer=b"first"):
    edge = json.dumps({"id": id}).encode()
    unsent = OutboxEntry(edge, answer, b'{"shard": 0}', b"")
    return JournalEntry(Answered(0, id, edge, 1, answer), unsent)


def unsent_ids(journal, after=0):
    return [json.loads(each.edge)["id"] for each in journal.unsent(after, 10**6)[1]]


class Disk:
    """What a power cut would leave of a journal's folder: only what has been flushed."""

    def __init__(self, folder, monkeypatch):
        self.folder, self.flushed, self.flushes, pwrite = folder, {}, 0, os.pwrite

        def noting(descriptor, data, offset):
            written = pwrite(descriptor, data, offset)
            is_flushed = fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_DSYNC
            for file in folder.glob("*-log?") if is_flushed else ():
                if os.path.samestat(file.stat(), os.fstat(descriptor)):
                    self.flushed[file.name], self.flushes = file.read_bytes(), self.flushes + 1
            return written

        monkeypatch.setattr(os, "pwrite", noting)

    def after_power_cut(self, place):
        """SQLite's own log is taken as lost, and a truncation as having reached the disk."""
        place.mkdir()
        shutil.copy(self.folder / "0.sqlite", place)
        for name, data in self.flushed.items():
            is_kept = (self.folder / name).read_bytes().startswith(data)
            (place / name).write_bytes(data if is_kept else b"")
        return open_journal(place)


def test_every_recorded_answer_outlasts_a_power_cut(tmp_path, monkeypatch):
    disk, ids = Disk(tmp_path / "serve", monkeypatch), []
    with open_journal(disk.folder) as journal:
        for n in range(12):
            group = [f"{n}-{k}" for k in range(1 + 70 * (n % 3))]
            journal.record(list(map(entry, group)))
            ids += group
            if n % 4 == 1:
                journal.sync()
            if n % 3 == 1:
                journal.marks[KAFKA] = len(ids)
            with disk.after_power_cut(tmp_path / str(n)) as reopened:
                assert unsent_ids(reopened) == ids
                assert all(reopened.find(0, id)[1] == b"first" for id in ids)
        assert disk.flushes == 12  # one for each group


def test_without_durability_a_power_cut_loses_only_what_came_after_a_sync(tmp_path, monkeypatch):
    disk = Disk(tmp_path / "serve", monkeypatch)
    with open_journal(disk.folder, durable=False) as journal:
        journal.record([entry("a")])
        journal.sync()
        journal.record([entry("b")])
        with disk.after_power_cut(tmp_path / "after") as reopened:
            assert (unsent_ids(reopened), disk.flushes) == (["a"], 0)


@pytest.mark.parametrize("tear", [lambda data: data[:-3], lambda data: data[:-9] + bytes(4_096)])
def test_a_write_that_was_cut_short_loses_only_itself(tmp_path, tear):
    with open_journal(tmp_path / "serve") as journal:
        journal.record([entry("a")])
        journal.record([entry("b"), entry("c")])
        log = Path(shutil.copytree(tmp_path / "serve", tmp_path / "torn")) / "0.sqlite-log0"
    log.write_bytes(tear(log.read_bytes()))
    with open_journal(tmp_path / "torn") as journal:
        journal.record([entry("d")])
        shutil.copytree(tmp_path / "torn", tmp_path / "again")
    with open_journal(tmp_path / "again") as journal:
        assert (unsent_ids(journal), journal.find(0, "b")) == (["a", "d"], None)


def test_what_is_left_in_a_log_that_is_written_over_comes_back_once(tmp_path):
    with open_journal(tmp_path / "serve") as journal:
        for ids in ("abc", "de"):
            for id in ids:
                journal.record([entry(id)])
            journal.marks[KAFKA] = journal.last
            journal.sync()
        journal.record([entry("f")])  # just where "a" was, so "b" and "c" are still whole
        shutil.copytree(tmp_path / "serve", tmp_path / "killed")
    with open_journal(tmp_path / "killed") as journal:
        assert (unsent_ids(journal), journal.marks[KAFKA]) == (list("abcdef"), 5)


def test_an_answer_that_cannot_be_flushed_is_not_kept(tmp_path, monkeypatch):
    def failing(*arguments, pwrite=os.pwrite):
        pwrite(*arguments)
        raise OSError(28, "No space left on device")

    with open_journal(tmp_path / "serve") as journal:
        with monkeypatch.context() as patch, pytest.raises(StorageError, match="No space"):
            patch.setattr(os, "pwrite", failing)
            journal.record([entry("a")])
        assert journal.find(0, "a") is None
        shutil.copytree(tmp_path / "serve", tmp_path / "killed")
    with open_journal(tmp_path / "killed") as journal:
        assert unsent_ids(journal) == []


def test_requests_go_on_while_upkeep_waits_for_the_database(tmp_path):
    with (
        open_journal(tmp_path) as journal,
        ThreadPoolExecutor(1) as threads,
        closing(sqlite3.connect(tmp_path / "0.sqlite")) as other,
    ):
        journal.record([entry("old")])
        journal.sync()
        other.execute("BEGIN IMMEDIATE")  # no write and no checkpoint can be had until it ends
        journal.record([entry("waiting")])
        upkeep = threads.submit(journal.sync)
        for n in range(50):
            journal.record([entry(str(n))])
            assert journal.find(0, str(n)) and journal.find(0, "old") and not journal.find(0, "x")
        assert not upkeep.done()
        other.rollback()
        upkeep.result()
        assert unsent_ids(journal) == ["old", "waiting", *map(str, range(50))]


def test_an_entry_is_kept_until_every_place_has_it_and_an_answer_until_it_is_old(tmp_path):
    with open_journal(tmp_path) as journal:
        journal.record(list(map(entry, "abcd")))
        for place in PLACES:
            journal.marks[place] = 1 if place == WORKER else 4
        journal.sync()
        journal.prune(remember=2)
    with open_journal(tmp_path) as journal:
        assert unsent_ids(journal) == ["b", "c", "d"]
        assert [id for id in "abcd" if journal.find(0, id)] == ["c", "d"]


def test_the_answer_that_was_given_holds_over_a_replicas(tmp_path):
    with open_journal(tmp_path) as journal:
        journal.add([entry("raced", b"theirs").answered])
        journal.record([entry("raced"), entry("own")])
        journal.add([entry("own", b"theirs").answered])
        assert [journal.find(0, id)[1] for id in ("raced", "own")] == [b"first"] * 2


@pytest.mark.parametrize(("places", "left"), [(PLACES, []), ([ARCHIVE], ["kept"])])
def test_an_erased_decision_is_in_no_file_and_is_sent_nowhere(tmp_path, places, left):
    with open_journal(tmp_path) as journal:
        journal.record([entry("secret"), entry("kept")])
        journal.sync()  # which leaves them in the log, to be written over
        for place in places:
            journal.marks[place] = 2
        journal.erase({(0, "secret")})
        assert journal.find(0, "kept") and unsent_ids(journal) == left
        assert not any(b"secret" in file.read_bytes() for file in tmp_path.iterdir())
