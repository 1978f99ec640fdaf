"""Payments as they stand: each archived edge, with the update that outranks its others."""

from ...streams.records import STATUS_CODES

_STATUSES = [each or "" for each in STATUS_CODES]
# An amount, if it has moved. It is `moves_money` in SQL.
MOVED = """CASE WHEN status IS NULL OR (status IN ('pending', 'completed') AND amount >= 0)
    THEN amount END"""


def as_updated(payments: str, updates: str) -> str:
    """SQL for the rows of one table, with the statuses and amounts that another's give them."""
    amounts = ", ".join(
        f"if(later.amount IS NULL, own.{name}, later.{name}) AS {name}"
        for name in ("amount", "original_amount", "original_currency")
    )
    return f"""
    SELECT own.* REPLACE (if(later.id IS NULL, own.status, later.status) AS status, {amounts})
    FROM {payments} AS own LEFT JOIN (
        FROM {updates} QUALIFY row_number() OVER (
            PARTITION BY id, src, dst ORDER BY {_rank("status")} DESC, time
        ) = 1
    ) AS later ON own.id = later.id AND own.src = later.src AND own.dst = later.dst
        AND {_rank("later.status")} > {_rank("own.status")}"""


def _rank(status: str) -> str:
    return f"list_position({_STATUSES}, coalesce({status}, ''))"
