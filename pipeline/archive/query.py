"""SQL over the archive, by DuckDB."""

import re
from datetime import datetime

import duckdb
import msgspec
import pyarrow as pa
import pyarrow.dataset as ds

from ...streams.errors import ConfigError, StorageError
from .archive import Archive
from .decisions import DecisionFiles
from .metadata_store import MetadataStore
from .reading import last_with_open_rows
from .segments import despite_compaction
from .tables import ADDED, ARCHIVED, LOGGED, for_files

_READ_BY_ALL_SHARDS = ("labels", "nodes")
_OF_A_SCAN = re.compile("arrow_scan|Arrow source")  # how DuckDB reports a dataset's error


def _connect(
    archive: Archive, files: dict[str, list[str]], waiting: pa.Table, sql: str
) -> duckdb.DuckDBPyConnection:
    """A database with a view of each table, given the archived ones' files."""
    database = duckdb.connect(config={"autoinstall_known_extensions": False})
    database.execute("SET TimeZone = 'UTC'")
    for table, schema in ARCHIVED.items():
        schema = for_files(schema, archive.axis)
        rows = archive.store.dataset(files[table], schema)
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
    shards = archive.shards() or [archive]
    return despite_compaction([each.segments for each in shards], lambda: _query(shards, sql))


def _query(shards: list[Archive], sql: str) -> pa.Table:
    first, files = shards[0], {table: [] for table in ARCHIVED}
    first_last, waiting = last_with_open_rows(first, "labels")
    for shard in shards:
        if last := first_last if shard is first else shard.last():
            tables = [
                each for each in ARCHIVED if shard is first or each not in _READ_BY_ALL_SHARDS
            ]
            for table, own in shard.files(last.retained, tables).items():
                files[table] += own
    named = [file for table, own in files.items() if re.search(table, sql, re.I) for file in own]
    with _connect(first, files, waiting, sql) as database, first.store.finding_damage(named):
        try:
            result = database.sql(sql)
            return pa.table({}) if result is None else result.to_arrow_table()
        except (duckdb.Error, OSError, pa.ArrowException) as error:
            if _OF_A_SCAN.search(str(error)):
                raise StorageError(f"The archive at {first} cannot be read: {error}") from error
            hints = [f"The tables are: {', '.join([*ARCHIVED, 'decisions', *LOGGED])}."]
            if isinstance(error, duckdb.ParserException):
                hints = ['Columns that are SQL words need quotes: "window", "offset", "end".']
            raise ConfigError(f"{error}\n{hints[0]}") from error
