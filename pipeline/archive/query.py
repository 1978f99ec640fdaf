"""SQL over the archive, by DuckDB."""

import re
from datetime import datetime
from typing import Any

import duckdb
import msgspec
import pyarrow as pa
import pyarrow.dataset as ds

from ...streams.errors import ConfigError, StorageError
from .archive import Archive
from .commit import files_of
from .decisions import DecisionFiles
from .metadata_store import MetadataStore
from .reading import settled_view
from .tables import ADDED, ARCHIVED, LOGGED, for_files

_READ_BY_ALL_SHARDS = ("labels", "nodes")


def _connect(archive: Archive, sql: str) -> duckdb.DuckDBPyConnection:
    """A database with a view of each archived table as it stands now."""
    first, *others = archive.shards() or [archive]
    first_commits, waiting = settled_view(first)
    shards = [
        first_commits,
        *(list(each.commits(last)) for each in others if (last := each.last())),
    ]
    database = duckdb.connect(config={"autoinstall_known_extensions": False})
    database.execute("SET TimeZone = 'UTC'")
    for table, schema in ARCHIVED.items():
        schema = for_files(schema, archive.axis)
        files = [
            archive.store.locate(file)
            for commits in (shards[:1] if table in _READ_BY_ALL_SHARDS else shards)
            for file in files_of(commits, table)
        ]
        try:
            rows: Any = ds.dataset(files, schema, "parquet", archive.store.filesystem)
        except (OSError, pa.ArrowException) as error:
            raise StorageError(f"The archive's {table} cannot be read: {error}") from error
        if table == "labels":
            rows = ds.dataset([rows, ds.dataset(waiting.cast(schema))])
        view = database.from_arrow(rows)
        for name, value in ADDED.get(table, {}).items():
            view = view.project(f"* REPLACE (coalesce({name}, {value!r}) AS {name})")
        view.create_view(table)
    if re.search("decisions", sql, re.I):  # a listing of its own
        database.from_arrow(DecisionFiles(archive).dataset()).create_view("decisions")
    metadata_store = MetadataStore(archive.store)
    logged = {
        "alarms": metadata_store.alarms,
        "jobs": metadata_store.jobs,
        "actions": metadata_store.actions,
    }
    for table, read in logged.items():
        records = read() if re.search(table, sql, re.I) else []  # each is a file to be opened
        rows = msgspec.to_builtins(records, builtin_types=[datetime])
        database.register(table, pa.Table.from_pylist(rows, LOGGED[table]))
    return database


def query(archive: Archive, sql: str) -> pa.Table:
    """Run one SQL statement, or several, over every shard's tables as they stand now."""
    with _connect(archive, sql) as database:
        try:
            result = database.sql(sql)
            return pa.table({}) if result is None else result.to_arrow_table()
        except duckdb.Error as error:
            hints = [f"The tables are: {', '.join([*ARCHIVED, 'decisions', *LOGGED])}."]
            if isinstance(error, duckdb.ParserException):
                hints = ['Columns that are SQL words need quotes: "window", "offset", "end".']
            raise ConfigError(f"{error}\n{hints[0]}") from error
