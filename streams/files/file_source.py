"""A user's file as a source. It is checked and sorted once, into scratch files."""

import logging
from collections.abc import Iterator
from dataclasses import astuple, dataclass
from pathlib import Path

import pyarrow as pa

from ..datasets.source import Source
from ..errors import SourceError
from ..records.columns import SCHEMAS, Input
from .formats import open_table
from .mapping import FileMapping
from .reading import EdgeReader, LabelReader
from .scratch import Scratch
from .table_reader import TableReader, plain

log = logging.getLogger(__name__)

_EDGE_ID = """coalesce(id, $digest || '-' || ("offset" + 1))"""
_ORIGIN = '"partition", "offset"'
# A dated label with no verdict withdraws an earlier one. With no date either, it says nothing.
_SAYS_ANYTHING = "(label IS NOT NULL OR known_at IS NOT NULL)"


@dataclass(frozen=True, slots=True)
class Survey:
    """What settings are guessed from. `moments` is roughly how many distinct times there are,
    and 95% of the labels on illicit edges were known within `reporting_delay` ticks."""

    moments: int
    ids_at_both_ends: int
    illicit: int
    licit: int
    reporting_delay: int


class FileSource(Source):
    """`stray_labels` counts those that name no edge or account of the file."""

    def __init__(self, path: Path, layout: FileMapping) -> None:
        self.name, self.own_ids = path.name, bool(layout.edges.id)
        self._layout, self._scratch = layout, Scratch()
        self.stray_labels = 0
        sheet = self._open(path)
        verdicts = self._find_verdicts(sheet)
        in_row = layout.labels.kind == "edge" and not layout.labels.path

        edges = EdgeReader(sheet, layout, verdicts if in_row else None)
        self.times = edges.times
        self._sort_edges(path, edges)
        if in_row:
            self._sort_labels_in_rows(edges.digest)
        else:
            self._scratch.write("listed", SCHEMAS["labels"], verdicts.labels() if verdicts else ())
            self._sort_listed_labels()
        self._scratch.drop("unsorted")
        self._bounds = self._scratch.ask("SELECT min(time), max(time) FROM edges")

    @property
    def bounds(self) -> tuple[int, int]:
        return self._bounds

    def count(self, kind: Input) -> int:
        return 0 if kind == "nodes" else self._scratch.count(kind)

    def rows(self, kind: Input) -> Iterator[pa.Table]:
        if kind != "nodes":
            for rows in self._scratch.read(kind, SCHEMAS[kind]):
                yield rows.filter(rows["known_at"].is_valid()) if kind == "labels" else rows

    def undated_labels(self) -> Iterator[pa.Table]:
        if self._layout.labels.kind == "node":
            for rows in self._scratch.read("labels", SCHEMAS["labels"]):
                yield rows.filter(rows["known_at"].is_null())

    def survey(self) -> Survey:
        questions = (
            "SELECT approx_count_distinct(time) FROM edges",
            "SELECT count(*) FROM (SELECT src FROM edges INTERSECT SELECT dst FROM edges)",
            "SELECT count(*) FROM labels WHERE label = 1",
            "SELECT count(*) FROM labels WHERE label = 0",
            """SELECT coalesce(quantile_disc(known_at - time, 0.95), 0)
            FROM edges JOIN (FROM labels WHERE label = 1 AND kind = 'edge') USING (id)""",
        )
        return Survey(*(self._scratch.ask(sql)[0] for sql in questions))

    def _open(self, path: Path) -> TableReader:
        settings = (*astuple(self._layout.edges), *astuple(self._layout.labels))
        names = {plain(each) for each in settings if isinstance(each, str)} - {""}
        sheet = open_table(path, lambda name: plain(name) in names, self._layout.edges.encoding)
        if sheet.title_rows:
            log.info("%s: rows passed over as titles: %d", path, sheet.title_rows)
        return sheet

    def _find_verdicts(self, sheet: TableReader) -> LabelReader | None:
        """Labels may be absent, as they are from an export that is only to be scored."""
        file = self._layout.labels
        if file.path:
            if (path := Path(file.path).expanduser()).exists():
                return LabelReader(self._open(path), self._layout)
            log.warning("There is no file %s, so %s is read without labels", path, self.name)
        elif file.label:
            if sheet.find(file.label):
                return LabelReader(sheet, self._layout)
            log.warning("%s has no column %r, so it is read without labels", self.name, file.label)
        return None

    def _sort_edges(self, path: Path, edges: EdgeReader) -> None:
        scratch = self._scratch
        scratch.write("unsorted", EdgeReader.SCHEMA, edges)
        if not scratch.count("unsorted"):
            raise SourceError(f"{path} has the names of its columns, but no rows.")
        scratch.derive(
            "edges",
            f"SELECT * EXCLUDE (label, known_at) REPLACE ({_EDGE_ID} AS id) FROM unsorted "
            'ORDER BY time, "offset"',
            digest=edges.digest,
        )
        if self.own_ids:
            [ids] = scratch.ask("SELECT count(*) FROM (SELECT DISTINCT id FROM edges)")
            if repeats := scratch.count("edges") - ids:
                log.warning(
                    "%s: rows that repeat an earlier %s: %s. Within history.label_horizon, only "
                    "the first counts. If that column is no id, clear edges.file.id.",
                    *(path, self._layout.edges.id, f"{repeats:,}"),
                )

    def _sort_labels_in_rows(self, digest: str) -> None:
        self._scratch.derive(
            "labels",
            f"""SELECT 'edge' AS kind, {_EDGE_ID} AS id, label,
                coalesce(known_at, time + $delay) AS known_at, {_ORIGIN}
            FROM unsorted WHERE {_SAYS_ANYTHING} ORDER BY 4, "offset" """,
            digest=digest,
            delay=self._layout.label_delay,
        )

    def _sort_listed_labels(self) -> None:
        scratch, kind = self._scratch, self._layout.labels.kind
        if kind == "edge":
            subjects = "SELECT id FROM edges"
            scratch.derive(
                "labels",
                f"""SELECT * EXCLUDE (time) REPLACE (coalesce(known_at, time + $delay) AS known_at)
                FROM listed
                LEFT JOIN (SELECT id, min(time) AS time FROM edges GROUP BY id) USING (id)
                WHERE {_SAYS_ANYTHING} AND coalesce(known_at, time) IS NOT NULL
                ORDER BY coalesce(listed.known_at, time + $delay), "offset" """,
                delay=self._layout.label_delay,
            )
        else:
            subjects = "SELECT src FROM edges UNION SELECT dst FROM edges"
            # An account may be listed with each of its transactions. One fraud makes it illicit.
            scratch.derive(
                "labels",
                f"""SELECT kind, id, max(label) AS label, known_at, "partition",
                    min("offset") AS "offset"
                FROM listed WHERE {_SAYS_ANYTHING} GROUP BY ALL ORDER BY known_at, "offset" """,
            )
        [self.stray_labels] = scratch.ask(
            f"SELECT count(*) FROM listed ANTI JOIN ({subjects}) AS subjects(id) USING (id)"
        )
        if self.stray_labels:
            log.warning(
                "Labels that name no %s of %s: %s of %s",
                "account" if kind == "node" else kind,
                *(self.name, f"{self.stray_labels:,}", f"{scratch.count('listed'):,}"),
            )
        scratch.drop("listed")
