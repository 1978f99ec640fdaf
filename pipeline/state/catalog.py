"""Every kind of state component, by the name under which commits and snapshots store it."""

from typing import Any

from .accounts import AccountState
from .component import StateComponent
from .pairs import PairState

STATE_COMPONENTS: dict[str, type[StateComponent[Any]]] = {
    kind.name: kind for kind in (AccountState, PairState)
}
