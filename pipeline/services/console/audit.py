"""The audit log, through which every action of a user goes, and the actions on models."""

import logging
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from threading import Lock
from typing import NamedTuple

from msgspec.structs import replace

from ....models.core import DeviceError, ModelError
from ....streams.errors import ConfigError, DeftstreamError, StorageError, without_secrets
from ....streams.kafka import send_request
from ....streams.records import RetrainRequest
from ...archive import ActionName, CaseAlert, UserAction, new_id
from .backend import AppContext

log = logging.getLogger(__name__)


class Actor(NamedTuple):
    """The user who takes an action. The fields are those of an `UserAction`."""

    who: str
    address: str
    verified_as: str = ""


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
    ) -> str:
        """`do` for an action that is only its record, and so is done once that is written."""
        begun = _begin(actor, name, subject, text)
        action = replace(begun, outcome="done", detail=detail, alerts=list(alerts))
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


class ModelActions:
    """The actions on models. Each returns a message for the user, or raises our own errors."""

    def __init__(self, context: AppContext) -> None:
        self._context, self._config, self._audit = context, context.config, AuditLog(context)
        self._champion_lock = Lock()

    def retrain(self, actor: Actor, reason: str) -> str:
        """Ask the trainer for a job."""
        config, reason = self._config, reason[:1_000]

        def ask(action: UserAction) -> UserAction:
            cluster, topics = self._context.cluster(), config.topic_names
            cluster.create_topics(topics, config.kafka.partitions, config.spared_topics)
            send_request(cluster, topics.retrain, RetrainRequest(reason or None, action.id))
            return replace(action, detail="A retraining job has been asked for.")

        return self._audit.do(actor, "retrain", reason, ask)

    def promote(self, actor: Actor, version: str, champion: str) -> str:
        """Make `version` the champion, if that is still the `champion` that the page showed."""

        def promote(action: UserAction) -> UserAction:
            self._require_champion(champion)
            self._context.registry().promote(version)
            return replace(action, detail=f"Version {version} is the champion.")

        with self._champion_lock:
            return self._audit.do(actor, "promote", version, promote)

    def roll_back(self, actor: Actor, champion: str, to: str | None) -> str:
        """Restore the previous champion, `to`, if the present one is still `champion`."""

        def roll_back(action: UserAction) -> UserAction:
            self._require_champion(champion)
            old, new = self._context.registry().roll_back(to)
            detail = f"Version {new} is the champion again, in place of {old}."
            return replace(action, detail=detail)

        with self._champion_lock:
            return self._audit.do(actor, "roll_back", champion, roll_back)

    def _require_champion(self, seen: str) -> None:
        """Refuse a second click or a stale page, which would undo more than was meant."""
        if (now := self._context.registry().aliases().get("champion", "")) != seen:
            raise ConfigError(f"Nothing was changed: the champion is now version {now or 'none'}.")
