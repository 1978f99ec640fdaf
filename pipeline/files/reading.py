"""A user's file as a source, under a config."""

from pathlib import Path

from ...streams.sources.exports.export import Export
from ...streams.sources.exports.layout import Layout
from ..config.config import Config


def read_export(path: Path, config: Config) -> Export:
    axis, labels = config.axis, config.labels
    if (delay := labels.delay_ticks(axis)) is None:
        # Often only frauds have a date. Were the others known sooner, silence would betray them.
        delay = max(config.spec.length, labels.maturity_ticks(axis) if labels.file.known_at else 0)
    layout = Layout(config.edges.file, labels.file, axis, config.rules.edge_features, delay)
    return Export(path, layout)
