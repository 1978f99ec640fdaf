"""Checks for a field mapping that is wrong although every message decodes under it."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ....streams.ingest.serde import Decoded, Decoder
from ....streams.ingest.values import TimeParser
from ....streams.kafka import Cluster, newest
from ....streams.records import DAY, Batch, Input, columns
from ...config import Config

_SHORTEST_RUN = 10
_BY_CHANCE = 1e-6  # a run that is less likely than this, for a field that is often missing anyway


@dataclass(slots=True)
class _Counts:
    """Of the edges seen, how many had a field, and how many of the last in a row have not."""

    setting: str
    seen: int = 0
    present: int = 0
    run: int = 0


class FieldPresence:
    """Follows which of their optional fields some edges have.

    Args:
        fewest: A field that no edge has had counts as missing once there have been so many edges.
    """

    def __init__(self, config: Config, fewest: int = 1) -> None:
        self._config, self._fewest = config, fewest
        self._counts: dict[str, _Counts] = {}

    def observe(self, edges: pa.Table) -> None:
        """Take in some edges, in the order of time."""
        for path, setting, present in self._fields(edges):
            counts = self._counts.setdefault(path, _Counts(setting))
            having = np.flatnonzero(present)
            counts.run = (
                len(edges) - 1 - int(having[-1]) if len(having) else counts.run + len(edges)
            )
            counts.seen, counts.present = counts.seen + len(edges), counts.present + len(having)

    @property
    def paths(self) -> list[str]:
        return list(self._counts)

    def warnings(self) -> dict[str, str]:
        """A sentence for each field that is missing, by its path."""
        return {
            path: f"None of the last {each.run:,} edges looked at has {path}"
            f"{', though earlier ones had' if each.present else ''}. Check {each.setting}."
            for path, each in self._counts.items()
            if self._is_missing(each)
        }

    def _is_missing(self, counts: _Counts) -> bool:
        if not counts.present:
            return counts.run >= self._fewest
        usually_missing = 1 - counts.present / (counts.seen - counts.run + 1)
        return counts.run >= _SHORTEST_RUN and usually_missing**counts.run < _BY_CHANCE

    def _fields(self, edges: pa.Table) -> Iterator[tuple[str, str, NDArray[np.bool_]]]:
        settings, message = self._config.edges, self._config.edges.message
        earlier = self._counts.get(message.amount)
        is_expected = message.amount != "amount" or settings.file.amount or earlier
        if is_expected or edges["amount"].null_count < len(edges):
            yield message.amount, "edges.message.amount", np.asarray(edges["amount"].is_valid())
        for column, names in (
            ("numbers", settings.features),
            ("categories", settings.categories),
            ("links", settings.links),
        ):
            group = "links" if column == "links" else "features"
            valid = np.asarray(pc.list_flatten(edges[column]).is_valid())
            for name, present in zip(names, valid.reshape(len(edges), len(names)).T, strict=True):
                yield str(message.path_to(group, name)), f"edges.message.{group}", present


# Times in a unit a thousand times too small fall in the first weeks of 1970.
_IMPLAUSIBLE_BEFORE = 365 * DAY
_SAMPLED_OFFSETS = 100  # of each partition


@dataclass(frozen=True, slots=True)
class PrefixMismatch:
    """Evidence that live account ids do not have the prefixes that the file's ids were given.

    Attributes:
        ongoing: False if the newest edges show that the producer has been mended.
    """

    detail: str
    remedy: str
    ongoing: bool

    def __str__(self) -> str:
        return f"{self.detail} {self.remedy}"


def newest_messages(cluster: Cluster, topic: str) -> list[Batch]:
    """The last messages of each partition of a topic."""
    return newest(cluster, topic, _SAMPLED_OFFSETS)


def decode_sample(
    batches: Sequence[Batch], decoder: Decoder, kind: Input = "edges", latest: float = math.inf
) -> Decoded:
    """Decode some batches as a worker would, refusing any record that is dated after `latest`."""
    parts = [decoder.decode(kind, batch, latest) for batch in batches]
    rows = pa.concat_tables([columns.SCHEMAS[kind].empty_table(), *(each.rows for each in parts)])
    rejected = [record for each in parts for record in each.rejected]
    unpriced = [cause for each in parts for cause in each.unpriced]
    return Decoded(rows.sort_by(columns.TIME_COLUMN[kind]), rejected=rejected, unpriced=unpriced)


def file_prefixes(config: Config) -> dict[str, str]:
    """The prefixes that the ids of the stream's file are given, for "src" and "dst" if any."""
    file = config.edges.file
    prefixes = {"src": file.src_prefix, "dst": file.dst_prefix}
    return {end: prefix for end, prefix in prefixes.items() if prefix}


def find_prefix_mismatch(edges: pa.Table, config: Config) -> PrefixMismatch | None:
    """Look for decoded edges whose ids lack the file's prefixes, or have them twice."""
    # Where the mapping sets no prefix, the decoder adds the file's to the ids that need it.
    prefixes = {
        end: prefix
        for end, prefix in file_prefixes(config).items()
        if getattr(config.edges.message, f"{end}_prefix")
    }
    if not prefixes:
        return None
    edges, may_swap = edges.sort_by("time"), config.edges.message.is_statement
    lacking = np.zeros(len(edges), bool)
    doubled = np.zeros(len(edges), bool)
    for end, prefix in prefixes.items():
        ids = columns.array(edges, end)
        accepted = tuple(file_prefixes(config).values()) if may_swap else prefix
        lacking |= np.array([not id.startswith(accepted) for id in ids], bool)
        doubled |= np.array([id.startswith(prefix * 2) for id in ids], bool)
    wrong = lacking if lacking.any() else doubled
    if not wrong.any():
        return None

    example = edges.filter(wrong).to_pylist()[-1]
    fault = "get the file's prefixes twice" if wrong is doubled else "lack the file's prefixes"
    remedy = "Clear src_prefix and dst_prefix under [edges.message], and restart the worker."
    detail = (
        f"The account ids of {wrong.sum()} of {len(edges)} recent edges {fault}, as in the edge "
        f"from {example['src']!r} to {example['dst']!r}. Those accounts do not find their history."
    )
    # Several separate runs of wrong edges mean that one producer of several is still wrong.
    runs = np.count_nonzero(np.diff(wrong.astype(int), prepend=0) == 1)
    return PrefixMismatch(detail, remedy, ongoing=bool(wrong[-1] or runs > 1))


def mapping_warnings(edges: pa.Table, config: Config) -> Iterator[str]:
    """Warnings about the prefixes and the times, from a sample of the topic's decoded edges."""
    message = config.edges.message
    for end, prefix in (("src", message.src_prefix), ("dst", message.dst_prefix)):
        # No edge can show this, since the file's own ids may begin with the prefix.
        if prefix and config.edges.file.src and end not in file_prefixes(config):
            yield (
                f"edges.message.{end}_prefix is {prefix!r}, but edges.file.{end}_prefix is empty. "
                "Unless the file's ids begin with it, accounts will not find their history."
            )
    times = columns.array(edges, "time")
    if len(times) and not config.axis.stepped and (np.abs(times) < _IMPLAUSIBLE_BEFORE).all():
        yield f"All of {len(times)} edges are dated around 1970. Check edges.message.time_unit."


def zone_warnings(decoder: Decoder) -> Iterator[str]:
    """A warning for each input in which a decoder has taken a time with no zone for UTC."""
    for kind in columns.INPUTS:
        field = decoder.forms[kind].validator.field(columns.TIME_COLUMN[kind])
        if field and isinstance(times := field.parser, TimeParser) and times.assumed_utc:
            yield f"{field.path} names no time zone, and is read as UTC ({kind}.message.timezone)."
