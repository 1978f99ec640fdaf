"""What the console's lists are built from: SQL over the index, filters, and paging."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, fields
from typing import Any, ClassVar, Literal, Self, get_args, get_origin

import duckdb
import msgspec
import pyarrow as pa

Row = dict[str, Any]

_ON_A_PAGE = 25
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


@dataclass(frozen=True, slots=True)
class Page:
    """A page's `number`, from 1, among `pages` of `size` items each."""

    number: int
    pages: int
    size: int

    @classmethod
    def of(cls, wanted: int, items: int, size: int) -> Self:
        """The page that was asked for or, if there is no such page, the nearest."""
        pages = max(math.ceil(items / size), 1)
        return cls(min(max(wanted, 1), pages), pages, size)

    @property
    def sql(self) -> str:
        return f"LIMIT {self.size} OFFSET {(self.number - 1) * self.size}"


@dataclass(frozen=True, slots=True)
class Queue:
    """One page of a queue, with the number of matching rows in each of its views."""

    counts: Row
    rows: list[Row]
    page: Page

    @classmethod
    def of(cls, rows: Sequence[Any], wanted: int) -> Self:
        """A page of some rows that are at hand. It has no views."""
        page = Page.of(wanted, len(rows), _ON_A_PAGE)
        return cls({}, list(rows[(page.number - 1) * page.size : page.number * page.size]), page)

    @classmethod
    def read(
        cls,
        cursor: SqlCursor,
        source: str,
        views: Mapping[str, str],
        filters: Any,
        order: str,
        **parameters: Any,
    ) -> Self:
        """Read the `view` and the `page` that `filters` name. Each view is a condition in SQL."""
        counts = count_views(cursor, source, views, **parameters)
        page = Page.of(filters.page, counts[filters.view], _ON_A_PAGE)
        wanted = f"FROM ({source}) WHERE {views[filters.view]} ORDER BY {order} {page.sql}"
        return cls(counts, cursor.rows(wanted, **parameters), page)


def count_views(cursor: SqlCursor, source: str, views: Mapping[str, str], **parameters: Any) -> Row:
    by_view = ", ".join(f'count(*) FILTER ({sql}) AS "{view}"' for view, sql in views.items())
    return cursor.row(f"SELECT {by_view} FROM ({source})", **parameters)


Errors = dict[str, str]  # by field


@dataclass(frozen=True, slots=True)
class QueryString:
    """The base of a page's filters, each of which is a field with a default."""

    TAB: ClassVar[str] = "view"  # the filter that a queue's tabs set

    @classmethod
    def parse(cls, arguments: Mapping[str, str]) -> tuple[Self, Errors]:
        """The filters, with its default for each one that is in error."""
        values, errors = {}, {}
        for field in fields(cls):
            text = arguments.get(field.name, "")
            if not (text := text if field.metadata.get("verbatim") else text.strip()):
                continue
            try:
                value = msgspec.convert(text, field.type, strict=False)
            except msgspec.ValidationError:
                value = math.nan
            if isinstance(value, float) and not math.isfinite(value):
                errors[field.name] = field.metadata.get("error") or _error_for(field.type)
            else:
                values[field.name] = value
        return cls(**values), errors

    def changed(self, **changes: Any) -> dict[str, Any]:
        """The `arguments` with some changes. Other filters than these begin at their first page."""
        return self.arguments | {"page": None} | changes

    @property
    def arguments(self) -> dict[str, Any]:
        """The filters that differ from their defaults, for links."""
        usual = asdict(type(self)())
        return {name: value for name, value in asdict(self).items() if value != usual[name]}


def _error_for(kind: Any) -> str:
    if get_origin(kind) is Literal:
        return f"Choose one of: {', '.join(get_args(kind))}."
    return "That is not a whole number." if kind is int else "That is not a number."
