"""SQL over the archive, by DuckDB."""

import re
from datetime import datetime

import duckdb
import msgspec
import pyarrow as pa
import pyarrow.dataset as ds

from ..streams.errors import ConfigError, StorageError
from .archive import (
    ARCHIVED,
    LOGGED,
    RESOLUTIONS,
    Archive,
    DecisionFiles,
    MetadataStore,
    Resolutions,
    as_updated,
    despite_compaction,
    for_files,
    last_with_open_rows,
)
from .cases import Casebook, held_alerts
from .migration.records import MISSING_COLUMNS

_READ_BY_ALL_SHARDS = ("labels", "nodes")
_OF_A_SCAN = re.compile("arrow_scan|Arrow source")  # how DuckDB reports a dataset's error
_CASE_TABLES = ("cases", "case_alerts", "case_merges")
_TABLES = (*ARCHIVED, *_CASE_TABLES, "payments", "decisions", "resolutions", *LOGGED)
_MERGES = """
SELECT case_id, merged FROM case_log WHERE len(merged) > 0
UNION ALL SELECT case_log.case_id, [_held.case_id] FROM case_log JOIN _held USING (shard, id)
    WHERE case_log.alert
"""
_CASE_VIEWS = """
CREATE VIEW case_alerts AS
    WITH only_held AS (FROM _held ANTI JOIN alerts USING (shard, id, src, dst))
    SELECT coalesce(_moves.case_id, survivor, gathered.case_id) AS case_id, every.*
    FROM (FROM alerts UNION ALL BY NAME SELECT * EXCLUDE (case_id) FROM only_held) AS every
    LEFT JOIN (
        SELECT shard, id, "window", case_id FROM case_log WHERE alert
        UNION ALL SELECT shard, id, "window", case_id FROM only_held
    ) AS gathered USING (shard, id, "window")
    LEFT JOIN _moves USING (shard, id, "window")
    LEFT JOIN _survivors ON _survivors.case_id = gathered.case_id
    WHERE coalesce(_moves.case_id, gathered.case_id) IS NOT NULL;
CREATE VIEW cases AS
    SELECT case_id, coalesce(state, 'open') AS state, owner, count(*) AS alerts,
        sum(abs(amount)) AS amount, max(score) AS top_score,
        min(time) AS first_alert, max(time) AS last_alert, report_due, report_reference
    FROM case_alerts LEFT JOIN _handlings USING (case_id) GROUP BY ALL;
CREATE VIEW case_merges AS
    SELECT unnest(merged) AS case_id, case_log.case_id AS merged_into, id, time, "window", shard
    FROM case_log;
"""


def _tables_in(sql: str) -> set[str]:
    """The tables that `sql` may read. No others are opened, unless it names none: `SHOW TABLES`."""
    named = {table for table in _TABLES if re.search(table, sql, re.I)}
    if named.intersection(_CASE_TABLES):
        named |= {"case_log", "alerts"}
    if "payments" in named:
        named |= {"edges", "updates"}
    return named or {*ARCHIVED, *LOGGED}


def _connect(
    archive: Archive, tables: set[str], files: dict[str, list[str]], waiting: pa.Table
) -> duckdb.DuckDBPyConnection:
    """A database with a view of each of `tables`, given the archived ones' files."""
    database = duckdb.connect(config={"autoinstall_known_extensions": False})
    database.execute("SET TimeZone = 'UTC'")
    for table, own in files.items():
        schema = for_files(ARCHIVED[table], archive.axis)
        rows = archive.store.dataset(own, schema)
        if table == "labels":
            rows = ds.dataset([rows, ds.dataset(waiting.cast(schema))])
        view = database.from_arrow(rows)
        for name, value in MISSING_COLUMNS.get(table, {}).items():
            if value is not None:
                view = view.project(f"* REPLACE (coalesce({name}, {value!r}) AS {name})")
        view.create_view(table)
    if "payments" in tables:
        database.execute(f"CREATE VIEW payments AS {as_updated('edges', 'updates')}")
    if "resolutions" in tables:
        rows = map(msgspec.structs.asdict, Resolutions(archive.store).each().values())
        database.register("resolutions", pa.Table.from_pylist(list(rows), RESOLUTIONS))
    if "decisions" in tables:
        database.from_arrow(DecisionFiles(archive).dataset()).create_view("decisions")
    metadata_store = MetadataStore(archive.store)
    logged = {
        "alarms": metadata_store.alarms,
        "jobs": metadata_store.jobs,
        "actions": metadata_store.actions,
    }
    for table in tables.intersection(logged):
        rows = msgspec.to_builtins(logged[table](), builtin_types=[datetime])
        database.register(table, pa.Table.from_pylist(rows, LOGGED[table]))
    return database


def _add_cases(database: duckdb.DuckDBPyConnection, archive: Archive) -> None:
    casebook, (held, _) = Casebook(), DecisionFiles(archive).held(known=())
    held = held_alerts(held.sort_by("decided_at"))
    database.register("_decisions", held.cast(for_files(held.schema, archive.axis)))
    database.execute("CREATE VIEW _held AS SELECT DISTINCT ON (shard, id) * FROM _decisions")
    casebook.add_merges(database.sql(_MERGES).to_arrow_table())
    for action in MetadataStore(archive.store).actions():
        casebook.add_action(action)
    database.register("_survivors", casebook.survivors())
    database.register("_moves", casebook.moves())
    database.register("_handlings", casebook.handlings(casebook.handled()))
    database.execute(_CASE_VIEWS)


def query(archive: Archive, sql: str) -> pa.Table:
    """Run one SQL statement, or several, over every shard's tables as they stand now."""
    shards = archive.shards() or [archive]
    return despite_compaction([each.segments for each in shards], lambda: _query(shards, sql))


def _query(shards: list[Archive], sql: str) -> pa.Table:
    first, tables = shards[0], _tables_in(sql)
    files = {table: [] for table in ARCHIVED if table in tables}
    first_last, waiting = last_with_open_rows(first, "labels")
    for shard in shards:
        if last := first_last if shard is first else shard.last():
            wanted = [each for each in files if shard is first or each not in _READ_BY_ALL_SHARDS]
            for table, own in shard.files(last.retained, wanted).items():
                files[table] += own
    scanned = [file for own in files.values() for file in own]
    with _connect(first, tables, files, waiting) as database, first.store.finding_damage(scanned):
        try:
            if tables.intersection(_CASE_TABLES):
                _add_cases(database, first)
            result = database.sql(sql)
            return pa.table({}) if result is None else result.to_arrow_table()
        except (duckdb.Error, OSError, pa.ArrowException) as error:
            if _OF_A_SCAN.search(str(error)):
                raise StorageError(f"The archive at {first} cannot be read: {error}") from error
            hints = [f"The tables are: {', '.join(_TABLES)}."]
            if isinstance(error, duckdb.ParserException):
                hints = ['Columns that are SQL words need quotes: "window", "offset", "end".']
            raise ConfigError(f"{error}\n{hints[0]}") from error
