"""The audit log, through which every action of a user goes."""

import logging
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from typing import NamedTuple

from msgspec.structs import replace

from ....models.core import DeviceError, ModelError
from ....streams.errors import DeftstreamError, StorageError, without_secrets
from ...archive import ActionName, CaseAlert, Filing, UserAction, new_id
from ...policies import Person
from .backend import AppContext

log = logging.getLogger(__name__)


class Actor(NamedTuple):
    """The user who takes an action. The fields are those of an `UserAction`."""

    who: str
    address: str
    verified_as: str = ""

    @property
    def person(self) -> Person:
        return Person(self.who, self.verified_as)


class AuditLog:
    """Writes each action to the archive before it is done, and again with its outcome."""

    def __init__(self, context: AppContext) -> None:
        self._context = context

    def do(
        self,
        actor: Actor,
        name: ActionName,
        subject: str,
        work: Callable[[UserAction], UserAction],
        text: str = "",
    ) -> str:
        """Log the action, do its `work`, log the outcome, and return a message for the user."""
        store, action = self._context.metadata_store, _begin(actor, name, subject, text)
        store.save_action(action)
        try:
            action = replace(work(action), outcome="done")
        except (DeftstreamError, ModelError, DeviceError) as error:
            action = replace(action, outcome="failed", detail=without_secrets(str(error)))
            raise
        finally:
            _log(action)
            try:
                store.save_action(action)
            except DeftstreamError as error:  # it must not be reported as undone
                log.error("The outcome of action %s is not in the archive. %s", action.id, error)
        return self._show(action)

    def record(
        self,
        actor: Actor,
        name: ActionName,
        subject: str,
        detail: str,
        *,
        text: str = "",
        alerts: Sequence[CaseAlert] = (),
        filing: Filing | None = None,
    ) -> str:
        """`do` for an action that is only its record, and so is done once that is written."""
        begun = _begin(actor, name, subject, text)
        action = replace(begun, outcome="done", detail=detail, alerts=list(alerts), filing=filing)
        self._context.metadata_store.save_action(action)
        _log(action)
        return self._show(action)

    def _show(self, action: UserAction) -> str:
        try:
            self._context.index.add_actions([action])
        except StorageError as error:
            return f"{action.detail} It cannot be shown here yet. {error}"
        return action.detail


def _begin(actor: Actor, name: ActionName, subject: str, text: str) -> UserAction:
    now = datetime.now(UTC)
    return UserAction(new_id(), now, action=name, subject=subject, text=text, **actor._asdict())


def _log(action: UserAction) -> None:
    said = action.who, action.address, action.action, action.subject, action.outcome, action.detail
    log.info("%r at %s: %s %r %s. %r", *said)
