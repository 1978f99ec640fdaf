"""Finds the rows of a file that are one payment, in the scratch tables of a `FileSource`."""

from typing import NamedTuple

from .temp_tables import TempTables

_CONTENT = "src, dst, time, amount"


class Repeats(NamedTuple):
    """The rows that repeat an earlier id.

    Attributes:
        conflicts: How many of them have other accounts, another time or another amount.
        example: The id of one such row.
    """

    rows: int = 0
    conflicts: int = 0
    example: str | None = None


def pair_legs(tables: TempTables) -> None:
    """Give each credit in `unsorted` the id of the same transfer's debit, if the file has that.

    A file of several accounts' statements has both. The table `legs` keeps each credit's own id.
    """
    tables.create_as(
        "legs",
        f"""WITH numbered AS (
            SELECT id, "offset", is_credit, {_CONTENT},
                row_number() OVER (PARTITION BY is_credit, {_CONTENT} ORDER BY "offset") AS nth
            FROM unsorted
        )
        SELECT credits."offset", credits.id AS credit, debits.id AS debit
        FROM (FROM numbered WHERE is_credit) AS credits
        JOIN (FROM numbered WHERE NOT is_credit) AS debits USING ({_CONTENT}, nth)
        WHERE credits.id != debits.id""",
    )
    tables.create_as(
        "unsorted",
        """SELECT unsorted.* REPLACE (coalesce(debit, id) AS id)
        FROM unsorted LEFT JOIN legs USING ("offset")""",
    )


def move_labels_to_debits(tables: TempTables) -> None:
    """Make the labels in `listed` that name a paired credit name its debit."""
    tables.create_as(
        "listed",
        """SELECT listed.* REPLACE (coalesce(debit, id) AS id) FROM listed
        LEFT JOIN (SELECT credit, min(debit) AS debit FROM legs GROUP BY credit) ON id = credit""",
    )


def drop_repeats(tables: TempTables) -> Repeats:
    """Keep only the first of the `edges` that have one id and the same accounts.

    With other accounts an id may have been used again, which is for history to tell.
    """
    [ids] = tables.query_row("SELECT count(*) FROM (SELECT DISTINCT id FROM edges)")
    if not (count := tables.count("edges") - ids):
        return Repeats()
    conflicts, example = tables.query_row(
        f"""SELECT coalesce(sum(versions - 1), 0), min(id) FROM (
            SELECT id, count(*) AS versions FROM (SELECT DISTINCT id, {_CONTENT} FROM edges)
            GROUP BY id HAVING versions > 1
        )"""
    )
    tables.create_as(
        "edges",
        """FROM edges
        QUALIFY row_number() OVER (PARTITION BY id, src, dst ORDER BY time, "offset") = 1
        ORDER BY time, "offset" """,
    )
    return Repeats(count, conflicts, example)
