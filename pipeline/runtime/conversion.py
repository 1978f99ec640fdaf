"""Converts archived rows to the features, the links and the ids that another config has."""

from dataclasses import replace
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from ...streams.records import columns
from ...streams.records.columns import FeatureNames, Input
from ...streams.records.ids import in_form
from ...streams.serde.values.numbers import NumberParser
from ...streams.serde.values.parser import Parser, Section
from ...streams.serde.values.texts import CategoryParser, LinkParser
from ..config.config import Config
from ..scoring.rules.names import id_form, prefixes_of

_LISTS = ("numbers", "categories", "links")


class Conversion:
    """Finds each of the `new` config's features by its name, in whichever list the `old` had it."""

    def __init__(self, old: Config, new: Config) -> None:
        self._names: dict[Input, tuple[FeatureNames, FeatureNames]] = {
            "edges": (old.edge_features, new.edge_features),
            "nodes": (old.node_features, new.node_features),
            "labels": (FeatureNames(), FeatureNames()),
        }
        self._ids = None  # the form of ids, if it changes
        if (form := new.edges.normalise_ids) != old.edges.normalise_ids:
            with_prefixes = id_form(*prefixes_of(old).values())
            self._ids = replace(with_prefixes, spell=partial(in_form, form=form))
        self._parsers: dict[str, Parser] = {
            "numbers": NumberParser(Section("edges"), lambda: ".", booleans=True),
            "categories": CategoryParser(),
            "links": LinkParser(normalise=new.edges.normalise_ids),
        }

    @property
    def unknown(self) -> list[str]:
        """The new features and links that the archive does not have, and that stay missing."""
        return [
            name
            for old, new in self._names.values()
            for name in _places(new)
            if name not in _places(old)
        ]

    def convert(self, kind: Input, rows: pa.Table) -> pa.Table:
        """Archived rows as decoded ones. A value that cannot be of its new kind is missing."""
        old, new = self._names[kind]
        found: dict[str, Any] = {
            name: rows[name].combine_chunks() for name in columns.SCHEMAS[kind].names
        }
        converted = {}
        for column in found.keys() & _LISTS:
            items = [
                self._item(found, _places(old).get(name), column) for name in getattr(new, column)
            ]
            converted[column] = columns.by_row(items) if items else None
        if self._ids:
            for name in found.keys() & {"id", "src", "dst"}:
                converted[name] = pa.array(self._ids.respelt(found[name].to_pylist()), pa.string())
        return columns.build(
            kind, **{k: v for k, v in (found | converted).items() if v is not None}
        )

    def _item(self, found: dict[str, Any], place: tuple[str, int] | None, column: str) -> Any:
        parser = self._parsers[column]
        if place is None:
            return pa.nulls(len(found["id"]), parser.type)
        values = pc.list_element(found[place[0]], place[1])
        if place[0] == column == "numbers":
            return values.cast(parser.type)
        return parser.parse_column(values.cast(pa.string()))[0]


def _places(names: FeatureNames) -> dict[str, tuple[str, int]]:
    return {name: (column, n) for column in _LISTS for n, name in enumerate(getattr(names, column))}
