"""The interface of a state component: one thing that the stream remembers between windows."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Generic, Protocol, Self, TypeVar

import numpy as np

from ...streams.records import STATUS_CODES, Status, moves_money
from ...streams.windowing import NEVER, Window
from ..config import HistoryConfig
from .label_changes import LabelChanges
from .record_table import RecordTable
from .window_graph import Selection, WindowGraph


@dataclass(frozen=True, slots=True)
class Transaction:
    """One archived edge, with the label that it had when a later window was scored."""

    id: str
    src: str
    dst: str
    time: int
    amount: float | None
    window: int
    label: int | None = None
    status: Status | None = None
    original_amount: float | None = None
    original_currency: str | None = None

    @property
    def moved(self) -> float:
        """The money that it has moved, with its sign."""
        amount = np.float64(self.amount or 0)
        return float(amount * moves_money(STATUS_CODES[self.status], amount))


class StateView(Protocol):
    """What a component knew about one window's graph before that window was added."""

    def select(self, part: Selection) -> Self:
        """The view of a subgraph."""
        ...

    def without(self, earlier: Sequence[Transaction], graph: WindowGraph, window: int) -> Self:
        """The view as if some transactions of earlier windows had never happened, for `explain`."""
        ...


View = TypeVar("View", bound=StateView)


class StateComponent(ABC, Generic[View]):
    """One thing that the stream remembers, such as each account's counts.

    For each window, `History` calls `apply_labels`, then `read`, then `update`. So a window's
    features never include the window's own update. A component must be a function of the windows
    alone, because recovery, training and `verify` rebuild it by replaying them.

    Attributes:
        name: The name of its table in a snapshot. It is stored, so it never changes.
        store: What the component remembers. Snapshots save and restore it.
        more_stores: Any further stores, by names that are unique within the component.
        reads_label_events: Whether `read` needs the graph's `labels`, which take time to list.
        complete_from: The first window that the component has seen: `NEVER`, unless it was added
            to a stream after retention had removed the stream's beginning.
    """

    name: ClassVar[str]
    reads_label_events: ClassVar[bool] = False

    def __init__(self, config: HistoryConfig) -> None:
        self.config = config
        self.store = self.new_store()
        self.more_stores: dict[str, RecordTable] = {}
        self.complete_from = NEVER

    @property
    def stores(self) -> dict[str, RecordTable]:
        """Every store, by its name in a snapshot."""
        more = {f"{self.name}.{name}": store for name, store in self.more_stores.items()}
        return {self.name: self.store} | more

    @abstractmethod
    def new_store(self) -> RecordTable:
        """An empty store for this component's config."""

    @abstractmethod
    def apply_labels(self, changes: LabelChanges) -> None:
        """Take in new, corrected and withdrawn labels on edges that `update` has already seen."""

    @abstractmethod
    def read(self, window: Window, graph: WindowGraph) -> View:
        """What is known about the window's graph. It must not change the store."""

    @abstractmethod
    def update(self, window: Window, graph: WindowGraph, view: View) -> None:
        """Remember the window. `view` is what `read` returned, and must not be changed."""

    def update_unread(self, window: Window, graph: WindowGraph) -> None:
        """Remember a window whose view nobody wants. A component may have a quicker way."""
        self.update(window, graph, self.read(window, graph))
