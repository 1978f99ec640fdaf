"""What an evaluation compares: models, seeds, and any score in a column of the user's file."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray
from scipy.special import ndtri
from scipy.stats import rankdata

from ....models.core import OnEpoch
from ....streams.errors import ConfigError, SourceError
from ....streams.windowing import NEVER, Source
from ...config import Config
from ...sources import open_file_source
from ...state import EdgeIndex

_FEATURE = "--compare"


@dataclass(frozen=True, slots=True)
class UsersColumn:
    """One column of numbers, of which a higher one means a likelier fraud.

    Attributes:
        edges: The file as a source whose edges have the column's values as their first feature.
    """

    name: str
    edges: Source

    @classmethod
    def read(cls, path: Path | None, name: str, config: Config) -> Self:
        """Read the column of the file at `path`, which is None for a dataset."""
        if path is None or config.stream.task != "edge":
            raise ConfigError("--compare needs a file of your own, and a stream that scores edges.")
        try:
            return cls(name, open_file_source(path, _with_column(config, name)))
        except (ConfigError, SourceError) as error:
            cause = str(error).replace("edges.file.features", "--compare")
            raise ConfigError(f"--compare {name} cannot be used. {cause}") from error

    @property
    def label(self) -> str:
        """The column's name among the models."""
        return f"column {self.name}"

    def logits(self, config: Config, windows: Sequence[int]) -> NDArray[np.float64]:
        """The values of all of some windows' edges, as normal scores. A missing one ranks last."""
        index, by_window = EdgeIndex(_with_column(config, self.name).history_config), {}
        for window in self.edges.windows(config.spec):
            index.store.advance(window.index)
            scored = index.deduplicate(window.edges, window.index, NEVER).edges
            by_window[window.index] = pc.list_element(scored["numbers"], 0).to_numpy()
        parts = [by_window[window] for window in dict.fromkeys(windows)]
        values = np.nan_to_num(np.concatenate(parts), nan=-np.inf)
        return ndtri(rankdata(values) / (len(values) + 1))


def _with_column(config: Config, name: str) -> Config:
    """The config with the column as one more feature, which leaves the file's rows as they are."""
    edges = config.edges
    file = replace(edges.file, features=edges.file.features | {_FEATURE: name})
    return replace(config, edges=replace(edges, features=(_FEATURE, *edges.features), file=file))


@dataclass(frozen=True, slots=True)
class EvaluationPlan:
    """The models and the seeds of an evaluation.

    Attributes:
        models: The one under test, then its baselines.
        on_start: Called with each fit's model and seed.
        compare: A column of the user's to measure beside the models.
    """

    models: Sequence[str]
    seeds: range
    on_start: Callable[[str, int], None] = lambda *_: None
    on_epoch: OnEpoch = lambda _: None
    compare: UsersColumn | None = None
