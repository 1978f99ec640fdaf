"""Temporary tables on disk, which DuckDB sorts and joins in bounded memory."""

import shutil
import tempfile
import weakref
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

from ..errors import StorageError

_BATCH_ROWS = 32_768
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
        settings = _SETTINGS | {"temp_directory": str(self._folder / "spill")}
        with self._translating_errors(), duckdb.connect(config=settings) as database:
            database.execute("SET enable_progress_bar = false")
            for file in self._folder.glob("*.parquet"):
                database.read_parquet(str(file)).create_view(file.stem)
            [row] = database.execute(sql, parameters).fetchall()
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
