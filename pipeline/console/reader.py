"""SQL over the console's index."""

import re
from typing import Any

import duckdb
import pyarrow as pa

Row = dict[str, Any]


class Reader:
    """One consistent view of the index. Values reach SQL only as parameters, or as tables."""

    def __init__(self, cursor: duckdb.DuckDBPyConnection) -> None:
        self._cursor = cursor

    def rows(self, sql: str, **parameters: Any) -> list[Row]:
        for name in [name for name, value in parameters.items() if isinstance(value, pa.Table)]:
            self._cursor.register(name, parameters.pop(name))
        used = {name: parameters[name] for name in re.findall(r"\$(\w+)", sql)}
        result = self._cursor.sql(sql, params=used or None)
        return [] if result is None else result.to_arrow_table().to_pylist()

    def row(self, sql: str, **parameters: Any) -> Row:
        """Empty if there is none."""
        return next(iter(self.rows(sql, **parameters)), {})
