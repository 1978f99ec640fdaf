"""A server's decisions on its own disk: those yet to be sent, and the answers for retries."""

import os
import sqlite3
import struct
import sys
import threading
import time
import uuid
import zlib
from collections import deque
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from itertools import count, islice
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from filelock import FileLock, Timeout

from ....streams.errors import StorageError
from ....streams.records import STATUS_CODES
from ...config import FORMAT_VERSION
from ...migration.records import upgrade_journal

_FRAME = struct.Struct("<II")  # a record's length and its CRC-32


class AppendLog:
    """One file of records. It is for one thread at a time, and raises `OSError`.

    Args:
        durable: Whether a record is on the disk when `append` returns. If not, it outlasts the
            process, but maybe not the machine.
    """

    def __init__(self, path: Path, *, durable: bool) -> None:
        self._path = path
        self._file = os.open(path, os.O_RDWR | os.O_CREAT | (os.O_DSYNC if durable else 0), 0o600)
        self._end = sum(_FRAME.size + len(each) for each in self.records())
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)  # or a power cut could undo the making of the file
        finally:
            os.close(folder)

    def records(self) -> Iterator[bytes]:
        """The records, up to any that is incomplete. Some from before a `rewind` may follow."""
        data, start = self._path.read_bytes(), 0
        while start + _FRAME.size < len(data):
            length, checksum = _FRAME.unpack_from(data, start)
            start += _FRAME.size + length
            if not length or zlib.crc32(record := data[start - length : start]) != checksum:
                return
            yield record

    def append(self, record: bytes) -> None:
        """Add a record, whole or not at all."""
        frame, written = _FRAME.pack(len(record), zlib.crc32(record)) + record, 0
        try:
            while written < len(frame):
                written += os.pwrite(self._file, frame[written:], self._end + written)
        except OSError:
            with suppress(OSError):
                os.ftruncate(self._file, self._end)
            raise
        self._end += written

    def rewind(self) -> None:
        """Write over the records from now on. A file that need not grow is flushed sooner."""
        self._end = 0

    def clear(self) -> None:
        os.ftruncate(self._file, 0)
        self.rewind()

    def close(self) -> None:
        os.close(self._file)
        self._file = -1  # a late write must fail, and not reach the number's next owner


# The places to which the outbox goes. Each has a mark of this name: the last entry that it has.
PLACES = KAFKA, WORKER, ARCHIVE = "Kafka", "the worker", "the archive"

_SCHEMA = f"""
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;  -- `sync` flushes, and until then the logs have what is new
PRAGMA secure_delete = ON;  -- so that `erase` leaves nothing in a free page
CREATE TABLE IF NOT EXISTS answers (
    n INTEGER PRIMARY KEY, shard INTEGER, id TEXT, edge BLOB, time INTEGER, answer BLOB,
    UNIQUE (shard, id)
);
CREATE TABLE IF NOT EXISTS outbox (
    n INTEGER PRIMARY KEY, edge BLOB, answer BLOB, context BLOB, inputs BLOB
);
CREATE TABLE IF NOT EXISTS marks (name TEXT PRIMARY KEY, value);
PRAGMA user_version = {FORMAT_VERSION};
"""
_ERASE_FROM_OUTBOX = """
UPDATE outbox SET edge = NULL, answer = NULL, context = NULL, inputs = NULL
WHERE n <= ? OR n <= ? AND is_erased(
    json_extract(CAST(context AS TEXT), '$.shard'), json_extract(CAST(edge AS TEXT), '$.id')
)
"""
# SQLite would take the GIL from a request for every row that it is given or gives by itself.
_INSERTED_AT_ONCE, _CACHED_ROWS = 100, 10_000
_FOUND_AT_ONCE, _DELETED_AT_ONCE, _PRUNED_AT_LEAST = 100, 1_000, 300


class Answered(NamedTuple):
    """A decided edge, with its time in ticks. `edge` and `answer` are JSON.

    An update of such an edge has no answer, and its `id` is from `update_id`.
    """

    shard: int
    id: str
    edge: bytes
    time: int
    answer: bytes


class OutboxEntry(NamedTuple):
    """What a decision's records are made from. An update has no `answer`, and is only an edge.

    Attributes:
        context: JSON of the `DecisionContext`.
        inputs: The model's input, as float32.
    """

    edge: bytes
    answer: bytes
    context: bytes
    inputs: bytes


class JournalEntry(NamedTuple):
    """All that is kept of one of the server's own decisions."""

    answered: Answered
    unsent: OutboxEntry


def update_id(id: str, status: str | None) -> str:
    return f"{id}\n{status or ''}"


class _Group(NamedTuple):
    """Decisions that were written together, with the outbox's number for the first."""

    first: int
    entries: Sequence[JournalEntry]


_group_in = msgspec.msgpack.Decoder(_Group).decode


@contextmanager
def open_journal(folder: Path, *, durable: bool = True) -> Iterator["Journal"]:
    """Open the first journal in a folder that no other server has open."""
    folder.mkdir(0o700, parents=True, exist_ok=True)
    with ExitStack() as stack:
        for number in count():
            try:
                stack.enter_context(FileLock(folder / f"{number}.lock").acquire(blocking=False))
            except Timeout:
                continue
            yield stack.enter_context(
                closing(Journal(folder / f"{number}.sqlite", durable=durable))
            )
            return


@contextmanager
def idle_journals(folder: Path, quiet_s: float = 0) -> Iterator[list["Journal"]]:
    """Open every journal in a folder that no server has open, or has written for `quiet_s`."""
    with ExitStack() as stack:
        journals = []
        for file in folder.glob("*.sqlite"):
            with suppress(Timeout, FileNotFoundError):  # SQLite's own log goes when it is closed
                parts = folder.glob(f"{file.name}*")
                if quiet_s and any(time.time() - it.stat().st_mtime < quiet_s for it in parts):
                    continue
                stack.enter_context(FileLock(file.with_suffix(".lock")).acquire(blocking=False))
                journals.append(stack.enter_context(closing(Journal(file))))
        yield journals


class Journal:
    """A SQLite database behind two append-only logs. Its errors are `StorageError`s.

    A request calls `find` and `record` alone. Those write only to a log, and read on a connection
    that no writer can block, so no request waits for the database's upkeep. `sync` copies what is
    new into the database, and frees one log while requests go on in the other.

    Args:
        durable: Whether `record` waits for the disk. If not, the next `sync` does.

    Attributes:
        name: Tells this journal's decisions from those of other servers.
        last: The number of the outbox's last entry.
        marks: How far each reader has come. The next `sync` stores them, so after a crash they
            may be behind.
    """

    def __init__(self, path: Path, *, durable: bool = True) -> None:
        self._path, self._database_lock = path, threading.RLock()
        # Guards `_finder`, the first log, `last` and `_cached`. Only requests do I/O under it.
        self._request_lock = threading.Lock()
        # What is in the logs, and not yet in the database.
        self._groups, self._answers = deque[_Group](), dict[tuple[int, str], tuple[bytes, bytes]]()
        self._cached = deque[OutboxEntry](maxlen=_CACHED_ROWS)
        with self._translating_errors():
            self._database = sqlite3.connect(path, check_same_thread=False)
            if (version := self._read("PRAGMA user_version")[0][0]) > FORMAT_VERSION:
                raise StorageError(f"{path} has format version {version}. Upgrade deftstream.")
            upgrade_journal(self._database)
            self._database.executescript(_SCHEMA)
            self._finder = sqlite3.connect(path, check_same_thread=False)
            self._logs = [AppendLog(Path(f"{path}-log{n}"), durable=durable) for n in range(2)]
            groups = [_group_in(each) for log in self._logs for each in log.records()]
        self._stored_marks: dict[str, Any] = dict(self._read("SELECT name, value FROM marks"))
        self.marks: dict[str, Any] = dict.fromkeys(PLACES, 0) | self._stored_marks
        self.last = self._last_row("outbox")
        for group in sorted(groups, key=lambda each: each.first):
            if group.first == self.last + 1:
                self._hold(group)
        self.name: str = self.marks.setdefault("name", uuid.uuid4().hex[:12])
        self._store_pending()

    def find(self, shard: int, id: str) -> tuple[bytes, bytes] | None:
        """The edge and the answer of the first decision on an id."""
        return self.find_all(shard, [id]).get(id)

    def find_all(self, shard: int, ids: Collection[str]) -> dict[str, tuple[bytes, bytes]]:
        """`find` for those of some ids that have a decision. Each query gives up the GIL."""
        found = {id: each for id in ids if (each := self._answers.get((shard, id)))}
        rest = [id for id in ids if id not in found]
        with self._request_lock, self._translating_errors():
            for first in range(0, len(rest), _FOUND_AT_ONCE):
                some = rest[first : first + _FOUND_AT_ONCE]
                sql = "SELECT id, edge, answer FROM answers WHERE shard = ? AND id IN (%s)"
                rows = self._finder.execute(sql % ",".join("?" * len(some)), (shard, *some))
                found |= {id: (edge, answer) for id, edge, answer in rows}
        return found

    def record(self, entries: Sequence[JournalEntry]) -> None:
        """Write the server's own decisions, all or none, with one flush to the disk."""
        with self._request_lock, self._translating_errors():
            group = _Group(self.last + 1, entries)
            self._logs[0].append(msgspec.msgpack.encode(group))
            self._hold(group)

    def add(self, answers: Sequence[Answered]) -> None:
        """Keep other servers' answers. One for an id that has an answer already is left out."""
        with self._writing():
            self._insert("INSERT OR IGNORE INTO answers", [(None, *each) for each in answers])

    def edges(self, after: int, limit: int) -> list[tuple[int, Answered]]:
        """The answers that follow a number, each with its own."""
        self._store_pending()
        rows = self._read("SELECT * FROM answers WHERE n > ? ORDER BY n LIMIT ?", after, limit)
        return [(row[0], Answered(*row[1:])) for row in rows]

    def unsent(self, after: int, limit: int) -> tuple[int, list[OutboxEntry]]:
        """Read up to `limit` of the outbox's entries that follow the number `after`.

        Returns:
            The number of the last entry that was read, and the entries, without any erased ones.
        """
        with self._request_lock:
            if (count := self.last - after) <= len(self._cached):
                cached = list(islice(reversed(self._cached), count))[::-1][:limit]
                return after + len(cached), cached
        self._store_pending()
        rows = self._read("SELECT * FROM outbox WHERE n > ? ORDER BY n LIMIT ?", after, limit)
        return rows[-1][0] if rows else after, [OutboxEntry(*row[1:]) for row in rows if row[1]]

    def prune(self, remember: int) -> None:
        """Store what is pending, and delete a few of the rows that need not be kept.

        Those are the outbox's entries that every place has, and all but the latest answers.
        """
        most = _PRUNED_AT_LEAST + 2 * len(self._answers)
        self._store_pending()
        self._trim("outbox", self._sent, most)
        self._trim("answers", self._last_row("answers") - remember, most)

    def erase(self, decisions: Collection[tuple[int, str]]) -> None:
        """Leave no trace of some archived (shard, id)s, sent or not, nor of what has been sent."""
        sent, archived = self._sent, self.marks[ARCHIVE]
        self._trim("outbox", sent)
        with self._writing() as database:
            updates = [(at, update_id(id, each)) for at, id in decisions for each in STATUS_CODES]
            database.executemany(
                "DELETE FROM answers WHERE shard = ? AND id = ?", [*decisions, *updates]
            )
            database.create_function("is_erased", 2, lambda *key: key in decisions)
            database.execute(_ERASE_FROM_OUTBOX, (sent, archived))
        with self._request_lock:
            self._cached.clear()
        self._empty_logs()

    def sync(self, *, wipe: bool = False) -> None:
        """Flush all to the database, and free a log. With `wipe`, empty it and SQLite's own."""
        with self._database_lock, self._translating_errors():
            with self._request_lock:
                self._logs.reverse()
            self._store_pending()
            mode = "TRUNCATE" if wipe else "RESTART"
            [(is_busy, _, _)] = self._read(f"PRAGMA wal_checkpoint({mode})")
            if is_busy:
                raise sqlite3.OperationalError("another program is reading it")
            if wipe:
                self._logs[1].clear()
            else:
                self._logs[1].rewind()

    def close(self) -> None:
        with self._database_lock:
            with suppress(StorageError):  # then the logs are read when it is next opened
                self._empty_logs()
            with self._request_lock:
                for each in (*self._logs, self._finder, self._database):
                    each.close()

    @property
    def _sent(self) -> int:
        return min(self.marks[place] for place in PLACES)

    def _hold(self, group: _Group) -> None:
        for answered, unsent in group.entries:
            self._answers[answered.shard, answered.id] = answered.edge, answered.answer
            self._cached.append(unsent)
        self._groups.append(group)
        self.last += len(group.entries)

    def _store_pending(self) -> None:
        """Copy into the database the marks, and what only the logs have."""
        with self._database_lock, self._translating_errors():
            marks = dict(self.marks)  # before the entries, so that no mark is ahead of the outbox
            groups = list(self._groups)
            entries = [entry for group in groups for entry in group.entries]
            outbox = [(n, *it.unsent) for g in groups for n, it in enumerate(g.entries, g.first)]
            with self._database:
                # The answer that this server gave holds, over any that a replica has just sent.
                self._insert("REPLACE INTO answers", [(None, *each.answered) for each in entries])
                self._insert("INSERT INTO outbox", outbox)
                self._insert("REPLACE INTO marks", [*marks.items() - self._stored_marks.items()])
            self._stored_marks = marks
            for answered, _ in entries:
                self._answers.pop((answered.shard, answered.id), None)
            for _ in groups:
                self._groups.popleft()

    def _empty_logs(self) -> None:
        """Empty both logs, and SQLite's own."""
        for _ in self._logs:
            self.sync(wipe=True)

    def _insert(self, statement: str, rows: Sequence[tuple[Any, ...]]) -> None:
        for first in range(0, len(rows), _INSERTED_AT_ONCE):
            some = rows[first : first + _INSERTED_AT_ONCE]
            places = ",".join([f"({','.join('?' * len(some[0]))})"] * len(some))
            values = [value for row in some for value in row]
            self._database.execute(f"{statement} VALUES {places}", values)

    def _trim(self, table: str, through: int, most: int = sys.maxsize) -> None:
        """Delete rows up to a number. The last stays, so that no number comes twice."""
        [(first,)] = self._read(f"SELECT min(n) FROM {table}")
        through = min(through, self._last_row(table) - 1, (first or 1) + most - 1)
        for start in range(first or 1, through + 1, _DELETED_AT_ONCE):
            with self._writing() as database:
                end = min(start + _DELETED_AT_ONCE - 1, through)
                database.execute(f"DELETE FROM {table} WHERE n <= ?", (end,))

    def _last_row(self, table: str) -> int:
        return self._read(f"SELECT coalesce(max(n), 0) FROM {table}")[0][0]

    def _read(self, sql: str, *values: object) -> list[Any]:
        with self._database_lock, self._translating_errors():
            return self._database.execute(sql, values).fetchall()

    @contextmanager
    def _writing(self) -> Iterator[sqlite3.Connection]:
        """A transaction. What is pending goes first, so that no deletion is ahead of a mark."""
        self._store_pending()
        with self._database_lock, self._translating_errors(), self._database:
            yield self._database

    @contextmanager
    def _translating_errors(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            raise StorageError(f"The journal {self._path} cannot be used: {error}.") from error
