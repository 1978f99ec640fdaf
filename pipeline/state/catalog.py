"""Every kind of state component, by the name under which commits and snapshots store it."""

from typing import Any

from ..config import HistoryConfig
from .accounts import AccountState
from .aggregates import component_named
from .component import StateComponent
from .edge_index import EdgeIndex
from .memory import GraphMemory
from .pairs import PairState
from .profiles import Profiles
from .record_table import RecordTable

STATE_COMPONENTS: dict[str, type[StateComponent[Any]]] = {
    kind.name: kind for kind in (AccountState, PairState, GraphMemory, Profiles)
}


def component_kind(name: str) -> type[StateComponent[Any]] | None:
    """The kind with a stored name: one that is listed, or an aggregate's. None if it is unknown."""
    return STATE_COMPONENTS.get(name) or component_named(name)


def new_component(name: str, config: HistoryConfig) -> StateComponent[Any]:
    """An empty component of the kind with this name, which must be known."""
    if not (kind := component_kind(name)):
        raise KeyError(name)
    return kind(config)


def new_table(name: str, config: HistoryConfig) -> RecordTable:
    """An empty table of the kind that a snapshot has under this name."""
    if name == EdgeIndex.name:
        return EdgeIndex(config).store
    return new_component(name.partition(".")[0], config).stores[name]
