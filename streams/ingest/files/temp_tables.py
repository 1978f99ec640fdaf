"""Temporary tables on disk, in which DuckDB sorts a file's rows and finds its repeated payments."""

import shutil
import tempfile
import weakref
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

from ...errors import StorageError

_BATCH_ROWS = 32_768
# Opening DuckDB takes longer than a query on tables this small. After a query on larger ones it is
# closed, since only that gives its memory back.
_SMALL_BYTES = 1 << 20
_SETTINGS: dict[str, Any] = {
    "memory_limit": "512MB",
    "threads": 2,  # each needs its share of that memory
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
}


class TempTables:
    """Named tables, as Parquet files in a temporary folder that is deleted with this object."""

    def __init__(self) -> None:
        self._folder = Path(tempfile.mkdtemp(prefix="deftstream-"))
        weakref.finalize(self, shutil.rmtree, self._folder, ignore_errors=True)

    def write(self, table: str, schema: pa.Schema, parts: Iterable[pa.Table]) -> None:
        with self._translating_errors(), pq.ParquetWriter(self._file(table), schema) as writer:
            for rows in parts:
                writer.write_table(rows)

    def create_as(self, table: str, sql: str, **parameters: Any) -> None:
        """Store a query's result as a table, in its order."""
        file = str(self._file(table)).replace("'", "''")
        self.query_row(f"COPY ({sql}) TO '{file}' (ROW_GROUP_SIZE {_BATCH_ROWS})", **parameters)

    def query_row(self, sql: str, **parameters: Any) -> tuple[Any, ...]:
        """Run a query over the tables, and return its single row."""
        with self._translating_errors():
            files = [file for file in self._folder.glob("*.parquet") if file.stem in sql]
            for file in files:
                self._database.read_parquet(str(file)).create_view(file.stem)
            [row] = self._database.execute(sql, parameters).fetchall()
            if sum(file.stat().st_size for file in files) > _SMALL_BYTES:
                self._database.close()
                del self._database
        return row

    def count(self, table: str) -> int:
        return pq.read_metadata(self._file(table)).num_rows

    def read(self, table: str, schema: pa.Schema) -> Iterator[pa.Table]:
        with (
            self._translating_errors(),
            pq.ParquetFile(self._file(table), pre_buffer=False) as file,
        ):
            for batch in file.iter_batches(_BATCH_ROWS, use_threads=False):
                yield pa.Table.from_batches([batch]).select(schema.names).cast(schema)

    def drop(self, table: str) -> None:
        self._file(table).unlink()

    @cached_property
    def _database(self) -> duckdb.DuckDBPyConnection:
        settings = _SETTINGS | {"temp_directory": str(self._folder / "spill")}
        database = duckdb.connect(config=settings)
        database.execute("SET enable_progress_bar = false")
        return database

    def _file(self, table: str) -> Path:
        return self._folder / f"{table}.parquet"

    @contextmanager
    def _translating_errors(self) -> Iterator[None]:
        try:
            yield
        except (OSError, duckdb.IOException, duckdb.OutOfMemoryException) as error:
            raise StorageError(
                f"The scratch files in {self._folder} failed: {str(error).splitlines()[0]}. "
                "Set TMPDIR to a folder with more room."
            ) from error


_CONTENT = "src, dst, time, amount"


class Repeats(NamedTuple):
    """The rows that repeat an earlier id with its status.

    Attributes:
        conflicts: How many of them have other accounts, another time or another amount.
        example: The id of one such row.
    """

    rows: int = 0
    conflicts: int = 0
    example: str | None = None


def pair_legs(tables: TempTables) -> None:
    """Give each credit in `unsorted` the id of the same transfer's debit, if the file has that.

    A file of several accounts' statements has both. The table `legs` keeps each credit's own id.
    """
    tables.create_as(
        "legs",
        f"""WITH numbered AS (
            SELECT id, "offset", is_credit, {_CONTENT},
                row_number() OVER (PARTITION BY is_credit, {_CONTENT} ORDER BY "offset") AS nth
            FROM unsorted
        )
        SELECT credits."offset", credits.id AS credit, debits.id AS debit
        FROM (FROM numbered WHERE is_credit) AS credits
        JOIN (FROM numbered WHERE NOT is_credit) AS debits USING ({_CONTENT}, nth)
        WHERE credits.id != debits.id""",
    )
    tables.create_as(
        "unsorted",
        """SELECT unsorted.* REPLACE (coalesce(debit, id) AS id)
        FROM unsorted LEFT JOIN legs USING ("offset")""",
    )


def move_labels_to_debits(tables: TempTables) -> None:
    """Make the labels in `listed` that name a paired credit name its debit."""
    tables.create_as(
        "listed",
        """SELECT listed.* REPLACE (coalesce(debit, id) AS id) FROM listed
        LEFT JOIN (SELECT credit, min(debit) AS debit FROM legs GROUP BY credit) ON id = credit""",
    )


def drop_repeats(tables: TempTables) -> Repeats:
    """Keep only the first of the `edges` that have one id and status, and the same accounts.

    With other accounts an id may have been used again, which is for history to tell.
    """
    [ids] = tables.query_row("SELECT count(*) FROM (SELECT DISTINCT id, status FROM edges)")
    if not (count := tables.count("edges") - ids):
        return Repeats()
    conflicts, example = tables.query_row(
        f"""SELECT coalesce(sum(versions - 1), 0), min(id) FROM (
            SELECT id, count(*) AS versions
            FROM (SELECT DISTINCT id, status, {_CONTENT} FROM edges)
            GROUP BY id, status HAVING versions > 1
        )"""
    )
    tables.create_as(
        "edges",
        """FROM edges
        QUALIFY row_number() OVER (PARTITION BY id, src, dst, status ORDER BY time, "offset") = 1
        ORDER BY time, "offset" """,
    )
    return Repeats(count, conflicts, example)
