"""Payments as they stand: each archived edge, with the update that outranks its others."""

import pyarrow as pa
import pyarrow.compute as pc

from ...streams.records import STATUS_CODES
from .archive import Archive
from .tables import ARCHIVED

_STATUSES = [each or "" for each in STATUS_CODES]
# An amount, if it has moved. It is `moves_money` in SQL.
MOVED = """CASE WHEN status IS NULL OR (status IN ('pending', 'completed') AND amount >= 0)
    THEN amount END"""


def as_updated(payments: str, updates: str) -> str:
    """SQL for the rows of one table, with the statuses and amounts that another's give them."""
    amounts = ", ".join(
        f"if(later.priced >= {_rank('own.status')}, later.latest.{name}, own.{name}) AS {name}"
        for name in ("amount", "original_amount", "original_currency")
    )
    return f"""
    SELECT own.* REPLACE (
        if(later.rank > {_rank("own.status")}, later.status, own.status) AS status, {amounts}
    ) FROM {payments} AS own LEFT JOIN (
        SELECT id, src, dst, max(rank) AS rank, arg_max_null(status, rank) AS status,
            max(rank) FILTER (amount IS NOT NULL) AS priced,
            arg_max(struct_pack(amount, original_amount, original_currency), rank)
                FILTER (amount IS NOT NULL) AS latest
        FROM (SELECT *, {_rank("status")} AS rank FROM {updates}) GROUP BY id, src, dst
    ) AS later ON own.id = later.id AND own.src = later.src AND own.dst = later.dst"""


def updates_of(payments: pa.Table, shard: Archive, commits: range) -> pa.Table:
    """The rows of `updates` that some commits have for some payments."""
    if not len(payments):
        return ARCHIVED["updates"].empty_table()
    return shard.select(commits, "updates", pc.field("id").isin(payments["id"].combine_chunks()))


def updated(payments: pa.Table, updates: pa.Table) -> pa.Table:
    """`as_updated`, for tables at hand. The payments keep their order."""
    if not len(updates):
        return payments
    import duckdb  # which a worker has no use for

    with duckdb.connect() as database:
        database.register("payments", payments.append_column("n", pa.array(range(len(payments)))))
        database.register("updates", updates)
        sql = f"SELECT * EXCLUDE (n) FROM ({as_updated('payments', 'updates')}) ORDER BY n"
        return database.sql(sql).to_arrow_table().cast(payments.schema)


def _rank(status: str) -> str:
    return f"list_position({_STATUSES}, coalesce({status}, ''))"
