"""Answers requests from the live history, and writes each decision to the journal first."""

import logging
import math
import threading
import time
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from itertools import groupby, starmap
from typing import Any

from ...streams.errors import StorageError
from ...streams.records.types import Answer, Reason
from ...streams.serde.encoding import encode
from ..config.config import Config
from ..scoring.active_models import ActiveModels
from ..scoring.arrival import ArrivalModel, Outcome, decide
from ..scoring.live_history import Arrivals, LiveHistory
from ..scoring.policy import ACTIONS, Action, Policy
from .journal import Answered, Journal, JournalEntry, OutboxEntry
from .metrics import ServeMetrics
from .records import DecisionCodec, DecisionContext
from .replies import Reply, Request

log = logging.getLogger(__name__)


class Decider:
    """The state from which a server answers.

    Attributes:
        lock: Guards `histories` and `model`. Whoever holds it keeps requests waiting.
        histories: Each shard's history. The `Follower` gives and replaces them.
        model: The champion's arrival model, if there is one. The `ModelSwitcher` sets it.
        caught_up_s: The monotonic time as of which the input topics have been read whole.
    """

    def __init__(
        self, config: Config, active: ActiveModels, journal: Journal, metrics: ServeMetrics
    ) -> None:
        self.lock = threading.Lock()
        self.histories: dict[int, LiveHistory] = {}
        self.model: ArrivalModel | None = None
        self.caught_up_s = -math.inf
        self._active, self._journal, self._metrics = active, journal, metrics
        self._codec, self._aggregates = DecisionCodec(config), config.aggregate_definitions
        self._stale_after_s = config.stale_after_s
        self._model_stale_after_s = config.stale_after_s + config.follow_every_s

    @property
    def stale(self) -> bool:
        """Whether Kafka or MLflow has gone unheard for `serve.stale_after`."""
        now_s = time.monotonic()
        return (
            now_s - self.caught_up_s > self._stale_after_s
            or now_s - self._active.confirmed_s > self._model_stale_after_s
        )

    def answer(self, requests: Sequence[Request]) -> list[Reply]:
        """Decide on requests in their order. Many at once share one flush to the disk."""
        try:
            with self.lock:
                return self._answer(requests)
        except StorageError as error:
            log.error("No decision can be recorded, so none is given. %s", error)
            detail = "The decision cannot be recorded. See the server's log."
            return [Reply.refusal(503, "journal", detail)] * len(requests)

    def _answer(self, requests: Sequence[Request]) -> list[Reply]:
        keys = [(each.shard, each.edge.id) for each in requests]
        jsons = [self._codec.edge_json(each.edge) for each in requests]
        known = {key: self._journal.find(*key) for key in keys}
        firsts = {}
        for key, request, json in zip(keys, requests, jsons, strict=True):
            if known[key] is None and request.shard in self.histories:
                firsts.setdefault(key, (request, json))
        made = list(self._decide(list(firsts.values())))
        if made:
            self._journal.record([entry for entry, _ in made])
        for (answered, _), answer in made:
            known[answered.shard, answered.id] = answered.edge, answered.answer
            self._metrics.decisions[ACTIONS.index(answer.action)].inc()
            for name in answer.rules + answer.shadow_rules:
                self._metrics.rule_hits.labels(name).inc()
        return [self._reply(*key, json, known[key]) for key, json in zip(keys, jsons, strict=True)]

    def _reply(self, shard: int, id: str, edge: bytes, first: tuple[bytes, bytes] | None) -> Reply:
        if first and first[0] == edge:
            return Reply(200, first[1])
        if shard not in self.histories:
            detail = f"There is no shard {shard}. The last is {max(self.histories)}."
            return Reply.refusal(422, "invalid_field", detail)
        detail = f"an earlier edge with other content has the id {id!r}"
        return Reply.refusal(409, "id_conflict", detail)

    def _decide(self, firsts: list[tuple[Request, bytes]]) -> Iterator[tuple[JournalEntry, Answer]]:
        """Decide on each new id. Skip one that Kafka delivered with other content: it gets 409."""
        policy, stale = self._active.policy, self.stale
        for shard, run in groupby(firsts, key=lambda first: first[0].shard):
            own = list(run)
            remaining = iter(own)
            for arrivals in self.histories[shard].arrive([request.edge for request, _ in own]):
                for row, outcome in enumerate(decide(arrivals, self.model, policy)):
                    request, json = next(remaining)
                    if arrivals.conflict[row]:
                        continue
                    edge, answer = request.edge, self._answer_of(request, outcome, stale=stale)
                    text, context = encode(answer), self._context_of(shard, arrivals, row, policy)
                    unsent = OutboxEntry(json, text, encode(context), outcome.inputs)
                    answered = Answered(shard, edge.id, json, edge.time, text)
                    yield JournalEntry(answered, unsent), answer

    def _answer_of(self, request: Request, outcome: Outcome, *, stale: bool) -> Answer:
        doubts = request.doubts
        if not doubts and self.model and (fields := self.model.lacks(request.edge)):
            text = f"It lacks {', '.join(fields)}, which the model's training payments all had"
            doubts = (Reason("server.no_field", text),)
        for doubt in doubts:
            self._metrics.doubts.labels(doubt.code).inc()
        action: Any = ACTIONS[max(outcome.action, Action.REVIEW) if doubts else outcome.action]
        return Answer(
            id=request.edge.id,
            action=action,
            score=outcome.score,
            rules=outcome.rules,
            reasons=[*starmap(Reason, outcome.reasons), *doubts],
            model=self.model.model.version if self.model else None,
            stale=stale,
            shadow_rules=outcome.shadow_rules,
        )

    def _context_of(
        self, shard: int, arrivals: Arrivals, row: int, policy: Policy
    ) -> DecisionContext:
        review, block = self.model.thresholds if self.model else (None, None)
        values = arrivals.aggregates
        return DecisionContext(
            shard=shard,
            decided_at=datetime.now(UTC),
            threshold=review,
            block_threshold=block,
            policy=policy.digest,
            aggregates={name: values[each].item(row) for name, each in self._aggregates.items()},
        )
