"""Replays a source through the engine's history and features, to make training examples."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import pyarrow.compute as pc

from ...models.core.disk_dataset import DiskDataset
from ...models.core.snapshot import UNLABELLED, Example, GraphSnapshot
from ...streams.errors import ConfigError
from ...streams.windowing.spec import NEVER
from ..config.config import Config
from ..config.split import Split
from ..features.catalog import feature_set_for
from ..labels.maturity import Maturity
from ..scoring.replayer import replay
from ..scoring.training_rows import row_keys
from ..state.keys import Keys
from ..state.window_context import WindowContext
from .accounts import Part, belong_to
from .arrival import ArrivalExamples
from .parts import in_parts
from .sources import TrainingSource, ground_truth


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
        arrival: The same rows with the arrival model's features, if the stream has such a model.
        usual_fields: For that model, the optional fields that every edge has.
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
    arrival: "Examples | None" = None
    usual_fields: Sequence[str] = ()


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
    if not any(len(rows.filter(pc.field("kind") == task)) for rows in source.labels()):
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
    dataset, windows = DiskDataset(Example, folder), []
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
    )
    if not arrival.feature_set:
        return examples
    at_arrival = replace(
        examples,
        train=arrival.dataset[:first_validation],
        validation=arrival.dataset[first_validation:first_test],
        test=arrival.dataset[first_test:],
    )
    return replace(examples, arrival=at_arrival, usual_fields=arrival.usual_fields)
