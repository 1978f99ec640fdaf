"""Takes a pandas, Polars or Arrow table, and gives its scores back as a table of the same kind."""

from typing import Any

import numpy as np
import pyarrow as pa

from ...streams.errors import SourceError
from ...streams.ingest.files import Frame
from ...streams.ingest.values import as_text
from ...streams.records import columns
from ...streams.windowing import Source
from ..archive import for_files
from ..config import Config
from ..lifecycle import evaluation


def frame_of(table: Any, name: str) -> Frame:
    """A table as the readers of files take it. `name` stands for it in messages."""
    try:
        if _library_of(table) == "pandas":
            if levels := [each for each in table.index.names if each and each not in table.columns]:
                table = table.reset_index(levels)
            names = list(map(str, table.columns))
            return Frame(name, pa.table([_from_pandas(each) for _, each in table.items()], names))
        return Frame(name, pa.table(table))
    except (TypeError, ValueError, pa.ArrowException) as error:
        raise SourceError(f"{name} must be a pandas, Polars or Arrow table: {error}") from error


def scores_of(
    table: Any, source: Source, config: Config, scoring: "evaluation.OfflineScoring"
) -> Any:
    """The columns of the command `score`, for a `table` that has been opened as `source`.

    Edges come in the order of the table's rows and, in pandas, under their index.
    """
    parts, rows = [], []
    for result, scored in scoring.run(source, config):
        parts.append(evaluation.as_records(scored))
        rows.append(columns.array(result.window.edges, "offset"))
    scores, positions = pa.concat_tables(parts), np.concatenate(rows)
    scores = scores.cast(for_files(scores.schema, config.axis))
    if config.task == "edge":
        scores = scores.take(np.argsort(positions))
    match _library_of(table):
        case "pandas":
            frame = scores.to_pandas()
            return (
                frame.set_axis(table.index[np.sort(positions)]) if config.task == "edge" else frame
            )
        case "polars":
            return type(table)(scores)
    return scores


def _library_of(table: Any) -> str:
    libraries = {kind.__module__.partition(".")[0] for kind in type(table).__mro__}
    return next(iter(libraries & {"pandas", "polars"}), "")


def _from_pandas(column: Any) -> Any:
    try:
        return pa.array(column, from_pandas=True)
    except (pa.ArrowException, OverflowError):  # it mixes types, as ids and amounts often do
        present = zip(column.tolist(), column.notna().tolist(), strict=True)
        return pa.array([as_text(value) if has else None for value, has in present], pa.string())
