import errno
import gc
import os
import shutil
import subprocess
import sys
import zlib
from concurrent.futures import wait
from types import SimpleNamespace

import numba
import numpy as np
import pytest

from deftstream.pipeline.config import HistoryConfig
from deftstream.pipeline.state import RecordTable, combine, new_table as table_named
from deftstream.pipeline.state.storage import Budget, Folder, HeldFile, layered_table, run
from deftstream.streams.errors import StorageError
from deftstream.streams.records import FeatureNames
from deftstream.streams.windowing import NEVER, WindowSpec
from tests.pipeline.state.saving import finished


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """Runs of a few kilobytes behave as large ones do."""
    monkeypatch.setattr(layered_table, "_SMALL_RUN", 2_000)
    monkeypatch.setattr(run, "_SLICE_BYTES", 20_000)
    return Folder(tmp_path / "state")


def new_table(lifetime):
    grid, tail = np.ones((2, 3), np.float32), np.zeros(4, np.int64)
    return RecordTable(lifetime, count=np.int64(0), grid=grid, none=np.ones(0), tail=tail)


def hashed(*bounds):
    return combine(np.arange(*bounds, dtype=np.uint64))


def count_up(table, keys, window):
    table.advance(window)
    records = table.get(np.array(keys, np.uint64))
    records["seen"], records["count"] = window, records["count"] + 1
    table.put(records)
    return records["count"].tolist()


def settle(table, folder):
    """Flush, and see every merge that follows to its end."""
    table.flush(folder)
    while jobs := [job.run for job in (table._flush, table._merge) if job]:
        wait(jobs)
        table.tidy(folder)
    return table.flush(folder)


@pytest.mark.parametrize("spread", [True, False])
def test_table_agrees_with_a_dict_through_growth_expiry_merges_and_restores(folder, spread):
    rng, table, truth = np.random.default_rng(0), new_table(lifetime=9), {}
    for window in range(80):
        # Unless they are spread, many keys want the same slot, bucket and block of the filter.
        keys = np.unique(rng.integers(-30, 30, 900) << 58 | rng.integers(0, 90, 900) << 20)
        keys = combine(keys) if spread else keys.view(np.uint64)
        table.advance(window)
        records = table.get(keys)
        known = [truth.get(key, (NEVER, 0)) for key in keys.tolist()]
        expected = [each if each[0] >= window - 9 else (NEVER, 0) for each in known]
        assert records[["seen", "count"]].tolist() == expected
        assert (records["grid"][:, 1, 2] == records["count"] + 1).all()
        assert (records["tail"] == (records["count"][:, None] % 5 > np.arange(4))).all()

        records["seen"] = window
        records["count"] += 1
        records["grid"][:, 1, 2] += 1
        records["tail"] = records["count"][:, None] % 5 > np.arange(4)
        table.put(records)
        truth.update(zip(keys.tolist(), records[["seen", "count"]].tolist(), strict=True))
        table.tidy(folder)
        if rng.random() < 0.5:
            runs = table.flush(folder)
            if rng.random() < 0.2:
                (table := new_table(lifetime=9)).restore(finished(runs))
    table.advance(79)
    live = np.concatenate(list(table.records()))
    assert live["key"].tolist() == sorted(key for key, (seen, _) in truth.items() if seen >= 70)


def test_runs_stay_few_and_expired_records_give_their_room_back(folder):
    table, sizes = new_table(lifetime=20), []
    for window in range(120):
        count_up(table, hashed(200 * window, 200 * window + 200), window)
        assert len(settle(table, folder)) <= 9
        sizes.append(sum(each.stat().st_size for each in folder.path.iterdir()))
    assert max(sizes[60:]) < 3 * sizes[20]


def test_a_run_that_has_reached_its_limit_is_left_alone(folder, monkeypatch):
    monkeypatch.setattr(layered_table, "_LARGEST_RUN", 80_000)
    table = new_table(lifetime=99)
    for window in range(24):
        count_up(table, hashed(200 * window, 200 * window + 200), window)
        runs = settle(table, folder)
    assert 40_000 < max(each.nbytes for each in runs) <= 80_000
    assert (table.get(hashed(4_800))["count"] == 1).all()


def test_a_record_that_is_made_older_does_not_uncover_its_earlier_self(folder):
    table = new_table(lifetime=3)
    count_up(table, hashed(1_000), 9)
    settle(table, folder)
    count_up(table, hashed(1), 0)
    table.advance(9)
    assert len(settle(table, folder)) == 2
    assert table.get(hashed(2))["count"].tolist() == [0, 1]


def test_a_held_table_keeps_what_a_look_ahead_found_expired(folder):
    table = new_table(lifetime=3)
    table.hold_at(0)
    count_up(table, [1], 0)
    count_up(table, hashed(2, 500), 99)
    settle(table, folder)
    assert table.get(np.ones(1, np.uint64))["count"].tolist() == [0]
    assert count_up(table, [1], 1) == [2]


def test_fork_sees_the_table_and_leaves_it_as_it_was(folder):
    table = new_table(lifetime=3)
    count_up(table, [1, 2], 0)
    settle(table, folder)
    fork = table.fork()
    assert count_up(fork, [2, 3], 1) == [2, 1]
    assert count_up(fork, [1, 2, 3], 4) == [1, 3, 2]
    assert count_up(table, [1, 2, 3], 1) == [2, 2, 1]


def test_histories_keep_within_the_memory_that_they_share(folder):
    gc.collect()
    tables, budgets = [new_table(99), new_table(99)], [Budget(10**6, folder) for _ in range(2)]
    for window in range(60):
        for table, budget in zip(tables, budgets, strict=True):
            budget.enforce([table], wait=True)
            assert table.nbytes <= 250_000
            count_up(table, hashed(500 * window, 500 * window + 500), window)
    assert (tables[0].get(hashed(30_000))["count"] == 1).all()


def test_a_full_disk_is_named_and_loses_nothing(folder, monkeypatch):
    def no_room(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    table = new_table(lifetime=3)
    count_up(table, hashed(1_000), 0)
    with monkeypatch.context() as patch:
        patch.setattr(os, "pwrite", no_room)
        with pytest.raises(StorageError, match=f"{folder.path}: No space left.*runtime.disk"):
            settle(table, folder)
    assert not list(folder.path.iterdir())
    assert count_up(table, hashed(1_000), 1) == [2] * 1_000
    (restored := new_table(lifetime=3)).restore(settle(table, folder))
    assert count_up(restored, hashed(1_000), 2) == [3] * 1_000


@pytest.mark.parametrize("is_large", [False, True])
def test_damage_anywhere_in_a_run_is_found(folder, tmp_path, monkeypatch, is_large):
    monkeypatch.setattr(run, "_CHECKED_WHOLE", 0 if is_large else 10**9)
    count_up(table := new_table(lifetime=3), hashed(40), 0)
    whole, rng = settle(table, folder)[0].file.path.read_bytes(), np.random.default_rng(0)
    damaged = [whole[:n] for n in (0, 9, 64, len(whole) - 8)] + [whole[:-400] + bytes(400)]
    for at in range(0, len(whole), 8):
        flipped = bytearray(whole)
        flipped[at + rng.integers(8)] ^= 1 << int(rng.integers(8))
        damaged.append(flipped)
    for n, data in enumerate(damaged):
        (path := tmp_path / f"{n}.run").write_bytes(data)
        with pytest.raises(StorageError, match="is damaged"):
            (table := new_table(lifetime=3)).restore([run.Run(HeldFile(path))])
            table.get(hashed(40))


def test_no_run_is_begun_that_would_not_fit_and_a_merge_can_wait(folder, monkeypatch, caplog):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=60_000))
    table = new_table(lifetime=99)
    for window in range(8):
        count_up(table, hashed(200 * window, 200 * window + 200), window)
        assert len(settle(table, folder)) == window + 1
    assert "There is no room for" in caplog.text
    count_up(table, hashed(1_600, 2_600), 8)
    with pytest.raises(StorageError, match="There is no room for"):
        table.flush(folder)
    monkeypatch.undo()
    assert len(settle(table, folder)) == 1 and (table.get(hashed(2_600))["count"] == 1).all()


def test_a_run_that_has_left_the_page_cache_is_read_from_the_disk(folder, monkeypatch):
    monkeypatch.setattr(run, "_CHECKED_WHOLE", 0)
    count_up(table := new_table(lifetime=3), hashed(20_000), 0)
    [saved] = settle(table, folder)
    os.fsync(saved.file.descriptor)
    os.posix_fadvise(saved.file.descriptor, 0, 0, os.POSIX_FADV_DONTNEED)
    assert table.get(hashed(10_000, 30_000))["count"].tolist() == [1] * 10_000 + [0] * 10_000


def test_files_of_a_killed_process_are_deleted_and_those_of_a_live_one_are_not(folder):
    count_up(table := new_table(lifetime=3), hashed(10), 0)
    [own] = settle(table, folder)
    code = (
        "import fcntl, sys; fcntl.flock(f := open(sys.argv[1], 'w'), 1); print(flush=True); input()"
    )
    command = [sys.executable, "-c", code, theirs := folder.path / "theirs.run"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:
        other.stdout.readline()
        folder.sweep()
        assert theirs.exists()
        other.kill()
    with folder.creating(0):
        assert own.file.path.exists() and not theirs.exists()


def test_positions_in_a_run_hold_beyond_32_bits():
    keys = hashed(1_000).view(np.int64)
    for shares in (2**31 + 1, 2**32 - 1):  # as many buckets as 17 billion edges would have
        fields = np.array([0, shares, 0, shares, 0])
        expected = [32 * ((int(key) % 2**64 >> 32) * shares >> 32) for key in keys]
        assert [block_at(fields, key) for key in keys] == expected


@numba.njit
def block_at(fields, key):
    return run.block_for(fields, key)


def test_the_records_that_runs_store_keep_their_layout():
    own = FeatureNames(numbers=("n",), categories=("c",), links=("l",))
    config = HistoryConfig(WindowSpec(1), (1, 7), 1, 1, edge_features=own, node_features=own)
    tables = ["ledger", "accounts", "pairs", "memory", "aggregate-mean-amount-by-src-over-9"]
    tables += [f"memory.{each}" for each in ("pairs", "counterparties", "receipts", "link_users")]
    layouts = repr([table_named(name, config).dtype.descr for name in tables])
    assert zlib.crc32(layouts.encode()) == 2133478267, "A stored record has changed: migrate it"
