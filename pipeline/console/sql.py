"""SQL over the console's index."""

import re
from collections.abc import Iterable
from typing import Any

import duckdb
import pyarrow as pa

Row = dict[str, Any]

_SUM_OF_WHOLES = pa.decimal128(38, 0)  # which would reach Python as a Decimal


class SqlCursor:
    """A transaction on the index.

    Values reach SQL only as keyword arguments: `$name` for a plain value, and `name` for an Arrow
    table. Arguments that a statement does not use are ignored.
    """

    def __init__(self, cursor: duckdb.DuckDBPyConnection) -> None:
        self._cursor = cursor

    def table(self, sql: str, **parameters: Any) -> pa.Table:
        """Run a statement, and return its result, which is empty if it is not a query."""
        for name in [name for name, value in parameters.items() if isinstance(value, pa.Table)]:
            self._cursor.register(name, parameters.pop(name))
        used = {name: parameters[name] for name in re.findall(r"\$(\w+)", sql)}
        result = self._cursor.sql(sql, params=used or None)
        return pa.table({}) if result is None else result.to_arrow_table()

    def execute(self, sql: str, **parameters: Any) -> None:
        """Run statements that change the database and have no result."""
        self.table(sql, **parameters)

    def rows(self, sql: str, **parameters: Any) -> list[Row]:
        """Run a query, and return its result as a list of rows."""
        found = self.table(sql, **parameters)
        fields = [f.with_type(pa.int64()) if f.type == _SUM_OF_WHOLES else f for f in found.schema]
        return found.cast(pa.schema(fields)).to_pylist()

    def row(self, sql: str, **parameters: Any) -> Row:
        """Run a query, and return its first row, or an empty row if it has none."""
        return next(iter(self.rows(sql, **parameters)), {})


def id_table(ids: Iterable[str]) -> pa.Table:
    """Some ids as a table with the one column `id`, for a query to join."""
    return pa.table({"id": pa.array(list(ids), pa.string())})
