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
from ..past import Past
from .truth import Truth


@dataclass(frozen=True, slots=True)
class Examples:
    """`train` and `validation` are from the `fitted` windows. `windows` has each example's."""

    split: Split
    fitted: range
    windows: list[int]
    train: Spool[Example]
    validation: Spool[Example]
    test: Spool[Example]


def observed_snapshots(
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


def fitted_windows(past: Past, config: Config, *, test: bool) -> tuple[Split, range]:
    """The split, and the windows that it gives to training and validation."""
    span = past.span
    split = (
        Split.parse(config.train.split)
        if config.train.split
        else Split.of_all(len(span), test=test)
    )
    fitted = range(span.start, span.start + split.train + split.validation)
    if fitted.stop + test > span.stop:
        raise ConfigError(
            f"The split {split} needs {len(fitted) + test} windows, but {past.name} spans "
            f"{len(span)}. Choose a smaller --split."
        )
    return split, fitted


def prepare(past: Past, config: Config, folder: Path, *, test: bool = False) -> Examples:
    """Spool the training and validation windows to `folder`, and with `test` the others too.

    The first two get only the labels known by the end of the first test window.
    """
    task, (split, fitted) = config.task, fitted_windows(past, config, test=test)
    timely = Truth(task, (rows.filter(pc.field("window") <= fitted.stop) for rows in past.labels()))
    final = Truth(task, past.labels()) if test else timely
    spool, windows = Spool(Example, folder), []
    for seen, snapshot in observed_snapshots(
        past, config.featuriser, past.span.stop if test else fitted.stop
    ):
        truth = timely if seen.window.index in fitted and past.dated_labels else final
        spool.append(Example(snapshot, truth.about(seen)))
        windows.append(seen.window.index)
    one, two = (bisect_left(windows, end) for end in (fitted.start + split.train, fitted.stop))
    return Examples(split, fitted, windows, spool[:one], spool[one:two], spool[two:])
