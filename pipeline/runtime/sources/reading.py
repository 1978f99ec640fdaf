"""A user's file as a source, under a config."""

from ....streams.files.file_source import FileSource
from ....streams.files.formats import Export
from ....streams.files.mapping import FileMapping
from ...config.config import Config


def open_file_source(export: Export, config: Config, of_labels: Export | None = None) -> FileSource:
    """Check and sort a file of transactions, as `[edges.file]` and `[labels.file]` map it."""
    axis, labels = config.axis, config.labels
    if (delay := labels.delay_ticks(axis)) is None:
        # Often only frauds have a date. If licit labels came sooner, lacking one would mean fraud.
        delay = max(config.spec.length, labels.maturity_ticks(axis) if labels.file.known_at else 0)
    file, names = config.edges.file, config.edge_features
    mapping = FileMapping(
        file, labels.file, axis, names, delay, config.edges.conventions, undated=labels.are_undated
    )
    return FileSource(export, mapping, of_labels)
