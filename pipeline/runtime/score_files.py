"""Writes score records to a Parquet, CSV or JSON Lines file, by the file's suffix."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyarrow import csv

from ...streams.errors import ConfigError
from ...streams.records import columns
from ...streams.records.spreadsheets import inert
from ...streams.records.times import TimeAxis
from ...streams.serde.encoding import Encoder
from ..archive.tables import for_files
from ..scoring.tables import DECIDED, OUTCOME, SCORES

SUFFIXES = (".parquet", ".csv", ".jsonl", ".ndjson")


def check_target(path: Path) -> None:
    """Refuse a file that cannot be written, before the work is done."""
    if path.suffix.lower() not in SUFFIXES:
        raise ConfigError(f"--out {path}: the name must end in one of {', '.join(SUFFIXES)}.")
    if path.is_dir() or not path.parent.is_dir():
        raise ConfigError(f"--out {path}: name a file in a folder that exists.")


def write_scores(
    windows: Iterable[pa.Table], path: Path, axis: TimeAxis, *, with_actions: bool = False
) -> None:
    """Write each window's scores to `path`, which appears whole or not at all.

    `with_actions`, the tables are `DECIDED`, and the file has their last three columns too.
    """
    temporary = path.with_name(f".{path.name}.{os.getpid()}.draft")
    write = {".parquet": _parquet, ".csv": _csv}.get(path.suffix.lower(), _json_lines)
    try:
        write(windows, DECIDED if with_actions else SCORES, temporary, axis)
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def as_records(scores: pa.Table) -> pa.Table:
    """The scores with the fields of the `scores` topic."""
    return scores.drop_columns(["threshold", "amount"]).add_column(
        0, "v", pa.repeat(1, len(scores))
    )


def _parquet(windows: Iterable[pa.Table], given: pa.Schema, path: Path, axis: TimeAxis) -> None:
    schema = for_files(as_records(given.empty_table()).schema, axis)
    with pq.ParquetWriter(path, schema, compression="zstd") as writer:
        for scores in windows:
            writer.write_table(as_records(scores).cast(schema))


def _csv(windows: Iterable[pa.Table], given: pa.Schema, path: Path, axis: TimeAxis) -> None:
    def as_text(scores: pa.Table) -> pa.Table:
        rows = as_records(scores)
        times = pa.array(
            axis.format(columns.array(rows, "time")), pa.int64() if axis.stepped else pa.string()
        )
        rows = rows.set_column(rows.column_names.index("time"), "time", times)
        for name in ("id", "src", "dst"):
            rows = rows.set_column(rows.column_names.index(name), name, inert(rows[name]))
        for name in {"rules", "shadow_rules"} & set(given.names):  # no name can begin a formula
            joined: Any = pc.binary_join(rows[name], ",")
            rows = rows.set_column(rows.column_names.index(name), name, joined)
        return rows

    with csv.CSVWriter(str(path), as_text(given.empty_table()).schema) as writer:
        for scores in windows:
            writer.write_table(as_text(scores))


def _json_lines(windows: Iterable[pa.Table], given: pa.Schema, path: Path, axis: TimeAxis) -> None:
    more = [name for name in OUTCOME if name in given.names]
    with path.open("wb") as file:
        for scores in windows:
            file.writelines(
                record + b"\n" for record in Encoder(axis).scores(scores, *more).to_pylist()
            )
