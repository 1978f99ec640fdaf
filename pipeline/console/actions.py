"""The actions that users can take. Each is written to the archive's audit log before it is done."""

import logging
import time
from collections.abc import Callable
from datetime import UTC, datetime
from threading import Lock
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from ...models.core.errors import DeviceError, ModelError
from ...streams.errors import ConfigError, DeftstreamError, StorageError, without_secrets
from ...streams.kafka.requests import send_request
from ...streams.records.types import Label, RetrainRequest
from ...streams.serde.decoding import VERDICT_PARTITIONS
from ...streams.windowing.spec import NEVER
from ..archive.metadata_store import Action, ActionName, Published, new_id
from .context import AppContext
from .index import VERDICTS
from .sql import Row

log = logging.getLogger(__name__)


class Actor(NamedTuple):
    """The name and the IP address of the user who takes an action."""

    who: str
    address: str


class Actions:
    """One method for each action. It returns a message for the user, or raises our own errors."""

    def __init__(self, context: AppContext) -> None:
        self._context, self._config = context, context.config
        self._verdict_lock, self._champion_lock = Lock(), Lock()

    def publish_verdict(self, actor: Actor, alert: Row, verdict: ActionName) -> str:
        """Send a label on the alert's edge or account to Kafka, and show it at once."""
        # An account's clearance would still vouch for this alert beside a later conviction.
        if alert["kind"] == "node" and alert["label"] == 0 and verdict == "fraud":
            self.publish_verdict(actor, alert, "withdraw")
        config, topic, id = self._config, self._config.own_labels_topic, alert["id"]

        def publish(action: Action) -> Action:
            if topic in config.users_topics and not config.console.write_named_labels:
                raise ConfigError(
                    f"{topic} is a topic of your own, which deftstream only reads. To send "
                    "verdicts there, set console.write_named_labels."
                )
            if self._context.index.labels[alert["shard"]].is_reused(alert):
                raise ConfigError(
                    f"A later transaction has the id {id!r} too, and would take this verdict. "
                    f"Send a label to {topic} yourself, with this transaction's time as known_at."
                )
            known_at = self._known_at(alert)
            label = Label(config.task, id, VERDICTS[verdict], config.axis.format_one(known_at))
            (cluster := self._context.cluster()).partitions(topic)
            partition, offset = cluster.send(topic, msgspec.json.encode(label), id.encode())
            partition += VERDICT_PARTITIONS * (topic == config.topic_names.verdicts)
            detail = f"The verdict has been published to {topic}."
            return replace(action, detail=detail, label=Published(known_at, partition, offset))

        with self._verdict_lock:
            done = self._audited(actor, verdict, id, publish)
            try:
                self._context.index.add_verdicts([done])
            except StorageError as error:
                return f"{done.detail} It cannot be shown here yet. {error}"
        return done.detail

    def retrain(self, actor: Actor, reason: str) -> str:
        """Ask the trainer for a job."""
        config, reason = self._config, reason[:1_000]

        def ask(action: Action) -> Action:
            cluster, topics = self._context.cluster(), config.topic_names
            cluster.create_topics(topics, config.kafka.partitions, config.spared_topics)
            send_request(cluster, topics.retrain, RetrainRequest(reason or None, action.id))
            return replace(action, detail="A retraining job has been asked for.")

        return self._audited(actor, "retrain", reason, ask).detail

    def promote(self, actor: Actor, version: str, champion: str) -> str:
        """Make `version` the champion, if that is still the `champion` that the page showed."""

        def promote(action: Action) -> Action:
            self._require_champion(champion)
            self._context.registry().promote(version)
            return replace(action, detail=f"Version {version} is the champion.")

        with self._champion_lock:
            return self._audited(actor, "promote", version, promote).detail

    def roll_back(self, actor: Actor, champion: str) -> str:
        """Restore the previous champion, if the present one is still `champion`."""

        def roll_back(action: Action) -> Action:
            self._require_champion(champion)
            old, new = self._context.registry().roll_back()
            detail = f"Version {new} is the champion again, in place of {old}."
            return replace(action, detail=detail)

        with self._champion_lock:
            return self._audited(actor, "roll_back", champion, roll_back).detail

    def _require_champion(self, seen: str) -> None:
        """Refuse a second click or a stale page, which would undo more than was meant."""
        if (now := self._context.registry().aliases().get("champion", "")) != seen:
            raise ConfigError(f"Nothing was changed: the champion is now version {now or 'none'}.")

    def _known_at(self, alert: Row) -> int:
        """The date of a verdict, which is never before the labels that it corrects.

        On a stream that keeps up with the clock it is the clock's time. A replay would never reach
        that, so there it is the start of the oldest open window.
        """
        spec, stepped = self._config.spec, self._config.axis.stepped
        first_open = self._context.index.last[alert["shard"]].progress.first_open
        clock = time.time_ns() // 1_000
        live = not stepped and spec.first_open(clock) <= first_open + 1
        with self._context.index.transaction() as cursor:
            latest = cursor.row("SELECT max(known_at) AS known FROM labels WHERE id = $id", **alert)
        corrected = NEVER if latest["known"] is None else latest["known"] + (not stepped)
        return max(clock if live else spec.start(first_open), corrected)

    def _audited(
        self, actor: Actor, name: ActionName, subject: str, work: Callable[[Action], Action]
    ) -> Action:
        """Log the action, do its `work`, and log the outcome."""
        action = Action(new_id(), datetime.now(UTC), *actor, name, subject)
        self._context.metadata_store.save_action(action)
        try:
            action = replace(work(action), outcome="done")
        except (DeftstreamError, ModelError, DeviceError) as error:
            action = replace(action, outcome="failed", detail=without_secrets(str(error)))
            raise
        finally:
            log.info("%r at %s: %s %r %s. %r", *actor, name, subject, action.outcome, action.detail)
            try:
                self._context.metadata_store.save_action(action)
            except DeftstreamError as error:  # it must not be reported as undone
                log.error("The outcome of action %s is not in the archive. %s", action.id, error)
        return action
