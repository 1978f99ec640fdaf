"""The examples and the job of an arrival model, which is fitted beside each window's model."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ...models.core.disk_dataset import DiskDataset
from ...models.core.label_bias import CorrectedLabels
from ...models.core.snapshot import Example
from ...models.scorers.catalogue import ARRIVAL
from ..config.config import Config
from ..features.catalog import arrival_set_for
from ..scoring.usual_fields import lacking_in_any, optional_fields
from ..state.window_context import WindowContext
from .parts import in_parts


class ArrivalExamples:
    """A second copy of a model's examples, with the same labels and the past-only features.

    Args:
        folder: The folder of the first copy.

    Attributes:
        feature_set: None if the stream gets no arrival model. The `dataset` then stays empty.
        usual_fields: The optional fields that every edge has had.
    """

    def __init__(self, config: Config, folder: Path) -> None:
        self.feature_set, self._max_edges = arrival_set_for(config), config.window.max_edges
        self.dataset = DiskDataset(Example, folder / ARRIVAL)
        self._names = config.edge_features
        self.usual_fields = optional_fields(self._names) if self.feature_set else []
        (folder / ARRIVAL).mkdir(exist_ok=True)

    def add(self, context: WindowContext, example: Example) -> None:
        """Add a whole window's example, in as many parts as the first copy has."""
        if self.feature_set:
            lacking = lacking_in_any(context.window.edges, self._names)
            self.usual_fields = [each for each in self.usual_fields if each not in lacking]
            whole = replace(example, snapshot=self.feature_set.compute(context))
            for _, part in in_parts(whole, context, self.feature_set, self._max_edges):
                self.dataset.append(part)


def arrival_job(
    of_window: CorrectedLabels,
    train: Sequence[Example],
    validation: Sequence[Example],
    config: Config,
) -> CorrectedLabels:
    """The job of the arrival model that goes with a window's model, on the same labels."""
    fit = replace(of_window.job.fit, scorer=ARRIVAL)
    job = replace(of_window.job, train=train, validation=validation, fit=fit, trees=config.arrival)
    return of_window.applied_to(job)
