"""Replays a source through the engine's history and features, to make training examples.

A window past `window.max_edges` is cut into parts, and the arrival model gets examples of its own.
"""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from ....models.core import UNLABELLED, DiskDataset, Example, GraphSnapshot
from ....models.scorers import ARRIVAL
from ....streams.errors import ConfigError
from ....streams.windowing import NEVER
from ...config import Config, Split
from ...engine import lacking_in_any, optional_fields, replay, row_keys
from ...features import FeatureSet, arrival_set_for, feature_set_for
from ...labels import Maturity, of_kind
from ...state import Keys, WindowContext, count_parts, split
from ...suspects import Evidence
from .fitting import ArrivalRows
from .sources import TrainingSource, ground_truth


def in_parts(
    whole: Example, context: WindowContext, feature_set: FeatureSet, max_edges: int
) -> Iterator[tuple[NDArray[np.int64], Example]]:
    """A window's example as the worker would meet it: whole, or a part at a time.

    Yield each part with the positions, in the whole window, of the rows that it scores. A node that
    is in several parts is scored in the first, and has no label in the others.
    """
    positions, count = np.arange(len(whole.y)), count_parts(context, max_edges)
    if count == 1:
        yield positions, whole
        return
    values = {each.name: getattr(whole, each.name) for each in fields(whole)}
    by_row = {name: each for name, each in values.items() if isinstance(each, np.ndarray)}
    scored = np.zeros(len(positions), bool)
    for number, part in enumerate(split(context, max_edges), 1):
        rows = positions[part.subjects]
        own, repeated = {name: each[rows] for name, each in by_row.items()}, scored[rows]
        own["y"][repeated] = UNLABELLED
        own["withheld"] = own.get("withheld", False) | repeated
        scored[rows] = True
        if feature_set.scored_in_parts:
            snapshot = feature_set.compute(part.context)
        else:
            snapshot = _edges_of(whole.snapshot, rows)
        example = replace(
            whole, snapshot=snapshot, repeated=repeated, ends_window=number == count, **own
        )
        yield rows[~repeated], example


def _edges_of(snapshot: GraphSnapshot, edges: NDArray[np.int64]) -> GraphSnapshot:
    """Some edges of an arrival model's snapshot, in which each edge has two nodes of its own."""
    return GraphSnapshot(
        x=snapshot.x[snapshot.edge_index[:, edges].T.ravel()],
        edge_index=np.arange(2 * len(edges)).reshape(-1, 2).T,
        edge_attr=snapshot.edge_attr[edges],
    )


# Where labels have no dates, `belong_to` splits them by account, and `Accounts` pools rows so that
# quality is measured by account. An account's undated label holds in every window, so a split by
# time alone would test a model on answers that it has learnt.

Part = Literal["train", "validation", "test"]


def belong_to(part: Part, keys: Keys, *, test: bool) -> NDArray[np.bool_]:
    """Which accounts are in a part: a fifth each for validation and any test, the rest to train."""
    fifths = {"validation": [0], "test": [1], "train": [2, 3, 4] if test else [1, 2, 3, 4]}
    return np.isin(keys % np.uint64(5), fifths[part])


class Accounts:
    """Pools the rows of several windows by account. `keys` has each window's accounts."""

    def __init__(self, keys: Sequence[Keys]) -> None:
        every = np.concatenate(keys)
        self._order = np.argsort(every)
        self._keys, self._starts = np.unique(every[self._order], return_index=True)

    def highest(self, values: NDArray[Any]) -> NDArray[Any]:
        """Each account's highest score or label: it alerts if any of its windows does."""
        return np.maximum.reduceat(values[self._order], self._starts)

    def groups(self, count: int) -> NDArray[np.int64]:
        """Deal the accounts into groups. The order of their keys is as good as random."""
        return np.arange(len(self._keys)) % count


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


@dataclass(frozen=True, slots=True)
class Examples:
    """A source's windows as examples on disk, split in time.

    Attributes:
        fitted: The windows that the split gives to training and validation.
        validated: The windows of `validation`. The split's later ones are not mature, and so are
            put with `test`, unlabelled: all of validation's figures then cover one period.
        windows: The window of each example, in all three parts.
        keys: The window and the `row_keys` of each example in `train` and `validation`.
        accounts: Where labels are split by account, the keys of each example's nodes, by part.
        arrival: The same rows, those of the test too, with any arrival model's features.
        usual_fields: For that model, the optional fields that every edge has.
        evidence: What each example of the three parts brings to the suspect graph, if there is one.
    """

    split: Split
    fitted: range
    validated: range
    windows: list[int]
    keys: list[tuple[int, Keys]]
    train: Sequence[Example]
    validation: Sequence[Example]
    test: Sequence[Example]
    accounts: dict[Part, list[Keys]] | None = None
    arrival: ArrivalRows | None = None
    usual_fields: Sequence[str] = ()
    evidence: Sequence[Evidence] = ()


def replay_snapshots(
    source: TrainingSource, config: Config, stop: int
) -> Iterator[tuple[WindowContext, GraphSnapshot]]:
    """The windows before `stop` that hold anything to score, as the engine would see them."""
    feature_set = feature_set_for(config)
    history = source.history(config, feature_set.state_names)
    for context in replay(history, source.windows(), range(NEVER, stop)):
        yield context, feature_set.compute(context)


def fitted_windows(source: TrainingSource, config: Config, *, test: bool) -> tuple[Split, range]:
    """The split, and the windows that it gives to training and validation."""
    span, immature = source.span, Maturity.of(config).windows
    if config.train.split:
        split = Split.parse(config.train.split)
    else:
        # The last validation windows are too young to count, and so are the test's last.
        mature = Split.of_all(len(span) - immature * (1 + test), test=test)
        split = Split(mature.train, mature.validation + immature)
    fitted = range(span.start, span.start + split.train + split.validation)
    if (needed := len(fitted) + test * (1 + immature)) > len(span):
        remedy = "smaller --split" if config.train.split else "shorter window.length"
        if immature:
            remedy = (
                f"shorter labels.mature_after, which takes {immature} windows, or a longer past"
            )
        raise ConfigError(
            f"The split {split} needs {needed} windows, but {source.name} spans {len(span)}. "
            f"Choose a {remedy}."
        )
    return split, fitted


def cuts(windows: list[int], validated: range) -> tuple[int, int]:
    """The positions at which validation and the test begin, among examples of these windows."""
    return bisect_left(windows, validated.start), bisect_left(windows, validated.stop)


def prepare(
    source: TrainingSource, config: Config, folder: Path, *, test: bool = False
) -> Examples:
    """Write the training and validation windows to `folder`, and with `test` the others too.

    The first two get only the labels known by the end of the first test window, and only if they
    are mature by then.
    """
    task, (split, fitted) = config.task, fitted_windows(source, config, test=test)
    if not any(len(of_kind(rows, task)) for rows in source.labels()):
        raise ConfigError(
            f"There are no labels on {task}s in {source.name} to learn from. Check stream.task "
            "and, for a file, [labels.file] (init --label or --labels)."
        )
    maturity, now = Maturity.of(config), min(fitted.stop + 1, source.span.stop)
    if not maturity.is_mature(fitted.start + split.train, now):
        raise ConfigError(
            f"Under the split {split}, no validation window is as old as labels.mature_after. "
            f"Give --split more than {maturity.windows} windows to validate on."
        )
    timely = ground_truth(source, config, maturity, now=now, known_by=fitted.stop)
    final = ground_truth(source, config, maturity) if test else timely
    mature_before = (timely if source.dated_labels else final).now - maturity.windows
    validated = range(fitted.start + split.train, min(fitted.stop, mature_before))
    dataset, evidence, windows = DiskDataset(Example, folder), DiskDataset(Evidence, folder), []
    feature_set, arrival = feature_set_for(config), ArrivalExamples(config, folder)
    keys: list[tuple[int, Keys]] = []
    accounts: dict[Part, list[Keys]] = {"train": [], "validation": [], "test": []}
    for context, snapshot in replay_snapshots(
        source, config, source.span.stop if test else fitted.stop
    ):
        index = context.window.index
        truth = timely if index in fitted and source.dated_labels else final
        example = truth.example(context, snapshot)
        part = "validation" if index in validated else "test"
        part = "train" if index < validated.start else part
        if timely.undated:
            own = belong_to(part, context.graph.keys, test=test)
            example.y[~own] = UNLABELLED
            assert example.withheld is not None
            example.withheld[~own] = True
        own_keys = row_keys(context, by_id=source.own_ids) if part != "test" else None
        for rows, each in in_parts(example, context, feature_set, config.window.max_edges):
            dataset.append(each)
            windows.append(index)
            if config.suspect_limits and config.lookback.second_stage:
                evidence.append(Evidence.of(context, rows, ends_window=each.ends_window))
            if own_keys is not None:
                keys.append((index, own_keys[rows]))
            if timely.undated:
                accounts[part].append(context.graph.keys[rows])
        arrival.add(context, example)
    first_validation, first_test = cuts(windows, validated)
    examples = Examples(
        split=split,
        fitted=fitted,
        validated=validated,
        windows=windows,
        keys=keys,
        train=dataset[:first_validation],
        validation=dataset[first_validation:first_test],
        test=dataset[first_test:],
        accounts=accounts if timely.undated else None,
        evidence=evidence,
    )
    if not arrival.feature_set:
        return examples
    every = arrival.dataset
    rows = ArrivalRows(every[:first_validation], every[first_validation:first_test], every)
    return replace(examples, arrival=rows, usual_fields=arrival.usual_fields)
