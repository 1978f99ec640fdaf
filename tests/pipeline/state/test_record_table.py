import numpy as np
import pyarrow as pa

from deftstream.pipeline.state import hash_table
from deftstream.pipeline.state import record_table as module
from deftstream.pipeline.state.keys import combine
from deftstream.pipeline.state.record_table import RecordTable
from deftstream.streams.windowing.spec import NEVER


def new_table(lifetime):
    return RecordTable(
        lifetime, count=np.int64(0), grid=np.ones((2, 3), np.float32), none=np.ones(0)
    )


def test_table_agrees_with_a_dict_through_collisions_growth_expiry_and_restores(monkeypatch):
    monkeypatch.setattr(hash_table, "_MOVED_AT_ONCE", 300)
    monkeypatch.setattr(module, "_EXPORTED_AT_ONCE", 700)
    rng, table, truth = np.random.default_rng(0), new_table(lifetime=3), {}
    for window in range(40):
        # Few distinct low bits, so that many keys want the same slots.
        keys = np.unique(rng.integers(0, 60, 900) << 40 | rng.integers(0, 90, 900) * 37).astype(
            np.uint64
        )
        table.advance(window)
        records = table.get(keys)
        known = [truth.get(key, (NEVER, 0)) for key in keys.tolist()]
        expected = [each if each[0] >= window - 3 else (NEVER, 0) for each in known]
        assert records[["seen", "count"]].tolist() == expected
        assert (records["grid"][:, 1, 2] == records["count"] + 1).all()

        records["seen"] = window
        records["count"] += 1
        records["grid"][:, 1, 2] += 1
        table.put(records)
        truth.update(zip(keys.tolist(), records[["seen", "count"]].tolist(), strict=True))
        if window % 7 == 2:
            table.freeze()
        if window % 7 == 5:
            table.thaw()
        if window % 7 == 0:
            saved, table = table.export(), new_table(lifetime=3)
            table.restore(saved)


def test_expired_records_give_their_room_back():
    rng, table, sizes = np.random.default_rng(0), new_table(lifetime=2), []
    for window in range(200):
        table.advance(window)
        records = table.get(rng.integers(0, 2**64, 1_000, np.uint64))
        records["seen"] = window
        table.put(records)
        sizes.append(table.nbytes)
    assert max(sizes[100:]) <= max(sizes[:20])


def test_no_write_moves_more_than_a_few_rows_however_large_the_table_grows(monkeypatch):
    moved, adopt = [], hash_table._adopt
    monkeypatch.setattr(hash_table, "_adopt", lambda *a: moved.append(len(a[3])) or adopt(*a))
    table, keys = new_table(lifetime=9), combine(np.arange(100_000, dtype=np.uint64))
    for first in range(0, len(keys), 100):
        before = len(moved)
        assert count_up(table, keys[first : first + 100], 0) == [1] * 100
        assert sum(moved[before:]) <= 400
    assert sum(moved) > len(keys) and (table.get(keys)["count"] == 1).all()


def test_a_held_table_keeps_what_a_look_ahead_found_expired():
    table = new_table(lifetime=3)
    table.hold_at(0)
    count_up(table, [1], 0)
    for first in range(2, 9_000, 500):
        count_up(table, range(first, first + 500), 99)
    assert table.get(np.ones(1, np.uint64))["count"].tolist() == [0]
    assert count_up(table, [1], 1) == [2]


def test_empty_table_survives_a_restore():
    table = new_table(1)
    table.restore(new_table(1).export())
    assert table.get(np.zeros(1, np.uint64))["seen"].tolist() == [NEVER]


def count_up(table, keys, window):
    table.advance(window)
    records = table.get(np.array(keys, np.uint64))
    records["seen"], records["count"] = window, records["count"] + 1
    table.put(records)
    return records["count"].tolist()


def test_fork_sees_the_table_and_leaves_it_as_it_was():
    table = new_table(lifetime=3)
    count_up(table, [1, 2], 0)
    fork = table.fork()
    assert count_up(fork, [2, 3], 1) == [2, 1]
    assert count_up(fork, [1, 2, 3], 4) == [1, 3, 2]
    assert count_up(table, [1, 2, 3], 1) == [2, 2, 1]


def test_frozen_copy_stays_as_it_was_while_the_table_grows_and_expires():
    table = new_table(lifetime=3)
    count_up(table, [1, 2], 0)
    frozen = table.freeze()
    count_up(table, range(2, 5_000), 9)
    saved = pa.concat_tables(frozen.export()).select(["key", "seen", "count"])
    assert saved.to_pydict() == {"key": [1, 2], "seen": [0, 0], "count": [1, 1]}
