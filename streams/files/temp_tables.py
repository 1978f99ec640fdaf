"""Temporary tables on disk, which DuckDB sorts and joins in bounded memory."""

import shutil
import tempfile
import weakref
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

from ..errors import StorageError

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
