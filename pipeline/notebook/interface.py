"""The commands `init`, `train`, `score` and `evaluate`, for a table that is in memory.

A table is one of pandas, Polars or Arrow, with the columns that a file would have. `home` is the
stream's folder, which the command line can go on with. Mistakes raise `DeftstreamError`.
"""

import logging
from collections.abc import Sequence
from os import PathLike
from typing import Any

import msgspec

from ...models.core import ScorerName
from ...streams.ingest.files import Frame
from ...streams.windowing import Source
from ..config import Config, Settings, merge
from ..lifecycle import evaluation, training, validation
from ..lifecycle.registry import Registry, for_frames
from ..migration import open_home
from ..sources import Hints, guess, listed_flag, open_file_source
from .frames import frame_of, scores_of

log = logging.getLogger(__name__)

Folder = str | PathLike[str]

_LABELS = "the table of labels"  # which stands for a file's path in the config


def init(
    table: Any, *, home: Folder, labels: Any = None, force: bool = False, **flags: Any
) -> list[str]:
    """Write a home's config for a table, and return the notes on what to check of its guesses.

        init(payments, home="cards", label_delay="30d", links=["device"])

    Args:
        labels: A second table, of labels.
        force: Whether to replace a config with other settings.
        flags: Those of the command `init`, with underscores: `src`, `features`, `known_at`, ….
    """
    folder = open_home(home)
    hints = Hints.of_flags(folder, labels=None if labels is None else _LABELS, **flags)
    guessed = guess(frame_of(table, "table"), hints, _labels(labels))
    folder.write_config(guessed.settings, replace=force)
    return guessed.notes


def train(
    table: Any,
    *,
    home: Folder,
    labels: Any = None,
    split: str | None = None,
    scorer: ScorerName | None = None,
    promote: bool = False,
) -> str:
    """Train a model, register it in the home's MLflow, and return its version.

    Args:
        labels: A second table, of labels.
        split: As "A/B": train on the first A windows, and validate on the next B.
        scorer: The kind of model, such as "deft" or "trees".
        promote: Whether to make it the champion.
    """
    source, config = _open(table, home, labels, {"train": {"split": split, "scorer": scorer}})
    registry = Registry(open_home(home), config)
    windows = training.RecordedTrainingSource(source, config.spec)
    version = training.train(windows, config, registry, lambda _: None).model.version
    validation.write_report(registry, version, config)
    if promote:
        registry.promote(version)
    return version


def score(table: Any, *, home: Folder, labels: Any = None, at: str | int = "close") -> Any:
    """Score a table with the champion and the rules, from an empty history.

    Args:
        labels: A second table, of labels.
        at: "close"; "arrival", for the scores that `serve` would have given; or a duration such as
            "7d", for the scores as revised by so long after the close.

    Returns:
        A table of the same library, with the columns of the command `score`. Edges are in the
        order of their rows, without those that repeat an id. In pandas they keep their index.
    """
    source, config = _open(table, home, labels, {})
    scoring = evaluation.OfflineScoring.of(open_home(home), config, at)
    return scores_of(table, source, config, scoring)


def evaluate(
    table: Any,
    *,
    home: Folder,
    labels: Any = None,
    split: str | None = None,
    scorer: ScorerName | None = None,
    baselines: Sequence[str] | None = None,
    seeds: int = 1,
) -> dict[str, Any]:
    """Train as `train` does, and measure on the remaining windows. Nothing is registered.

    Args:
        baselines: The models to train beside the scorer, such as ["trees"]. By default, all.
        seeds: How many seeds to train each with.

    Returns:
        What `evaluate --json` prints. For example, `["results"]["deft"]["pr_auc"]["mean"]`.
    """
    source, config = _open(table, home, labels, {"train": {"split": split, "scorer": scorer}})
    registry = Registry(open_home(home), config)
    chosen = None if baselines is None else listed_flag(baselines)
    results = evaluation.evaluate(
        source, config, registry, seeds, chosen, lambda *_: None, lambda _: None
    )
    return msgspec.to_builtins(results)


def _open(table: Any, home: Folder, labels: Any, overrides: Settings) -> tuple[Source, Config]:
    """A home with no config gets a guessed one, whose notes are logged."""
    if not open_home(home).config_file.exists():
        for note in init(table, home=home, labels=labels):
            log.warning("%s", note)
    of_labels = {"labels": {"file": {"path": None if labels is None else _LABELS}}}
    config = open_home(home).config(merge(overrides, of_labels))
    config = config if config.edges.file.src else for_frames(config)
    return open_file_source(frame_of(table, "table"), config, _labels(labels)), config


def _labels(labels: Any) -> Frame | None:
    return None if labels is None else frame_of(labels, "labels")
