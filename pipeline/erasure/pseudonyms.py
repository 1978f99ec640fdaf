"""Puts pseudonyms in the place of ids: in tables, in sentences and in raw messages."""

import json
import re
import secrets
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from ...streams.records.ids import printed_forms
from ...streams.serde.messages import InvalidRecord
from ...streams.serde.registry.frames import frame_of
from ...streams.serde.values.parser import InvalidValue
from ...streams.serde.values.wrappers import as_text
from ..archive.parties import involves, with_column, with_ids
from ..config.config import Config
from ..runtime.codecs import decoder_for
from ..scoring.rules.names import id_form, prefixes_of

_TELLING_LENGTH = 8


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
        prefixes = prefixes_of(config).values()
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
        """In somebody else's record, a small number that equals an id is something else."""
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


def _any_of(texts: Collection[str]) -> str:
    return "|".join(map(re.escape, sorted(texts, key=len, reverse=True))) or "(?!)"


def _as_word(texts: Collection[str]) -> str:
    return rf"(?<![\w.@-])(?:{_any_of(texts)})(?![\w@-]|\.\w)"
