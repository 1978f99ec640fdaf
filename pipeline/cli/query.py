"""The `query` command."""

from typing import Annotated

import msgspec
import typer

from .logs import log
from .options import (
    DEFAULT_HOME,
    HomeOption,
    JsonOption,
    open_initialised,
)
from .terminal import table

_MOST_SHOWN = 200


def query(
    sql: Annotated[str, typer.Argument(metavar="SQL", help='Such as "FROM alerts LIMIT 5".')],
    home_dir: HomeOption = DEFAULT_HOME,
    as_json: JsonOption = False,
) -> None:
    """Run SQL over the archive, with DuckDB.

    The tables are edges, nodes, labels, applied_labels, scores, alerts, shadow_scores, windows,
    collected, rejected, gaps, alarms, jobs and actions.
    """
    from ..archive.archive import Archive
    from ..archive.query import query as run_query

    home, config = open_initialised(home_dir, migrate=False)
    result = run_query(Archive(home.archive_uri(config), config.axis), sql)
    if as_json:
        encoder = msgspec.json.Encoder(enc_hook=str, decimal_format="number")
        print(encoder.encode(result.to_pylist()).decode())
    elif result.num_columns:
        shown = [column.to_pylist() for column in result.slice(0, _MOST_SHOWN).columns]
        print(table(result.column_names, list(zip(*shown, strict=True))))
        if len(result) > _MOST_SHOWN:
            log.info(
                "%s rows in all. Use --json for them all, or COPY (…) TO 'FILE'.",
                f"{len(result):,}",
            )
