"""Runs the past through the engine's history and features, to make examples to learn from."""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import pyarrow.compute as pc

from ...models.snapshot import Example, Snapshot
from ...models.spool import Spool
from ...streams.errors import ConfigError
from ..config.config import Config
from ..config.split import Split
from ..features.featuriser import Featuriser
from ..history.history import History, Observation
from ..history.keys import hash_ids
from ..past import Past
from .truth import Truth


@dataclass(frozen=True, slots=True)
class Examples:
    """`fitted` are the windows from which `train` and `validation` were made."""

    split: Split
    fitted: range
    train: Spool
    validation: Spool


def snapshots(
    past: Past, featuriser: Featuriser, stop: int
) -> Iterator[tuple[Observation, Snapshot]]:
    """The windows before `stop` that hold anything to score, as the engine would see them."""
    history, last_scored = History(featuriser.rules), None
    for window in past.windows():
        if window.index >= stop:
            return
        if featuriser.scores_anything(seen := history.advance(window)):
            yield seen, featuriser.snapshot(seen, last_scored)
            last_scored = window.index


def prepare(past: Past, config: Config, folder: Path) -> Examples:
    """Spool the training and validation windows to `folder`.

    Their labels are those known by the end of the first window after them.
    """
    span, task = past.span, config.stream.task
    split = Split.parse(config.train.split) if config.train.split else Split.of_all(len(span))
    fitted = range(span.start, span.start + split.train + split.validation)
    if fitted.stop > span.stop:
        raise ConfigError(
            f"The split {split} needs {len(fitted)} windows, but {past.name} spans {len(span)}. "
            "Choose a smaller --split."
        )
    truth = Truth(task, (rows.filter(pc.field("window") <= fitted.stop) for rows in past.labels()))
    spool, indices = Spool(folder), []
    for seen, snapshot in snapshots(past, config.featuriser, fitted.stop):
        keys = hash_ids(seen.window.edges["id"]) if task == "edge" else seen.graph.keys
        spool.append(Example(snapshot, truth.of(keys, seen.window.index)))
        indices.append(seen.window.index)
    boundary = bisect_left(indices, span.start + split.train)
    return Examples(split, fitted, spool[:boundary], spool[boundary:])
