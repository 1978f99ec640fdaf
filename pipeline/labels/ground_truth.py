"""The labels that models are fitted to and measured by. Whatever needs a row's label asks here."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from ...models.core.snapshot import UNLABELLED, Example, GraphSnapshot
from ...streams.records import columns
from ...streams.windowing.spec import FOREVER, NEVER
from ..config.config import Config
from ..state.keys import hash_ids
from ..state.record_table import Records
from ..state.window_context import WindowContext
from .account_labels import account_labels
from .edge_labels import EdgeFinder, labels_about_edges, max_lead_windows
from .maturity import Maturity
from .precedence import OPEN, LabelLog, Positions, codes_at, last_where
from .subjects import HeldLabels, Subjects


class GroundTruth:
    """What a stream's labels say about its edges or its accounts.

    Args:
        config: The stream's settings.
        labels: The labels of the stream's task, from `label_records`, in the order that they came.
        find_edges: Searches the stream's edges, to tell apart those that share an id.
        maturity: Which windows count, and what a missing label means. By default all count, and a
            missing label stays missing.
        now: The first window that has not ended. A caller that follows a stream moves it on.

    Attributes:
        log: The labels. A caller that follows a stream adds to them.
        undated: Whether any of the initial labels has no date.
    """

    def __init__(
        self,
        config: Config,
        labels: Iterable[Records],
        find_edges: EdgeFinder,
        maturity: Maturity | None = None,
        now: int = FOREVER,
    ) -> None:
        parts = list(labels)
        self.log, self.now = LabelLog(parts), now
        self.undated = any((part["known_at"] == NEVER).any() for part in parts)
        self._task, self._history = config.task, config.history_config
        self._find_edges, self._maturity = find_edges, maturity or Maturity()

    def held_for(self, subjects: Subjects) -> HeldLabels:
        """The label that holds for each row, as an analyst would be shown it."""
        return self._held_and_open(subjects)[0]

    def labels_about(self, subjects: Subjects) -> Records:
        """Every label about any of the rows, whether it holds or not."""
        _, labels = self._find(subjects)
        return labels

    def targets(self, subjects: Subjects) -> NDArray[np.int8]:
        """The label by which to fit or to measure each row, or UNLABELLED if it does not count."""
        targets, _ = self.targets_and_withheld(subjects)
        return targets

    def targets_and_withheld(
        self, subjects: Subjects, known_illicit: bool | NDArray[np.bool_] = False
    ) -> tuple[NDArray[np.int8], NDArray[np.bool_]]:
        """The `targets`, and the rows that stay unlabelled whatever is presumed of the rest.

        `known_illicit` marks further rows to withhold.
        """
        held, is_open = self._held_and_open(subjects)
        # A label that is among a row's features would teach a model only to repeat that feature.
        labels = np.where(held.in_features, np.int8(UNLABELLED), held.labels)
        if self._maturity.presume_licit:
            labels[labels == UNLABELLED] = 0
        immature = ~self._maturity.is_mature(subjects.window, self.now)
        withheld = immature | is_open | held.known_illicit | known_illicit
        labels[withheld] = UNLABELLED
        return labels, withheld

    def example(self, context: WindowContext, snapshot: GraphSnapshot, shard: int = 0) -> Example:
        """A window's `snapshot` with the `targets` of its rows, to train on."""
        window = np.full(context.subject_count, context.window.index)
        if self._task == "node":
            accounts = Subjects(context.graph.keys, window, time=np.zeros_like(window))
            # History may remember a label that retention has removed from the archive.
            in_history = context.accounts["label"]
            labels, withheld = self.targets_and_withheld(accounts, known_illicit=in_history == 1)
            return Example(snapshot, labels, shard, withheld, cleared=in_history == 0)
        rows = context.window.edges
        edges = Subjects(hash_ids(rows["id"]), window, columns.array(rows, "time"))
        labels, withheld = self.targets_and_withheld(edges)
        return Example(snapshot, labels, shard, withheld, amounts=context.graph.magnitude)

    def forget_before(self, window: int) -> None:
        """Drop the labels that only rows before `window` need. Those on accounts always stay."""
        if self._task == "edge":
            self.log.forget_before(window - max_lead_windows(self._history))

    def _held_and_open(self, subjects: Subjects) -> tuple[HeldLabels, NDArray[np.bool_]]:
        """The labels that hold, and the rows that have none because their case is still open."""
        row, labels = self._find(subjects)
        count, decided = len(subjects), labels["label"] != OPEN
        is_open = last_where(row, ~decided, count) > (last := last_where(row, decided, count))
        if self._task == "node":
            held = account_labels(row[decided], labels[decided], subjects, self._history.spec)
        else:
            never = np.zeros(count, np.bool_)  # an edge's label never informs its own window
            held = HeldLabels(codes_at(labels, last), never, never, never)
        return held, is_open & (held.labels == UNLABELLED)

    def _find(self, subjects: Subjects) -> tuple[Positions, Records]:
        if self._task == "node":
            return self.log.find(subjects.keys)
        return labels_about_edges(self.log, subjects, self._history, self._find_edges, self.now)
