"""A user's file as a source, under a config."""

from pathlib import Path

from ....streams.files.file_source import FileSource
from ....streams.files.mapping import FileMapping
from ...config.config import Config


def open_file_source(path: Path, config: Config) -> FileSource:
    """Check and sort a file of transactions, as `[edges.file]` and `[labels.file]` map it."""
    axis, labels = config.axis, config.labels
    if (delay := labels.delay_ticks(axis)) is None:
        # Often only frauds have a date. If licit labels came sooner, lacking one would mean fraud.
        delay = max(config.spec.length, labels.maturity_ticks(axis) if labels.file.known_at else 0)
    layout = FileMapping(config.edges.file, labels.file, axis, config.edge_features, delay)
    return FileSource(path, layout)
