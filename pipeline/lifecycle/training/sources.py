"""What a model is trained from: a dataset, a user's file, or the stream's own archive."""

import logging
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ....streams.errors import ConfigError
from ....streams.records import columns
from ....streams.windowing import FOREVER, Source, Window, Windower, WindowSpec
from ...archive import (
    Archive,
    Commit,
    StateSnapshot,
    closed_windows,
    settled_view,
    with_canonical_categories,
)
from ...checkpoints import restore_history
from ...config import Config, require_same
from ...engine import History
from ...labels import GroundTruth, Maturity, edges_in, truth_records
from .label_delay import measures_delay, with_measured_delay

log = logging.getLogger(__name__)


class TrainingSource(Protocol):
    """A stream's past, as closed windows and labels."""

    @property
    def name(self) -> str: ...

    @property
    def span(self) -> range:
        """The windows from the first with an edge or a node to the last."""
        ...

    @property
    def dated_labels(self) -> bool:
        """Whether it matters when a label became known."""
        ...

    @property
    def own_ids(self) -> bool:
        """Whether the edges' ids are those by which a topic would know them."""
        ...

    @property
    def reported_until(self) -> int:
        """The first window of whose reports of fraud it knows nothing."""
        ...

    def history(self, config: Config, components: Collection[str]) -> History:
        """What was known before the first window."""
        ...

    def windows(self) -> Iterator[Window]:
        """The closed windows, in order."""
        ...

    def labels(self) -> Iterator[pa.Table]:
        """Every label, with the `window` in which it was delivered: null if it has no date."""
        ...

    def count_edges(self, since: int) -> int:
        """The number of edges from a window on."""
        ...


def with_delay_of(source: TrainingSource, config: Config) -> Config:
    """The config with `labels.mature_after` measured, if it is 0 and rows may be presumed licit."""
    if not measures_delay(config):
        return config
    if not config.labels.presumes_licit:
        since = source.span.stop - config.periods.gate
        recent = ~pc.field("label").is_null() & (pc.field("window") >= since)
        labels = sum(len(rows.filter(recent)) for rows in source.labels())
        if 2 * labels > source.count_edges(since):
            return config
    find_edges = edges_in(source.windows, config.history_config)
    measured = with_measured_delay(config, source.labels(), find_edges, source.span)
    if measured is not config:
        log.info(
            "Frauds take up to about %s to be reported, so younger windows do not count "
            "(labels.mature_after).",
            measured.labels.mature_after,
        )
    return measured


def ground_truth(
    source: TrainingSource,
    config: Config,
    maturity: Maturity | None = None,
    *,
    now: int | None = None,
    known_by: int = FOREVER,
) -> GroundTruth:
    """A source's labels.

    Args:
        maturity: By default every window counts, and a missing label stays missing.
        now: The window at whose start maturity is judged. By default, the source's end.
        known_by: The last window whose labels count.
    """
    known = pc.field("window").is_null() | (pc.field("window") <= known_by)
    labels = (truth_records(rows.filter(known), config.task) for rows in source.labels())
    find_edges = edges_in(source.windows, config.history_config)
    return GroundTruth(
        config, labels, find_edges, maturity, source.span.stop if now is None else now
    )


@dataclass(frozen=True, slots=True)
class RecordedTrainingSource:
    """A dataset or a user's file, cut into windows as a worker would cut it."""

    source: Source
    spec: WindowSpec

    @property
    def name(self) -> str:
        return self.source.name

    @property
    def span(self) -> range:
        return self.source.span(self.spec)

    @property
    def dated_labels(self) -> bool:
        return self.source.classes == 2

    @property
    def own_ids(self) -> bool:
        return self.source.own_ids

    @property
    def reported_until(self) -> int:
        # Chargebacks are often exported months after their payments. When, the file does not say:
        # the best guess is one average gap between reports after the last.
        frauds = (rows.filter(pc.field("label") == 1) for rows in self.source.rows("labels"))
        known_at = [at for rows in frauds for at in columns.array(rows, "known_at").tolist()]
        if not known_at or (end := self.spec.index(max(known_at)) + 1) <= self.span.stop:
            return self.span.stop
        return end + (end - self.span.start) // len(known_at)

    def history(self, config: Config, components: Collection[str]) -> History:
        return History(config.history_config, config.task, components)

    def windows(self) -> Iterator[Window]:
        return self.source.windows(self.spec)

    def labels(self) -> Iterator[pa.Table]:
        for rows in self.source.rows("labels"):
            yield Windower(self.spec).place("labels", rows)
        for rows in self.source.undated_labels():
            yield rows.append_column("window", pa.nulls(len(rows), pa.int64()))

    def count_edges(self, since: int) -> int:
        times = (columns.array(rows, "time") for rows in self.source.rows("edges"))
        return sum(int((each >= self.spec.start(since)).sum()) for each in times)


@dataclass(frozen=True, slots=True)
class ArchiveTrainingSource:
    """The windows that one shard has archived.

    Attributes:
        waiting_labels: The labels that have been read, but whose windows have not closed.
        base: The snapshot that stands for the windows that retention has removed.
    """

    archive: Archive
    commits: list[Commit]
    waiting_labels: pa.Table
    span: range
    base: StateSnapshot | None
    name: str = "the archive"
    dated_labels: bool = True
    own_ids: bool = True

    @classmethod
    def open(cls, archive: Archive, config: Config) -> "ArchiveTrainingSource":
        """The archive as it stands. It must have the config's window settings."""
        commits, waiting = settled_view(archive)
        filled = [commit for commit in commits if commit.tables.keys() & {"edges", "nodes"}]
        if not filled:
            raise ConfigError(f"The archive at {archive} holds no windows yet. Name a SOURCE.")
        # History can be computed anew, but the rows have been windowed and decoded for good.
        stored = commits[-1].fingerprint
        require_same(
            stored, config.window_fingerprint, f"The archive at {archive}", "name a SOURCE"
        )
        ends = [archive.rows(filled[n], kind) for n in (0, -1) for kind in ("edges", "nodes")]
        windows = np.concatenate([columns.array(rows, "window") for rows in ends])
        first, last = int(windows.min()), int(windows.max())
        # What retention has removed lives on in a snapshot, but only under the same settings.
        base = commits[-1].base if config.state_fingerprint.items() <= stored.items() else None
        return cls(archive, commits, waiting, range(first, last + 1), base)

    @classmethod
    def of_shards(cls, archive: Archive, config: Config) -> list["ArchiveTrainingSource"]:
        """Each shard that has had anything to score. There must be one."""
        lasts = ((each, each.last()) for each in archive.shards())
        shards = [each for each, last in lasts if last and last.last_scored is not None]
        return [cls.open(each, config) for each in shards or [archive]]

    @property
    def reported_until(self) -> int:
        return self.commits[-1].progress.first_open

    def history(self, config: Config, components: Collection[str]) -> History:
        return restore_history(self.archive, config, self.commits[-1], self.base, components)

    def windows(self) -> Iterator[Window]:
        return map(with_canonical_categories, closed_windows(self.archive, self.commits))

    def labels(self) -> Iterator[pa.Table]:
        for commit in self.commits:
            yield self.archive.rows(commit, "labels")
        yield self.waiting_labels

    def count_edges(self, since: int) -> int:
        commits = self.archive.since(self.commits[-1], since)
        return len(self.archive.select(commits, "edges", pc.field("window") >= since, ["window"]))
