"""Puts pseudonyms in the place of ids: in tables, sentences, raw messages and snapshots."""

import json
import re
import secrets
from collections.abc import Collection, Mapping
from contextlib import suppress
from itertools import groupby
from os.path import commonprefix
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from ...streams.ingest.schema_registry import frame_of
from ...streams.ingest.values import InvalidValue, as_text
from ...streams.records import InvalidRecord, printed_forms
from ...streams.windowing import NEVER
from ..archive import StateSnapshot, Store, involves, open_table, with_column, with_ids
from ..conditions import id_form
from ..config import Config, HistoryConfig
from ..sources import decoder_for
from ..state import (
    NO_LINK,
    EdgeIndex,
    Keys,
    RecordTable,
    combine,
    hash_ids,
    link_keys_of,
    name_keys,
    new_table,
)
from ..state.aggregates import component_named, groups_of, value_keys
from ..state.memory import partly_known
from ..state.storage import SEEN, Budget, Folder, Run

_TELLING_LENGTH = 8
_TRIE_LEVELS = 8


def new_pseudonym() -> str:
    """A random name, which owes nothing to the id that it replaces."""
    return f"forgotten-{secrets.token_hex(8)}"


class Pseudonyms:
    """The pseudonyms of one erasure.

    Attributes:
        of: The pseudonym of each id, as the archive has it.
        spellings: The same, with each id also as a user's own records have it, without a prefix
            or as it is printed.
    """

    def __init__(self, of: Mapping[str, str], config: Config) -> None:
        self.of, self._decoder, self._topics = of, decoder_for(config), config.input_topics
        prefixes = config.edges.prefixes.values()
        bare = {id.removeprefix(each): name for id, name in of.items() for each in prefixes}
        self._form, given = id_form(*prefixes), bare | dict(of)
        canonical = dict(zip(self._form.respelt(list(given)), given.values(), strict=True))
        printed = {text: name for id, name in canonical.items() for text in printed_forms(id)}
        self.spellings = {id: name for id, name in (printed | canonical | given).items() if id}
        self._escaped = {
            text: name
            for id, name in self.spellings.items()
            for text in (id, json.dumps(id)[1:-1], repr(id)[1:-1])
        }
        # "42" or "rose" is an id only between quotes. Elsewhere it may be a count or a word.
        telling = {id for id in self._escaped if _is_telling(id)}
        self._anywhere = re.compile(_as_word(self._escaped))
        self._in_text = re.compile(
            rf"{_as_word(telling)}|(?<=['\"])(?:{_any_of(self._escaped.keys() - telling)})(?=['\"])"
        )

    def in_table(self, rows: pa.Table) -> tuple[pa.Table, int]:
        """Any archived table without the ids, and the number of its rows that had one."""
        changed = involves(rows, self.of)
        rows = with_ids(rows, self.of) if changed.any() else rows
        if "reasons" in rows.column_names:
            before: Any = rows["reasons"].to_pylist()
            after = [[r | {"text": self.in_text(r["text"])} for r in each] for each in before]
            changed |= np.array([a != b for a, b in zip(before, after, strict=True)], bool)
            rows = with_column(rows, "reasons", pa.array(after, rows["reasons"].type))
        if "value_size" in rows.column_names:
            before = rows.to_pylist()
            after = list(map(self._in_rejected, before))
            changed |= np.array([a != b for a, b in zip(before, after, strict=True)], bool)
            rows = pa.Table.from_pylist(after, rows.schema)
        return rows, int(changed.sum())

    def in_text(self, text: str) -> str:
        """A sentence or a condition without the ids."""
        return self._in_text.sub(self._name_for, text)

    def pseudonym_of(self, text: str) -> str | None:
        """The pseudonym of a whole value, if it is any spelling of an id."""
        text = text.strip()
        return self.spellings.get(text) or self.spellings.get(self._form.respelt([text])[0])

    def _name_for(self, found: re.Match[str]) -> str:
        return self._escaped[found[0]]

    def _in_rejected(self, row: dict[str, Any]) -> dict[str, Any]:
        value = row["value"]
        try:
            record = self._decoder.deserializer.record(value, row["topic"])
        except InvalidRecord:
            text = value.decode("utf-8", "surrogateescape")
            if frame_of(value) and any(id in text for id in self.spellings):
                text = ""  # in which nothing marks where an id ends
            value = self._anywhere.sub(self._name_for, text).encode("utf-8", "surrogateescape")
        else:
            is_theirs = self._is_party_to(record, row["topic"])
            erased = self._in_value(record, is_theirs=is_theirs)
            if is_theirs and self._is_party_to(erased, row["topic"]):  # its id is joined from parts
                value = b""
            elif msgspec.json.encode(erased) != msgspec.json.encode(record):
                value = msgspec.json.encode(erased)
        if value == row["value"]:
            return row
        return row | {"value": value, "detail": self._anywhere.sub(self._name_for, row["detail"])}

    def _is_party_to(self, record: dict[str, Any], topic: str) -> bool:
        kind = self._topics.get(topic, "edges")
        is_verdict = topic == self._decoder.verdicts_topic
        form = self._decoder.form_of("verdicts" if is_verdict else kind, record)
        is_on_edge = kind == "edges" or form.constants.get("kind", record.get("kind")) == "edge"
        columns = ("src", "dst", "links") if is_on_edge else ("id",)
        for field in (each for each in form.validator.fields if each.column in columns):
            with suppress(InvalidValue):
                if field.parser.parse(field.path.get(record)) in self.of:
                    return True
        return False

    def _in_value(self, value: Any, *, is_theirs: bool) -> Any:
        """Replace ids in a JSON value. In somebody else's record, a small number is no id."""
        if type(value) is dict:
            return {
                self._in_value(key, is_theirs=False): self._in_value(each, is_theirs=is_theirs)
                for key, each in value.items()
            }
        if type(value) is list:
            return [self._in_value(each, is_theirs=is_theirs) for each in value]
        text = as_text(value) or ""
        if (name := self.pseudonym_of(text)) and (
            is_theirs or not text.isdecimal() or _is_telling(text)
        ):
            return name
        return self.in_text(value) if type(value) is str else value


def _is_telling(id: str) -> bool:
    return len(id) >= _TELLING_LENGTH or not (id.isdecimal() or id.isalpha())


def _any_of(texts: Collection[str], levels: int = _TRIE_LEVELS) -> str:
    """A pattern that tries the longest first. It is a trie, or `re` would try each text in turn."""
    if len(texts) < 2 or not levels:
        return "|".join(map(re.escape, sorted(texts, key=len, reverse=True))) if texts else "(?!)"
    branches = []
    for _, group in groupby(sorted(texts, reverse=True), key=lambda text: text[:1]):
        own = list(group)
        start = commonprefix(own)  # noqa: RUF071
        rests = _any_of([each[len(start) :] for each in own], levels - 1)
        branches.append(f"{re.escape(start)}(?:{rests})")
    return "|".join(branches)


def _as_word(texts: Collection[str]) -> str:
    return rf"(?<![\w.@-])(?:{_any_of(texts)})(?![\w@-]|\.\w)"


# Snapshots of history know accounts and links only by keys. A key is the hash of an id, or of
# several keys. So `KeyMap` works out every key that a state component derives from an id, and the
# key that it would derive from the pseudonym. With those keys replaced, a snapshot is what the
# stream would have made if the pseudonym had always been the id.


class KeyMap:
    """The keys that one erasure replaces.

    Args:
        pseudonyms: The pseudonym of each id.
        edges: All archived edges that involve the ids, with the pseudonyms in their place.
    """

    def __init__(
        self, pseudonyms: Mapping[str, str], edges: pa.Table, config: HistoryConfig
    ) -> None:
        self._config, self._replayed_from = config, None
        edges = edges.set_column(0, "id", pa.array(np.arange(len(edges))).cast(pa.string()))
        self._edges = with_ids(edges, {name: id for id, name in pseudonyms.items()}), edges
        self._hashes = [
            hash_ids(pa.array(list(each), pa.string()))
            for each in (pseudonyms, pseudonyms.values())
        ]
        self._own = [self._with_links(each) for each in self._hashes]
        roots = partly_known(self._hashes[0]), self._hashes[1]
        # `combine` of one key gives that of its receiving side, and of its group in an aggregate.
        self._old, self._new = (
            np.concatenate([own, combine(own), root, *self._of_edges(rows)])
            for own, root, rows in zip(self._own, roots, self._edges, strict=True)
        )

    def add_pairs_in(self, store: Store, base: StateSnapshot) -> None:
        """Add the pairs whose edges retention has removed, by trying each account of the base.

        Records that had expired by then may be of accounts that are gone, so `renamed` drops them.
        """
        self._replayed_from = base.first_open

        def tables(*names: str) -> list[RecordTable]:
            return [open_table(store, base, name, self._config) for name in names]

        pairs, accounts = tables("pairs", "memory.pairs"), tables("accounts", "memory")
        keys = (part["key"].copy() for table in accounts for part in table.records())
        others = np.unique(np.concatenate([self._own[0], *keys]))
        renamed = _replaced(others, *_sorted(*self._own))
        for old, new in zip(*self._own, strict=True):
            ends = [np.full(len(others), old), others], [np.full(len(others), new), renamed]
            for step in (1, -1):
                before, after = (combine(*each[::step]) for each in ends)
                found = np.any([table.get(before)["seen"] != NEVER for table in pairs], axis=0)
                self._old = np.append(self._old, before[found])
                self._new = np.append(self._new, after[found])

    def renamed(self, run: Run, name: str) -> tuple[RecordTable | None, int]:
        """A run of the table `name` with the ids' keys replaced, and the number of those.

        The table is None if the run may stay as it is.
        """
        saved, table = new_table(name, self._config), new_table(name, self._config)
        saved.restore([run])
        table.restore([run])
        if self._replayed_from is not None:
            table.advance(self._replayed_from - 1)
        old, new = [self._old], [self._new]
        if aggregate := component_named(name):
            definition = aggregate.definition
            groups = [groups_of(definition, rows) for rows in self._edges]
            old, new = [*old, groups[0]], [*new, groups[1]]
            for part in saved.rows() if definition.how == "distinct" else ():
                before, after = value_keys(part, *self._hashes)
                old, new = [*old, before], [*new, after]
        pairs = _sorted(np.concatenate(old), np.concatenate(new))
        budget, count = Budget(self._config.memory, Folder(self._config.folder)), 0
        has_expired = False
        for rows in saved.rows():
            budget.enforce([table], wait=True)
            # No word but a key is one of the old keys, except by a chance of 2⁻⁶⁴.
            renamed = _replaced(rows.view(np.uint64), *pairs).view(np.int64)
            changed = renamed != rows
            count, changed = count + int(changed.sum()), changed.any(axis=1)
            has_expired |= bool((rows[:, SEEN] < table.oldest).any())
            rows[:, SEEN] = NEVER  # which deletes a row
            table.put_rows(np.concatenate([rows[changed], renamed[changed]]))
        return table if count or has_expired else None, count

    def _with_links(self, hashes: Keys) -> Keys:
        """Each id's key as an account, then as each kind of link."""
        names = name_keys(self._config.edge_features.links)
        as_links = np.repeat(hashes[:, None], len(names), axis=1)
        return np.append(hashes, link_keys_of(as_links, np.zeros(as_links.shape, bool), names))

    def _of_edges(self, edges: pa.Table) -> list[Keys]:
        """Each edge's digest, its pair of accounts, and the pairs of its payer with its links."""
        records = EdgeIndex(self._config).deduplicate(edges, 0, NEVER).records
        src, links = records["src"], records["links"]
        with_links = combine(np.broadcast_to(src[:, None], links.shape), links)
        return [records["digest"], combine(src, records["dst"]), with_links[links != NO_LINK]]


def _sorted(old: Keys, new: Keys) -> tuple[Keys, Keys]:
    old, first = np.unique(old, return_index=True)
    return old, new[first]


def _positions(keys: Keys, ordered: Keys) -> Any:
    """Where each key is among some sorted ones, or −1."""
    if not len(ordered):
        return np.full(len(keys), -1)
    positions = np.searchsorted(ordered, keys).clip(max=len(ordered) - 1)
    return np.where(ordered[positions] == keys, positions, -1)


def _replaced(keys: Keys, old: Keys, new: Keys) -> Keys:
    positions = _positions(keys, old)
    return np.where(positions >= 0, new[positions], keys)
