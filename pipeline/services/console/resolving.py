"""Releases and rejects held payments, and sends those answers on to Kafka."""

import logging
from datetime import UTC, datetime
from threading import Event, Lock
from typing import Literal

import pyarrow as pa
from msgspec.structs import replace

from ....streams.errors import ConfigError, DeftstreamError, StorageError
from ....streams.ingest import shard_key
from ....streams.ingest.serde import Encoder
from ....streams.records import Resolution
from ....streams.waiting import Outage
from ...archive import CaseAlert, Resolutions, UserAction, resolution_in
from ...features import moment
from .audit import Actor, AuditLog
from .backend import AppContext
from .holds import holds_among
from .verdicts import StalePage

log = logging.getLogger(__name__)

Answer = Literal["release", "reject"]
_OUTCOMES: dict[Answer, Literal["released", "rejected"]] = {
    "release": "released",
    "reject": "rejected",
}
_SEND_EVERY_S, _RETRY_S = 0.25, 5


class Resolver:
    """Gives each held payment one answer, which is final: money may have moved on it."""

    def __init__(self, context: AppContext) -> None:
        self._context, self._audit, self._lock = context, AuditLog(context), Lock()
        self._resolutions = Resolutions(context.archive.store)

    def resolve(self, actor: Actor, shard: int, id: str, answer: Answer) -> str:
        """Archive an answer, and return a message for the user. `ResolutionSender` passes it on."""
        index, outcome = self._context.index, _OUTCOMES[answer]

        def archive(action: UserAction) -> UserAction:
            self._resolutions.add(Resolution(id, shard, outcome, actor.who, datetime.now(UTC)))
            alert = CaseAlert(shard, id, hold["window"])
            return replace(action, detail=f"The payment has been {outcome}.", alerts=[alert])

        with self._lock, self._resolutions.claimed(shard, id) as is_alone:
            with index.transaction() as cursor:
                held = cursor.rows(
                    "FROM held WHERE shard = $shard AND id = $id", shard=shard, id=id
                )
                holds = holds_among(cursor, [each["n"] for each in held])
            if not holds:
                raise ConfigError(f"No payment with the id {id[:100]!r} has been held.")
            try:
                if record := self._resolutions.find(shard, id):
                    earlier = resolution_in(record)
                    when = moment(earlier.resolved_at)
                    raise StalePage(f"{earlier.who} {earlier.outcome} the payment at {when}.")
                if not is_alone:
                    raise StalePage("Somebody else is answering on this payment just now.")
                [hold] = holds
                return self._audit.do(actor, answer, hold["case_id"], archive)
            finally:
                index.read_resolutions()
                self._context.has_unsent.set()


class ResolutionSender:
    """Sends each resolution to its topic, and what it means for the payment to `decided`."""

    def __init__(self, context: AppContext) -> None:
        self._context, self._config = context, context.config
        self._resolutions = Resolutions(context.archive.store)

    def run(self, stop: Event) -> None:
        """Send until `stop` is set. What an outage leaves, the next console sends."""
        has_unsent, senders = self._context.has_unsent, (self._publish, self._update_history)
        outages = [
            Outage(log, DeftstreamError, "Resolutions wait in the archive.") for _ in senders
        ]
        has_unsent.set()
        while not stop.wait(_RETRY_S if any(each.error for each in outages) else _SEND_EVERY_S):
            if has_unsent.is_set() or any(each.error for each in outages):
                has_unsent.clear()
                for send, outage in zip(senders, outages, strict=True):
                    with outage:
                        send()

    def _publish(self) -> None:
        for record in self._resolutions.unsent("topic"):
            self._send(
                self._config.topic_names.resolutions, resolution_in(record).id.encode(), record
            )

    def _update_history(self) -> None:
        """A rejected payment is declined, and one that was blocked and is released is completed.

        The update has no amount, so that the user's own record of the same status may still come.
        """
        index = self._context.index
        encoder = Encoder(self._config.axis, self._config.edge_features)
        for each in map(resolution_in, self._resolutions.unsent("history")):
            was_whole = index.is_whole
            with index.transaction() as cursor:
                update: pa.Table = cursor.table(
                    """SELECT * REPLACE (
                        if(action = 'block', 'completed', 'declined') AS status,
                        NULL::DOUBLE AS amount, NULL::DOUBLE AS original_amount
                    )
                    FROM held WHERE shard = $shard AND id = $id
                        AND (action = 'block') = ($outcome = 'released')""",
                    shard=each.shard,
                    id=each.id,
                    outcome=each.outcome,
                )
            if not (len(update) or (was_whole and index.is_whole)):
                raise StorageError("The console is reading the archive anew.")
            for record in encoder.inputs("edges", update):
                self._send(self._config.topic_names.decided, shard_key(each.shard), record)

    def _send(self, topic: str, key: bytes, record: bytes) -> None:
        config, cluster = self._config, self._context.cluster()
        spared = set(config.spared_topics) - {topic}
        cluster.create_topics(config.topic_names, config.kafka.partitions, spared)
        cluster.send_all(topic, [(key, record)])
