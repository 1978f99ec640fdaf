"""A user's file as a `Source`."""

import logging
from collections.abc import Iterator
from dataclasses import astuple, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ...errors import SourceError
from ...records import SCHEMAS, Input, Kind
from ...windowing import Source
from .formats import Export, open_table
from .mapping import FileMapping
from .record_readers import EdgeReader, LabelReader
from .table_reader import TableReader
from .temp_tables import Repeats, TempTables, drop_repeats, move_labels_to_debits, pair_legs
from .vocabulary import is_usual, name_finder

log = logging.getLogger(__name__)

_EDGE_ID = """coalesce(id, $digest || '-' || ("offset" + 1))"""
_ORIGIN = '"partition", "offset"'
# A dated null withdraws an earlier label. With no date it says nothing, as "unknown" never does,
# unless a file of labels has given that id a label.
_IS_INFORMATIVE = (
    "(label IS NOT NULL OR undecided = 'open' OR undecided IS NULL AND known_at IS NOT NULL)"
)
_WITHDRAWS = "undecided IS NULL AND id IN (SELECT id FROM listed WHERE label IS NOT NULL)"
_UNDATED = "nullif($undated, false) AS undated"
# An account may be listed with each of its transactions. One fraud makes it illicit.
_OF_ACCOUNTS = f"""SELECT kind, id, max(label) AS label, known_at, undecided, undated, "partition",
    min("offset") AS "offset" FROM listed WHERE {_IS_INFORMATIVE} GROUP BY ALL"""
_SUBJECTS = {
    "edge": "SELECT id FROM edges",
    "node": "SELECT src FROM edges UNION SELECT dst FROM edges",
}


@dataclass(frozen=True, slots=True)
class Survey:
    """Statistics of a whole file, from which `init` guesses settings.

    Attributes:
        moments: The approximate number of distinct times.
        ids_at_both_ends: The number of account ids that occur as both `src` and `dst`.
        accounts: The approximate number of distinct ids in `src` and in `dst`.
        alike_but_for_case: Two account ids that differ only in letter case, if there are such.
        illicit: The number of illicit labels.
        licit: The number of licit labels.
        reporting_delay: The ticks within which 95% of the labels on illicit edges were known.
        negative_share: The negative amounts' share of the edges or of the money, if that is more.
        mirrored: Whether a negative amount has its positive twin, between the accounts reversed.
        complete: The names of the amount, the features and the links that every edge has.
    """

    moments: int
    ids_at_both_ends: int
    accounts: tuple[int, int]
    alike_but_for_case: list[str] | None
    illicit: int
    licit: int
    reporting_delay: int
    negative_share: float
    mirrored: bool
    complete: list[str]


class FileSource(Source):
    """A user's file of edges, with its labels. It is validated and sorted once, on disk.

    Args:
        labels: A table to read in place of the file of labels that the `mapping` names.

    Attributes:
        validator: That of the edges, whose parsers know what they have met.
        skipped: The number of rows that could not be used.
        repeats: The rows that repeat an earlier id. Those with its accounts are left out.
        stray_labels: The number of labels that name no edge or account of the file.
    """

    def __init__(self, export: Export, mapping: FileMapping, labels: Export | None = None) -> None:
        self.name, self.own_ids = export.name, bool(mapping.edges.id)
        self._mapping, self._tables = mapping, TempTables()
        self.stray_labels, self.repeats = 0, Repeats()
        reader = self._open(export)
        labelled = self._open(labels) if labels else self._find_labels(reader)
        in_row = mapping.labels.kind == "edge" and not (labels or mapping.labels.path)

        edges = EdgeReader(reader, mapping, with_labels=in_row and labelled is not None)
        self._sort_edges(export, edges)
        self.validator, self.skipped = edges.validator, edges.bad_rows.count
        if in_row:
            self._sort_labels_in_rows(edges.digest)
        else:
            listed = LabelReader(labelled, mapping).labels() if labelled else ()
            self._tables.write("listed", SCHEMAS["labels"], listed)
            if mapping.edges.is_statement and mapping.labels.kind == "edge":
                move_labels_to_debits(self._tables)
            if labelled:
                self._require_header(labelled, mapping)
            self._sort_listed_labels()
        self._tables.drop("unsorted")
        if mapping.accounts.path:
            self._add_account_labels()
        self._bounds = self._tables.query_row("SELECT min(time), max(time) FROM edges")

    @property
    def bounds(self) -> tuple[int, int]:
        return self._bounds

    def count(self, kind: Input) -> int:
        return 0 if kind == "nodes" else self._tables.count(kind)

    def rows(self, kind: Input) -> Iterator[pa.Table]:
        if kind != "nodes":
            for rows in self._tables.read(kind, SCHEMAS[kind]):
                yield rows.filter(rows["known_at"].is_valid()) if kind == "labels" else rows

    def undated_labels(self) -> Iterator[pa.Table]:
        if self._mapping.labels.kind == "node":
            for rows in self._tables.read("labels", SCHEMAS["labels"]):
                yield rows.filter(rows["known_at"].is_null())

    def survey(self) -> Survey:
        def value(sql: str) -> Any:
            return self._tables.query_row(sql)[0]

        kind = self._mapping.labels.kind
        fields = {"amount": "amount"} | {
            name: f"{column}[{n}]"
            for column in ("numbers", "categories", "links")
            for n, name in enumerate(getattr(self._mapping.features.own, column), 1)
        }
        counts = value(f"SELECT [{', '.join(f'count({e})' for e in fields.values())}] FROM edges")
        return Survey(
            complete=[
                name for name, n in zip(fields, counts, strict=True) if n == self.count("edges")
            ],
            negative_share=value(
                """SELECT coalesce(greatest(
                    count(*) FILTER (amount < 0) / count(*),
                    -sum(amount) FILTER (amount < 0) / sum(abs(amount))
                ), 0) FROM edges"""
            ),
            mirrored=value(
                """SELECT count(*) > 0 FROM edges SEMI JOIN (
                    SELECT dst AS src, src AS dst, time, -amount AS amount
                    FROM edges WHERE amount < 0
                ) USING (src, dst, time, amount)"""
            ),
            moments=value("SELECT approx_count_distinct(time) FROM edges"),
            ids_at_both_ends=value(
                "SELECT count(*) FROM (SELECT src FROM edges INTERSECT SELECT dst FROM edges)"
            ),
            accounts=self._tables.query_row(
                "SELECT approx_count_distinct(src), approx_count_distinct(dst) FROM edges"
            ),
            alike_but_for_case=value(
                """SELECT min(ids) FROM (
                    SELECT [min(id), max(id)] AS ids
                    FROM (SELECT src AS id FROM edges UNION SELECT dst FROM edges)
                    GROUP BY lower(id) HAVING count(*) > 1
                )"""
            ),
            illicit=value(f"SELECT count(*) FROM labels WHERE label = 1 AND kind = '{kind}'"),
            licit=value(f"SELECT count(*) FROM labels WHERE label = 0 AND kind = '{kind}'"),
            reporting_delay=value(
                """SELECT coalesce(quantile_disc(known_at - time, 0.95), 0)
                FROM edges JOIN (FROM labels WHERE label = 1 AND kind = 'edge') USING (id)"""
            ),
        )

    def frauds_by(self, column: str) -> NDArray[np.float64]:
        """Group the accounts by a feature that `[accounts]` gives them, as "age" or "risk".

        Returns:
            [values, 3], in the values' order: the least value that the accounts' payments have
            had, if it is a number; how many accounts have it; and how many of those are confirmed
            or have an illicit payment.
        """
        names = self._mapping.features
        kind = "numbers" if f"src.{column}" in names.numbers else "categories"
        ends = " UNION ALL ".join(
            f"SELECT id, {end} AS account, {kind}[{position + 1}] AS value FROM edges"
            for end in ("src", "dst")
            for position in [getattr(names, kind).index(f"{end}.{column}")]
        )
        [groups] = self._tables.query_row(
            f"""WITH illicit AS (SELECT id, kind FROM labels WHERE label = 1), accounts AS (
                SELECT min(value) AS value, (
                    bool_or(id IN (SELECT id FROM illicit WHERE kind = 'edge'))
                    OR account IN (SELECT id FROM illicit WHERE kind = 'node')
                ) AS had_fraud
                FROM ({ends}) WHERE value IS NOT NULL GROUP BY account
            )
            SELECT list([try_cast(value AS DOUBLE), accounts, frauds] ORDER BY value) FROM (
                SELECT value, count(*) AS accounts, count_if(had_fraud) AS frauds
                FROM accounts GROUP BY value
            )"""
        )
        return np.array(groups or [], np.float64).reshape(-1, 3)

    def _open(self, path: Export) -> TableReader:
        sections = self._mapping.edges, self._mapping.labels, self._mapping.accounts
        settings = [value for each in sections for value in astuple(each)]
        reader = open_table(path, name_finder(settings), self._mapping.edges.encoding)
        if reader.title_rows:
            log.info("%s: rows passed over as titles: %d", path, reader.title_rows)
        return reader

    def _find_labels(self, reader: TableReader) -> TableReader | None:
        """The table with the labels, or None: an export that is only to be scored needs none."""
        file = self._mapping.labels
        if file.path:
            if (path := Path(file.path).expanduser()).exists():
                return self._open(path)
            log.warning("There is no file %s, so %s is read without labels", path, self.name)
        elif file.label:
            if reader.find(file.label):
                return reader
            log.warning("%s has no column %r, so it is read without labels", self.name, file.label)
        return None

    def _require_header(self, labels: TableReader, mapping: FileMapping) -> None:
        """A list of names, with no header, can be told only by its first name being an account."""
        file = mapping.labels
        column = labels.column(file.id, f"{mapping.label_section}.id")
        ids = "id" if file.kind == "edge" else "src, dst"
        sql = f"SELECT count(*) FROM edges WHERE $id IN ({ids})"
        if not is_usual(column) and self._tables.query_row(sql, id=file.id_prefix + column)[0]:
            raise SourceError(
                f"{labels.path} seems to have no header, since {column!r} in its first row is an "
                f"id in {self.name}. Add a row with the names of its columns."
            )

    def _sort_edges(self, path: Export, edges: EdgeReader) -> None:
        tables = self._tables
        tables.write("unsorted", EdgeReader.SCHEMA, edges.edges())
        if not tables.count("unsorted"):
            raise SourceError(f"{path} has the names of its columns, but no rows.")
        if self._mapping.edges.is_statement:
            named = f"SELECT * REPLACE ({_EDGE_ID} AS id) FROM unsorted"
            tables.create_as("unsorted", named, digest=edges.digest)
            pair_legs(tables)
        tables.create_as(
            "edges",
            f"SELECT * EXCLUDE (label, undecided, known_at) REPLACE ({_EDGE_ID} AS id) "
            'FROM unsorted ORDER BY time, "offset"',
            digest=edges.digest,
        )
        if self.own_ids or self._mapping.edges.is_statement:
            self.repeats = drop_repeats(tables)
        if self.repeats.conflicts:
            log.warning(
                "%s: rows that repeat an earlier %s with other values: %s, such as %r. Only the "
                "first counts. If that column is no id, clear edges.file.id.",
                path,
                self._mapping.edges.id,
                f"{self.repeats.conflicts:,}",
                self.repeats.example,
            )

    def _sort_labels_in_rows(self, digest: str) -> None:
        self._tables.create_as(
            "labels",
            f"""SELECT 'edge' AS kind, {_EDGE_ID} AS id, label,
                coalesce(known_at, time + $delay) AS known_at, undecided, {_UNDATED}, {_ORIGIN}
            FROM unsorted WHERE {_IS_INFORMATIVE} ORDER BY 4, "offset" """,
            digest=digest,
            delay=self._mapping.label_delay,
            undated=self._mapping.undated,
        )

    def _sort_listed_labels(self) -> None:
        tables, kind = self._tables, self._mapping.labels.kind
        if kind == "edge":
            tables.create_as(
                "labels",
                f"""SELECT * EXCLUDE (time)
                    REPLACE (coalesce(known_at, time + $delay) AS known_at, {_UNDATED})
                FROM listed
                LEFT JOIN (SELECT id, min(time) AS time FROM edges GROUP BY id) USING (id)
                WHERE ({_IS_INFORMATIVE} OR {_WITHDRAWS}) AND coalesce(known_at, time) IS NOT NULL
                ORDER BY coalesce(listed.known_at, time + $delay), "offset" """,
                delay=self._mapping.label_delay,
                undated=self._mapping.undated,
            )
        else:
            tables.create_as("labels", f'{_OF_ACCOUNTS} ORDER BY known_at, "offset"')
        self._count_strays(kind)

    def _add_account_labels(self) -> None:
        file, tables = self._mapping.accounts.as_label_file, self._tables
        if not (path := Path(file.path).expanduser()).exists():
            raise SourceError(f"There is no file {path}. Mend labels.accounts.path, or clear it.")
        reader, mapping = self._open(path), replace(self._mapping, labels=file)
        tables.write("listed", SCHEMAS["labels"], LabelReader(reader, mapping).labels())
        self._require_header(reader, mapping)
        if undated := tables.query_row(
            f"SELECT min(id) FROM ({_OF_ACCOUNTS}) WHERE known_at IS NULL"
        )[0]:
            raise SourceError(
                f"{path}: {undated!r} has no {file.known_at}. A label on an account counts from "
                "its date, so give it one."
            )
        both = f"FROM labels UNION ALL BY NAME {_OF_ACCOUNTS}"
        tables.create_as("labels", f'FROM ({both}) ORDER BY known_at, kind, "offset"')
        self._count_strays("node")

    def _count_strays(self, kind: Kind) -> None:
        """Warn of the `listed` labels that are about nothing in the file, and drop that table."""
        tables, subjects = self._tables, _SUBJECTS[kind]
        [strays] = tables.query_row(
            f"SELECT count(*) FROM listed ANTI JOIN ({subjects}) AS subjects(id) USING (id)"
        )
        self.stray_labels += strays
        if strays:
            log.warning(
                "Labels that name no %s of %s: %s of %s",
                "account" if kind == "node" else kind,
                self.name,
                f"{strays:,}",
                f"{tables.count('listed'):,}",
            )
        tables.drop("listed")
