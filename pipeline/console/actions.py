"""All that the console can change. Nothing is done that could not first be written down."""

import logging
import time
from collections.abc import Callable
from datetime import UTC, datetime
from threading import Lock
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from ...models.core.errors import ModelError
from ...streams.errors import ConfigError, DeftstreamError, StorageError, without_secrets
from ...streams.kafka.requests import send_request
from ...streams.records.types import Label, RetrainRequest
from ...streams.windowing.spec import NEVER
from ..archive.metadata_store import Action, ActionName, Published, new_id
from .context import AppContext
from .index import VERDICTS
from .reader import Row

log = logging.getLogger(__name__)


class Actor(NamedTuple):
    who: str
    address: str


class Actions:
    """Each returns what to tell its `actor`."""

    def __init__(self, desk: AppContext) -> None:
        self._desk, self._config = desk, desk.config
        self._judging, self._crowning = Lock(), Lock()

    def judge(self, actor: Actor, alert: Row, verdict: ActionName) -> str:
        config, topic, id = self._config, self._config.topic_names.labels, alert["id"]

        def publish(action: Action) -> Action:
            if topic in config.users_topics and not config.console.write_named_labels:
                raise ConfigError(
                    f"{topic} is a topic of your own, which deftstream only reads. To send "
                    "verdicts there, set console.write_named_labels."
                )
            known_at = self._known_at(alert)
            label = Label(config.task, id, VERDICTS[verdict], config.axis.format_one(known_at))
            (cluster := self._desk.cluster()).partitions(topic)
            place = cluster.send(topic, msgspec.json.encode(label), id.encode())
            detail = f"The verdict has been published to {topic}."
            return replace(action, detail=detail, label=Published(known_at, *place))

        with self._judging:
            done = self._do(actor, verdict, id, publish)
            try:
                self._desk.index.note([done])
            except StorageError as error:
                return f"{done.detail} It cannot be shown here yet. {error}"
        return done.detail

    def retrain(self, actor: Actor, reason: str) -> str:
        config, reason = self._config, reason[:1_000]

        def ask(action: Action) -> Action:
            cluster, topics = self._desk.cluster(), config.topic_names
            cluster.create_topics(topics, config.kafka.partitions, config.spared_topics)
            send_request(cluster, topics.retrain, RetrainRequest(reason or None, action.id))
            return replace(action, detail="A retraining job has been asked for.")

        return self._do(actor, "retrain", reason, ask).detail

    def promote(self, actor: Actor, version: str, champion: str) -> str:
        def promote(action: Action) -> Action:
            self._require_champion(champion)
            self._desk.registry().promote(version)
            return replace(action, detail=f"Version {version} is the champion.")

        with self._crowning:
            return self._do(actor, "promote", version, promote).detail

    def roll_back(self, actor: Actor, champion: str) -> str:
        def roll_back(action: Action) -> Action:
            self._require_champion(champion)
            old, new = self._desk.registry().roll_back()
            detail = f"Version {new} is the champion again, in place of {old}."
            return replace(action, detail=detail)

        with self._crowning:
            return self._do(actor, "roll_back", champion, roll_back).detail

    def _require_champion(self, seen: str) -> None:
        """Or a second click, or a stale page, would undo more than was meant."""
        if (now := self._desk.registry().aliases().get("champion", "")) != seen:
            raise ConfigError(f"Nothing was changed: the champion is now version {now or 'none'}.")

    def _known_at(self, alert: Row) -> int:
        """The clock's time, on a stream that keeps up with it. A replay would never get there, so
        otherwise it is the stream's own. Either way it follows the labels that it corrects."""
        spec, stepped = self._config.spec, self._config.axis.stepped
        first_open = self._desk.index.last[alert["shard"]].progress.first_open
        clock = time.time_ns() // 1_000
        live = not stepped and spec.first_open(clock) <= first_open + 1
        with self._desk.index.reading() as reader:
            latest = reader.row("SELECT max(known_at) AS known FROM labels WHERE id = $id", **alert)
        corrected = NEVER if latest["known"] is None else latest["known"] + (not stepped)
        return max(clock if live else spec.start(first_open), corrected)

    def _do(
        self, actor: Actor, name: ActionName, subject: str, work: Callable[[Action], Action]
    ) -> Action:
        action = Action(new_id(), datetime.now(UTC), *actor, name, subject)
        self._desk.logbook.add_action(action)
        try:
            action = replace(work(action), outcome="done")
        except (DeftstreamError, ModelError) as error:
            action = replace(action, outcome="failed", detail=without_secrets(str(error)))
            raise
        finally:
            log.info("%r at %s: %s %r %s. %r", *actor, name, subject, action.outcome, action.detail)
            try:
                self._desk.logbook.add_action(action)
            except DeftstreamError as error:  # it must not be reported as undone
                log.error("The outcome of action %s is not in the archive. %s", action.id, error)
        return action
