"""Retraining, promotion and rollback, as actions of a user."""

from threading import Lock

from msgspec.structs import replace

from ...streams.errors import ConfigError
from ...streams.kafka.requests import send_request
from ...streams.records.types import RetrainRequest
from ..archive.metadata_store import Action
from .audit import Actor, AuditLog
from .context import AppContext


class ModelActions:
    """One method for each action on models. It returns a message, or raises our own errors."""

    def __init__(self, context: AppContext) -> None:
        self._context, self._config, self._audit = context, context.config, AuditLog(context)
        self._champion_lock = Lock()

    def retrain(self, actor: Actor, reason: str) -> str:
        """Ask the trainer for a job."""
        config, reason = self._config, reason[:1_000]

        def ask(action: Action) -> Action:
            cluster, topics = self._context.cluster(), config.topic_names
            cluster.create_topics(topics, config.kafka.partitions, config.spared_topics)
            send_request(cluster, topics.retrain, RetrainRequest(reason or None, action.id))
            return replace(action, detail="A retraining job has been asked for.")

        return self._audit.do(actor, "retrain", reason, ask)

    def promote(self, actor: Actor, version: str, champion: str) -> str:
        """Make `version` the champion, if that is still the `champion` that the page showed."""

        def promote(action: Action) -> Action:
            self._require_champion(champion)
            self._context.registry().promote(version)
            return replace(action, detail=f"Version {version} is the champion.")

        with self._champion_lock:
            return self._audit.do(actor, "promote", version, promote)

    def roll_back(self, actor: Actor, champion: str, to: str | None) -> str:
        """Restore the previous champion, `to`, if the present one is still `champion`."""

        def roll_back(action: Action) -> Action:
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
