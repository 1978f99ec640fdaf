"""A server's decisions on its own disk: those yet to be sent, and the answers for retries."""

import sqlite3
import threading
import time
import uuid
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from itertools import count, islice
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock, Timeout

from ...streams.errors import StorageError
from ..archive.commit import FORMAT_VERSION

_SCHEMA = f"""
CREATE TABLE IF NOT EXISTS answers (
    n INTEGER PRIMARY KEY, shard INTEGER, id TEXT, edge BLOB, time INTEGER, answer BLOB,
    UNIQUE (shard, id)
);
CREATE TABLE IF NOT EXISTS outbox (
    n INTEGER PRIMARY KEY, edge BLOB, answer BLOB, circumstances BLOB, inputs BLOB, request BLOB
);
CREATE TABLE IF NOT EXISTS marks (name TEXT PRIMARY KEY, value);
PRAGMA user_version = {FORMAT_VERSION};
"""
_DELETED_AT_ONCE, _DELETING_PAUSE_S = 50, 0.005  # requests wait for each deletion
_CACHED_ROWS = 10_000  # of the outbox. SQLite would take the GIL from a request for every row.
_LOG_PAGES = 16_384  # of SQLite's write-ahead log, at which requests wait for it to be emptied


class Answered(NamedTuple):
    """A decided edge, with its time in ticks. `edge` and `answer` are JSON."""

    shard: int
    id: str
    edge: bytes
    time: int
    answer: bytes


class Unsent(NamedTuple):
    """What a decision's records are made from.

    Attributes:
        circumstances: JSON of the `Circumstances`.
        inputs: The model's input, as float32.
        request: The request's body, if it is to be forwarded.
    """

    edge: bytes
    answer: bytes
    circumstances: bytes
    inputs: bytes
    request: bytes | None


@contextmanager
def open_journal(folder: Path) -> Iterator["Journal"]:
    """Open the first journal in a folder that no other server has open."""
    folder.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        for number in count():
            try:
                stack.enter_context(FileLock(folder / f"{number}.lock").acquire(blocking=False))
            except Timeout:
                continue
            yield stack.enter_context(closing(Journal(folder / f"{number}.sqlite")))
            return


@contextmanager
def idle_journals(folder: Path, quiet_s: float = 0) -> Iterator[list["Journal"]]:
    """Open every journal in a folder that no server has open, or has written for `quiet_s`."""
    with ExitStack() as stack:
        journals = []
        for file in folder.glob("*.sqlite"):
            with suppress(Timeout, FileNotFoundError):  # its log goes when its server stops
                parts = folder.glob(f"{file.name}*")
                if quiet_s and any(time.time() - it.stat().st_mtime < quiet_s for it in parts):
                    continue
                stack.enter_context(FileLock(file.with_suffix(".lock")).acquire(blocking=False))
                journals.append(stack.enter_context(closing(Journal(file))))
        yield journals


class Journal:
    """A SQLite database, which any thread may use. Its errors are `StorageError`s.

    What `add` has written outlasts the process, since it is with the operating system. It is on
    the disk itself after the next `sync`.

    Attributes:
        name: Tells this journal's decisions from those of other servers.
    """

    def __init__(self, path: Path) -> None:
        self._path, self._lock, self._reader_lock = path, threading.Lock(), threading.Lock()
        with self._translating_errors():
            self._writer = sqlite3.connect(path, check_same_thread=False)
            if (
                version := self._writer.execute("PRAGMA user_version").fetchone()[0]
            ) > FORMAT_VERSION:
                raise StorageError(f"{path} has format version {version}. Upgrade deftstream.")
            settings = ("journal_mode = WAL", "synchronous = NORMAL", "wal_autocheckpoint = 0")
            settings += ("secure_delete = ON",)  # so that `erase` leaves nothing in a free page
            self._writer.executescript("".join(f"PRAGMA {each};" for each in settings) + _SCHEMA)
            # Long reads and syncs have a connection of their own, so that they hold up no request.
            self._reader = sqlite3.connect(path, check_same_thread=False)
        self.name = str(self.mark("name") or uuid.uuid4().hex[:12])
        self.set_mark("name", self.name)
        self._cached, self._last_unsent = deque[Unsent](maxlen=_CACHED_ROWS), self.last("outbox")

    def find(self, shard: int, id: str) -> tuple[bytes, bytes] | None:
        """The edge and the answer of the first decision on an id."""
        with self._lock, self._translating_errors():
            sql = "SELECT edge, answer FROM answers WHERE shard = ? AND id = ?"
            return self._writer.execute(sql, (shard, id)).fetchone()

    def add(self, answers: Iterable[Answered], unsent: Sequence[Unsent] = ()) -> None:
        """Write all or nothing. An answer for an id that has one already is left out."""
        with self._lock, self._translating_errors():
            with self._writer as database:
                sql = "INSERT OR IGNORE INTO answers VALUES (NULL, ?, ?, ?, ?, ?)"
                database.executemany(sql, answers)
                database.executemany("INSERT INTO outbox VALUES (NULL, ?, ?, ?, ?, ?)", unsent)
            self._cached.extend(unsent)
            self._last_unsent += len(unsent)

    def edges(self, after: int, limit: int) -> list[tuple[int, int, int, bytes]]:
        """The number, shard, time and edge of the answers that follow one."""
        sql = "SELECT n, shard, time, edge FROM answers WHERE n > ? ORDER BY n LIMIT ?"
        return self._read(sql, after, limit)

    def unsent(self, after: int, limit: int) -> tuple[int, list[Unsent]]:
        """The outbox's rows that follow one, and the number of the last of them."""
        with self._lock:
            if (count := self._last_unsent - after) <= len(self._cached):
                cached = list(islice(reversed(self._cached), count))[::-1][:limit]
                return after + len(cached), cached
        rows = self._read("SELECT * FROM outbox WHERE n > ? ORDER BY n LIMIT ?", after, limit)
        return rows[-1][0] if rows else after, [Unsent(*row[1:]) for row in rows]

    def last(self, table: str) -> int:
        """The number of the last row of "answers" or of "outbox"."""
        return self._read(f"SELECT coalesce(max(n), 0) FROM {table}")[0][0]

    def mark(self, name: str) -> int | str:
        """A value that `set_mark` has stored, or 0."""
        return next(iter(self._read("SELECT value FROM marks WHERE name = ?", name)), (0,))[0]

    def set_mark(self, name: str, value: int | str) -> None:
        with self._writing() as database:
            database.execute("REPLACE INTO marks VALUES (?, ?)", (name, value))

    def trim(self, table: str, through: int) -> None:
        """Delete rows up to a number, a few at a time. The last stays, so no number comes twice."""
        [(first, last)] = self._read(f"SELECT (SELECT min(n) FROM {table}), max(n) FROM {table}")
        through = min(through, (last or 0) - 1)
        for start in range(first or 1, through + 1, _DELETED_AT_ONCE):
            with self._writing() as database:
                end = min(start + _DELETED_AT_ONCE - 1, through)
                database.execute(f"DELETE FROM {table} WHERE n <= ?", (end,))
            time.sleep(_DELETING_PAUSE_S)

    def erase(self, decisions: Iterable[tuple[int, str]], sent: int) -> None:
        """Leave no trace of the answers with some (shard, id)s, nor of the outbox up to `sent`."""
        self.trim("outbox", sent)
        with self._writing() as database:
            database.executemany("DELETE FROM answers WHERE shard = ? AND id = ?", decisions)
            blank = (
                "edge = NULL, answer = NULL, circumstances = NULL, inputs = NULL, request = NULL"
            )
            database.execute(f"UPDATE outbox SET {blank} WHERE n <= ?", (sent,))
            self._cached.clear()
        with self._reader_lock, self._lock, self._translating_errors():
            self._reader.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()

    def sync(self) -> None:
        """Flush the log to the disk, and copy it into the database."""
        [(_, pages, _)] = self._read("PRAGMA wal_checkpoint(PASSIVE)")
        if pages > _LOG_PAGES:  # it starts afresh only if nothing was added during the copy
            self._read("PRAGMA wal_checkpoint(PASSIVE)")
            with self._reader_lock, self._lock, self._translating_errors():
                self._reader.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()

    def close(self) -> None:
        with self._reader_lock, self._lock:
            self._reader.close()
            self._writer.close()

    def _read(self, sql: str, *values: object) -> list[Any]:
        with self._reader_lock, self._translating_errors():
            return self._reader.execute(sql, values).fetchall()

    @contextmanager
    def _writing(self) -> Iterator[sqlite3.Connection]:
        with self._lock, self._translating_errors(), self._writer:
            yield self._writer

    @contextmanager
    def _translating_errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise StorageError(f"The journal {self._path} cannot be used: {error}.") from error
