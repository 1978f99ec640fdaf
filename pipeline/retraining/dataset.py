"""The archive's latest mature windows as examples, and which of them a job may use for what."""

import hashlib
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from ...models.core.disk_dataset import DiskDataset
from ...models.core.snapshot import Example
from ...streams.errors import DeftstreamError
from ...streams.windowing.spec import NEVER
from ..archive.archive import Archive
from ..config.config import Config
from ..config.retraining import Gate
from ..features.catalog import feature_set_for
from ..runtime.recovery import ArchiveReplay
from ..scoring.active_models import WARM_UP_WINDOWS
from ..scoring.model import Model
from ..scoring.training_rows import TrainingRows, row_keys
from ..state.keys import Keys
from .monitoring.labelled_scores import LabelledScores, MatureWindows


class TooFewLabels(DeftstreamError):
    """There is not enough to train or to judge on yet."""


@dataclass(slots=True)
class LabelCounts:
    """Labels by window."""

    illicit: Counter[int] = field(default_factory=Counter)
    licit: Counter[int] = field(default_factory=Counter)

    def add(self, window: int, labels: np.ndarray) -> None:
        self.illicit += Counter({window: int((labels == 1).sum())})
        self.licit += Counter({window: int((labels == 0).sum())})

    def latest(self, among: range, least: Gate, purpose: str) -> range:
        """The fewest windows at the end of `among` that hold enough."""
        labelled = sorted((w for w in self.illicit | self.licit if w in among), reverse=True)
        illicit = licit = 0
        for count, window in enumerate(labelled, 1):
            illicit, licit = illicit + self.illicit[window], licit + self.licit[window]
            if count >= least.windows and illicit >= least.min_illicit and licit >= least.min_licit:
                return range(window, among.stop)
        raise TooFewLabels(
            f"Too few labels {purpose}: {illicit:,} illicit and {licit:,} licit, in "
            f"{len(labelled)} mature windows. [gate] asks for {least.min_illicit} and "
            f"{least.min_licit}, in {least.windows}."
        )


class RetrainingDataset:
    """Each shard's examples follow one another, in the order of their windows.

    `now` is the furthest window that is open.
    """

    def __init__(self, archive: Archive, config: Config, folder: Path) -> None:
        self.tally, self._least = LabelCounts(), config.gate
        self._spool, self._hash = DiskDataset(Example, folder), hashlib.sha256()
        self._places: list[tuple[int, int]] = []  # each example's shard and window
        self._row_keys: list[tuple[int, Keys]] = []
        self.now = NEVER
        for shard in archive.shards():
            if latest := MatureWindows.of(shard, config, config.retrain.windows):
                self.now = max(self.now, latest.last.progress.first_open)
                self._gather(shard, config, latest)
        windows = [window for _, window in self._places]
        self.windows = range(min(windows, default=0), max(windows, default=-1) + 1)

    @property
    def digest(self) -> str:
        """Of every feature and label."""
        return self._hash.hexdigest()

    def unseen_by(self, models: Iterable[Model]) -> range:
        """The windows for the gate: the latest, and after all that the models were fitted on."""
        fitted = max((model.metadata.windows[1] for model in models), default=self.windows.start)
        purpose = "to judge on"
        if fitted > self.windows.start:
            purpose += f" from window {fitted} on, where the models' own windows end"
        return self.tally.latest(range(fitted, self.windows.stop), self._least, purpose)

    def before(self, gate: range) -> tuple[range, range]:
        """The windows to train on and to validate on."""
        first, least = self.windows.start, self._least
        validation = self.tally.latest(range(first, gate.start), least, "left to validate on")
        self.tally.latest(train := range(first, validation.start), least, "left to train on")
        return train, validation

    def examples(self, windows: range) -> DiskDataset[Example]:
        return self._spool.subset([n for n, (_, w) in enumerate(self._places) if w in windows])

    def rows(self, windows: range) -> TrainingRows:
        """The record of what a model that is fitted on `windows` has seen."""
        return TrainingRows.of(
            (each for each in self._row_keys if each[0] in windows), windows.start
        )

    def judge(self, model: Model, windows: range) -> LabelledScores:
        """Score `windows` as a worker would that had just taken the model up."""
        detector, parts = model.detector, []
        for shard in sorted({shard for shard, _ in self._places}):
            own = [(n, w) for n, (s, w) in enumerate(self._places) if s == shard]
            state = {}
            for n in [n for n, w in own if w < windows.start][-WARM_UP_WINDOWS:]:
                state = detector.scorer.evolve(self._spool[n].snapshot, state)
            for example in (self._spool[n] for n, w in own if w in windows):
                scores, state = detector.score(example.snapshot, state)
                parts.append(LabelledScores.of(example.y, scores, detector.threshold))
        return LabelledScores.pool(parts)

    def _gather(self, archive: Archive, config: Config, latest: MatureWindows) -> None:
        feature_set = feature_set_for(config)
        replay = ArchiveReplay(
            archive, config, latest.last, latest.windows, feature_set.state_names
        )
        for context in replay.contexts():
            snapshot = feature_set.compute(context)
            labels, withheld = latest.truth.for_training(context)
            self._spool.append(Example(snapshot, labels, archive.shard, withheld))
            self._places.append((archive.shard, context.window.index))
            self._row_keys.append((context.window.index, row_keys(context, by_id=True)))
            self.tally.add(context.window.index, labels)
            for array in (snapshot.x, snapshot.edge_index, snapshot.edge_attr, labels):
                self._hash.update(array.tobytes())
