"""The archive's latest mature windows as examples, split for training, validation and the gate."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from ....models.core import DiskDataset, Example, GraphSnapshot, Origins, Rows, origins_of
from ....streams.errors import DeftstreamError
from ....streams.windowing import NEVER
from ...archive import Archive, Commit
from ...checkpoints import ArchiveReplay, restore_suspects
from ...config import AUTO, Config, Periods
from ...engine import WARM_UP_WINDOWS, Model, attributed_to, reaches_threshold, row_keys
from ...features import FeatureSet, feature_set_for
from ...state import Keys, WindowContext
from ...suspects import Evidence, Reviser
from ..monitoring import LabelledScores, MatureWindows, as_labels_show
from ..training import ArrivalExamples, ArrivalRows, LookReplay, in_parts


class TooFewLabels(DeftstreamError):
    """There are not enough labels yet to train, validate or run the gate on."""


@dataclass(frozen=True, slots=True)
class LabelRequirement:
    """What a range of windows must hold to be trained, validated or gated on.

    Attributes:
        illicit: The least illicit labels.
        licit: The least licit labels.
        labelled_windows: The least windows that have a label.
        span: The least length of the range, in windows, whether they have labels or not.
    """

    illicit: int
    licit: int
    labelled_windows: int
    span: int

    @classmethod
    def of(cls, config: Config, setting: int | str, span: int) -> Self:
        """What the gate requires, given a `setting` such as `gate.windows`, and its `span`."""
        gate = config.gate
        return cls(gate.min_illicit, gate.min_licit, Periods.labelled_windows(setting), span)


@dataclass(slots=True)
class LabelsByWindow:
    """How many labels of each class each window holds."""

    illicit: Counter[int] = field(default_factory=Counter)
    licit: Counter[int] = field(default_factory=Counter)

    def add(self, window: int, labels: NDArray[np.int8]) -> None:
        self.illicit[window] += int((labels == 1).sum())
        self.licit[window] += int((labels == 0).sum())

    def latest(self, among: range, required: LabelRequirement, purpose: str) -> range:
        """The fewest windows at the end of `among` that meet the requirement.

        Raises:
            TooFewLabels: With `purpose` in its message, if all of `among` does not meet it.
        """
        labelled = sorted((w for w in self.illicit + self.licit if w in among), reverse=True)
        illicit = licit = 0
        for count, window in enumerate(labelled, 1):
            illicit, licit = illicit + self.illicit[window], licit + self.licit[window]
            enough = illicit >= required.illicit and licit >= required.licit
            if enough and count >= required.labelled_windows and len(among) >= required.span:
                return range(min(window, among.stop - required.span), among.stop)
        hint = ""
        if required.span > max(required.labelled_windows, len(among)):
            hint = f" They must span {required.span:,} windows, and span {len(among):,}."
        if illicit >= required.illicit and licit < required.licit:
            hint += ' If only frauds are reported, set labels.unlabelled = "licit".'
        raise TooFewLabels(
            f"Too few labels {purpose}: {illicit:,} illicit and {licit:,} licit, in "
            f"{len(labelled)} mature windows. [gate] asks for {required.illicit} and "
            f"{required.licit}, in {required.labelled_windows}.{hint}"
        )


class _Entry(NamedTuple):
    """What is kept in memory of an example on disk."""

    position: int
    shard: int
    window: int
    has_illicit: bool
    row_keys: Keys
    origins: Origins


class RetrainingDataset:
    """The last `retrain.windows` mature windows of every shard, as examples on disk.

    Each shard's examples follow one another, in the order of their windows.

    Args:
        archive: Any shard of the stream's archive.
        config: The stream's settings.
        folder: An empty folder for the examples.

    Attributes:
        config: The stream's settings, `as_labels_show` them.
        windows: From the first window that has an example to the last.
        label_counts: The labels in them.
        now: The first open window of the shard that is furthest on.
    """

    def __init__(self, archive: Archive, config: Config, folder: Path) -> None:
        self.config = config = as_labels_show(archive, config, for_new_model=True)
        self.label_counts, self.now = LabelsByWindow(), NEVER
        self._examples, self._hash = DiskDataset(Example, folder), hashlib.sha256()
        self._arrival = ArrivalExamples(config, folder)
        self._evidence = DiskDataset(Evidence, folder)
        self._entries: list[_Entry] = []
        self._archive = archive
        for shard in archive.shards():
            if mature := MatureWindows.of(shard, config, config.periods.job):
                self.now = max(self.now, mature.last.progress.first_open)
                self._add_shard(shard, mature)
        windows = [each.window for each in self._entries]
        self.windows = range(min(windows, default=0), max(windows, default=-1) + 1)

        span = config.periods.gate
        if config.gate.windows == AUTO:  # a young stream, or a short job, has no days to spare
            span = min(span, len(self.windows) // 5)
        self._required = LabelRequirement.of(config, config.gate.windows, span)

    @property
    def digest(self) -> str:
        """The SHA-256 of every feature and label."""
        return self._hash.hexdigest()

    @property
    def usual_fields(self) -> list[str]:
        """The optional fields that every edge has, if there is to be an arrival model."""
        return self._arrival.usual_fields

    def gate_windows(self, models: Iterable[Model]) -> range:
        """The latest windows that hold enough labels, after all that `models` were fitted on."""
        fitted = max((model.metadata.fitted.stop for model in models), default=self.windows.start)
        purpose = "to judge on"
        if fitted > self.windows.start:
            purpose += f" from window {fitted} on, where the models' own windows end"
        unseen = range(max(fitted, self.windows.start), self.windows.stop)
        return self.label_counts.latest(unseen, self._required, purpose)

    def split_before(self, gate: range) -> tuple[range, range]:
        """Split the windows before the gate's into those to train on and those to validate on."""
        first, counts = self.windows.start, self.label_counts
        validation = counts.latest(range(first, gate.start), self._required, "left to validate on")
        train = range(first, validation.start)
        counts.latest(train, self._required, "left to train on")  # raises if they are too few
        return train, validation

    def examples(self, windows: range) -> DiskDataset[Example]:
        return self._examples.subset([each.position for each in self._within(windows)])

    def training_examples(self, windows: range) -> DiskDataset[Example]:
        """The examples of `windows`, or a sample if they exceed `retrain.max_train_windows`."""
        return self._examples.subset([each.position for each in self._sample(windows)])

    def evidence(self, *parts: range) -> DiskDataset[Evidence]:
        """What the `examples` of each of some ranges of windows bring to the suspect graph."""
        entries = (entry for each in parts for entry in self._within(each))
        return self._evidence.subset([each.position for each in entries if self._evidence])

    def arrival_rows(self, train: range, validation: range, following: range) -> ArrivalRows | None:
        """Those windows with the arrival model's features, if there is to be one."""
        if not self._arrival.feature_set:
            return None
        every = [entry for each in (train, validation, following) for entry in self._within(each)]
        parts = self._sample(train), self._within(validation), every
        subset = self._arrival.dataset.subset
        return ArrivalRows(*(subset([each.position for each in part]) for part in parts))

    def row_keys(self, train: range, validation: range) -> list[tuple[int, Keys]]:
        """The window and the rows' keys of each example to train on, and then to validate on."""
        seen = self._sample(train) + self._within(validation)
        return [(each.window, each.row_keys) for each in seen]

    def score(self, model: Model, windows: range) -> LabelledScores:
        """Score `windows` as a worker would that had just taken the model up.

        So a second stage begins from the stream's own suspect graph. The model's first scores of
        the windows before, which it was fitted on, would give their labels away.
        """
        parts, threshold = [], model.detector.threshold
        for entry, example, scores, _ in self._scored(model, windows):
            alerts = reaches_threshold(scores, threshold)
            rows: Any = (example.y, scores, alerts, ~example.missing, example.at_stake)
            scored = (each[example.scored] for each in rows)
            parts.append(LabelledScores.of(*scored, origins=entry.origins))
        return LabelledScores.pool(parts)

    def _scored(
        self, model: Model, windows: range, *, for_arrival: bool = False
    ) -> Iterator[tuple[_Entry, Example, NDArray[np.float64], Rows | None]]:
        """Each example's scores and, `for_arrival`, the suspicion that its payments found."""
        detector, replay = model.detector, None
        if model.reviser or for_arrival:
            replay = self._looks_from(windows.start, model.reviser)
        closes = model.at_close and self._scored(model.at_close, windows, for_arrival=True)
        feature_set = feature_set_for(self.config, model.feature_set)
        for entries in self._by_shard(range(self.windows.start, windows.stop)):
            earlier = sorted({each.window for each in entries if each.window < windows.start})
            first = min(earlier[-WARM_UP_WINDOWS:], default=windows.start)
            entries, state = [each for each in entries if each.window >= first], {}
            for entry, example in zip(entries, self._as_seen_by(model, entries), strict=True):
                snapshot, found = example.snapshot, None
                with attributed_to(model.version, "being scored for the gate"):
                    if entry.window < windows.start:
                        if example.ends_window:
                            state = detector.scorer.evolve(snapshot, state)
                        continue
                    if closes and (around := next(closes)[-1]) is not None:
                        snapshot = feature_set.with_suspicion(snapshot, around)
                    scores, evolved = detector.score(snapshot, state)
                    if replay:
                        evidence = self._evidence[entry.position]
                        found = replay.at_arrival(entry.shard, evidence) if for_arrival else None
                        scores = replay.scores(entry.shard, evidence, scores)
                state = evolved if example.ends_window else state
                yield entry, example, scores, found

    def _looks_from(self, window: int, reviser: Reviser | None) -> LookReplay:
        limits = self.config.suspect_limits
        assert limits
        over = reviser.stage.over if reviser else 0
        replay = LookReplay(self.config, limits, over, reviser, revises=False)
        for shard in self._archive.shards():
            if last := shard.last():
                suspects = restore_suspects(shard, last, limits, window - 1, window)
                replay.begin(shard.shard, suspects.graph)
        return replay

    def _as_seen_by(self, model: Model, entries: list[_Entry]) -> Iterator[Example]:
        """One shard's consecutive examples, with the features of the model's own set."""
        examples = (self._examples[each.position] for each in entries)
        if model.feature_set == self.config.feature_set:
            return examples
        if self._arrival.feature_set and model.feature_set == self._arrival.feature_set.id:
            return (self._arrival.dataset[each.position] for each in entries)
        archive = self._archive.for_shard(entries[0].shard)
        windows = range(entries[0].window, entries[-1].window + 1)
        # The last commit anew, since a running worker may have replaced its snapshot by now.
        replayed = self._replay(archive, archive.last(), windows, model.feature_set)
        feature_set = feature_set_for(self.config, model.feature_set)
        snapshots = (
            part.snapshot
            for context, whole in replayed
            for _, part in self._in_parts(
                Example(whole, np.zeros(context.subject_count, np.int8)), context, feature_set
            )
        )
        return (replace(each, snapshot=new) for each, new in zip(examples, snapshots, strict=True))

    def _in_parts(
        self, whole: Example, context: WindowContext, feature_set: FeatureSet
    ) -> Iterator[tuple[NDArray[np.int64], Example]]:
        return in_parts(whole, context, feature_set, self.config.window.max_edges)

    def _replay(
        self, archive: Archive, last: Commit | None, windows: range, feature_set_id: str
    ) -> Iterator[tuple[WindowContext, GraphSnapshot]]:
        assert last
        feature_set = feature_set_for(self.config, feature_set_id)
        state = feature_set.state_names
        replay = ArchiveReplay(archive, self.config, last, windows, state, for_training=True)
        return ((context, feature_set.compute(context)) for context in replay.contexts())

    def _within(self, windows: range) -> list[_Entry]:
        return [each for each in self._entries if each.window in windows]

    def _by_shard(self, windows: range) -> list[list[_Entry]]:
        shards: dict[int, list[_Entry]] = {}
        for each in self._within(windows):
            shards.setdefault(each.shard, []).append(each)
        return list(shards.values())

    def _sample(self, windows: range) -> list[_Entry]:
        """A seeded sample of each shard's windows, in their order.

        A window is one optimiser step, so their number bounds a job's time. Short windows seldom
        hold a fraud, so up to half of the sample is kept for those that do.
        """
        size, chosen = self.config.retrain.max_train_windows, []
        rng = np.random.default_rng(self.config.train.seed)
        for entries in self._by_shard(windows):
            shuffled = [entries[n] for n in rng.permutation(len(entries))]
            reserved = [each for each in shuffled if each.has_illicit][: size // 2]
            positions = {each.position for each in reserved}
            others = [each for each in shuffled if each.position not in positions]
            chosen += (reserved + others)[:size]
        return sorted(chosen, key=lambda each: each.position)

    def _add_shard(self, archive: Archive, mature: MatureWindows) -> None:
        feature_set = feature_set_for(self.config)
        for context, snapshot in self._replay(archive, mature.last, mature.windows, feature_set.id):
            window, graph = context.window.index, context.graph
            example = mature.truth.example(context, snapshot, archive.shard)
            labels, keys = example.y, row_keys(context, by_id=True)
            payer = payee = graph.keys
            if context.task == "edge":
                payer, payee = graph.keys[graph.src], graph.keys[graph.dst]
            for rows, part in self._in_parts(example, context, feature_set):
                entry = _Entry(
                    position=len(self._examples),
                    shard=archive.shard,
                    window=window,
                    has_illicit=bool((part.y == 1).any()),
                    row_keys=keys[rows],
                    origins=origins_of(payer[rows], payee[rows], window),
                )
                self._entries.append(entry)
                self._examples.append(part)
                if self.config.suspect_limits:
                    self._evidence.append(Evidence.of(context, rows, ends_window=part.ends_window))
            self._arrival.add(context, example)
            self.label_counts.add(window, labels)
            for array in (snapshot.x, snapshot.edge_index, snapshot.edge_attr, labels):
                self._hash.update(array.tobytes())
