"""Checks for a field mapping that is wrong although every message decodes under it."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from ...streams.kafka.cluster import Cluster
from ...streams.kafka.reading import newest
from ...streams.records import columns
from ...streams.records.columns import Input
from ...streams.records.times import DAY
from ...streams.serde.decoding import Decoded, Decoder
from ...streams.serde.messages import Batch
from ...streams.serde.values.times import TimeParser
from ..config.config import Config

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
