"""Answers requests from the live history, with the champion's arrival model.

Each decision is written to the journal first.
"""

import logging
import math
import threading
import time
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from datetime import UTC, datetime
from itertools import compress, groupby, starmap
from typing import Any

from ....streams.errors import StorageError
from ....streams.ingest.serde import DecodedEdge, encode
from ....streams.records import DECLINED, STATUS_CODES, Answer, Reason, columns, conflict_detail
from ...archive import Archive
from ...config import AggregateDefinition, Config, SuspectLimits
from ...engine import (
    ACTIONS,
    Action,
    ActiveModels,
    ArrivalModel,
    ArrivalOutcome,
    Arrivals,
    History,
    LiveHistory,
    Model,
    Policy,
    decide,
)
from ...features import arrival_set_for
from ...lifecycle.registry import NO_CHAMPION
from ...state.aggregates import component_for
from ...state.memory import GraphMemory
from ...suspects import SuspectGraph, Suspicion
from .api import Reply, Request
from .journal import Answered, Journal, JournalEntry, OutboxEntry, update_id
from .records import DecisionCodec, DecisionContext, as_held
from .resources import ServeMetrics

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
        known = {
            (shard, id): first
            for shard in {shard for shard, _ in keys}
            for id, first in self._journal.find_all(
                shard, {id for at, id in keys if at == shard}
            ).items()
        }
        firsts = {}
        for key, request, json in zip(keys, requests, jsons, strict=True):
            if key not in known and request.shard in self.histories:
                firsts.setdefault(key, (request, json))
        made = list(self._decide(list(firsts.values())))
        entries = [entry for entry, _ in made]
        declined = defaultdict(list)
        for (answered, _), answer in made:
            known[answered.shard, answered.id] = answered.edge, answered.answer
            (edge, shard, _), _ = firsts[answered.shard, answered.id]
            if answer.action == "block" and STATUS_CODES[as_held(edge).status] < DECLINED:
                declined[shard].append(edge._replace(status="declined"))
        for shard, edges in declined.items():
            entries += self._unrecorded(shard, self._update(shard, edges))
        replies = []
        for key, request, json in zip(keys, requests, jsons, strict=True):
            if (first := known.get(key)) and self._codec.says_the_same(first[0], json):
                replies.append(Reply(200, first[1]))
            elif first and (updated := self._update_by(request, first[0])) is not None:
                entries += updated
                replies.append(Reply(200, first[1]))
            else:
                replies.append(self._refusal(*key))
        if entries:
            self._journal.record(entries)
        for _, answer in made:
            self._metrics.decisions[ACTIONS.index(answer.action)].inc()
            for name in answer.rules + answer.shadow_rules:
                self._metrics.rule_hits.labels(name).inc()
        return replies

    def _refusal(self, shard: int, id: str) -> Reply:
        if shard not in self.histories:
            detail = f"There is no shard {shard}. The last is {max(self.histories)}."
            return Reply.refusal(422, "invalid_field", detail)
        return Reply.refusal(409, "id_conflict", conflict_detail(id))

    def _update_by(self, request: Request, first: bytes) -> list[JournalEntry] | None:
        """Take a later request about a decided payment as its update, or return None."""
        decided, edge = self._codec.edge_in(first), request.edge
        is_update = edge.status != decided.status and edge[:3] == decided[:3]
        if not (is_update and self._update(request.shard, [edge])):
            return None
        return list(self._unrecorded(request.shard, [edge]))

    def _update(self, shard: int, edges: Sequence[DecodedEdge]) -> list[DecodedEdge]:
        """Give history some updates, and return those that do not conflict with it."""
        parts = self.histories[shard].arrive(edges)
        return [edge for each in parts for edge in compress(each.edges, ~each.conflict)]

    def _unrecorded(self, shard: int, updates: Sequence[DecodedEdge]) -> Iterator[JournalEntry]:
        """The entries for those of some updates that the journal lacks."""
        context = encode(DecisionContext(shard, datetime.now(UTC), None, None, "", {}))
        for edge in updates:
            if not self._journal.find(shard, id := update_id(edge.id, edge.status)):
                json = self._codec.edge_json(edge)
                unsent = OutboxEntry(json, b"", context, b"")
                yield JournalEntry(Answered(shard, id, json, edge.time, b""), unsent)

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
                    if answer.action != "allow" and arrivals.new[row] and edge != as_held(edge):
                        self.histories[shard].reopen(arrivals.batch.ids[row : row + 1])
                    text, context = encode(answer), self._context_of(shard, arrivals, row, policy)
                    unsent = OutboxEntry(json, text, encode(context), outcome.inputs)
                    answered = Answered(shard, edge.id, json, edge.time, text)
                    yield JournalEntry(answered, unsent), answer

    def _answer_of(self, request: Request, outcome: ArrivalOutcome, *, stale: bool) -> Answer:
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


class ArrivalModelSwitcher:
    """Follows `ActiveModels.champion`. A request gets the old model or the new, with no wait.

    The model in service is only ever replaced by another.
    """

    def __init__(
        self, config: Config, active: ActiveModels, decider: Decider, archive: Archive
    ) -> None:
        self._config, self._active, self._decider, self._archive = config, active, decider, archive
        self._expects_model = arrival_set_for(config) is not None and not config.serve.rules_only
        self._had_model: bool | None = None  # by the archive, once MLflow has named no champion
        self._failure = ""
        self._champion: Model | None = None
        self._wanted: ArrivalModel | None = None
        aggregates: Collection[AggregateDefinition] = config.aggregate_definitions.values()
        self._of_config = {GraphMemory.name, *(component_for(each).name for each in aggregates)}
        self._rehearse(None)
        self._prepare()

    def needed(self) -> set[str]:
        """The state components of the config, the rules, and the models now and next in service."""
        models = filter(None, (self._wanted, self._decider.model))
        of_models = (name for each in models for name in each.state_names)
        return {*self._of_config, *self._active.policy.state_names, *of_models}

    def switch(self, components: Collection[str]) -> None:
        """Prepare any new champion, and serve it if history's `components` are enough for it."""
        self._prepare()
        wanted = self._wanted
        if wanted and wanted is not self._decider.model and {*wanted.state_names} <= {*components}:
            with self._decider.lock:
                self._decider.model = wanted
            log.info("Deciding with model %s", wanted.model.version)

    def trouble(self) -> str:
        """Why the decider lacks the champion's model, or "" if it has it or is to have none."""
        active, model = self._active, self._decider.model
        has_heard = active.confirmed_s > -math.inf  # read first, as the watcher sets it last
        if not (model or self._expects_model):
            return ""
        if (cause := active.refusal or self._failure) or model or self._had_model is False:
            return cause
        if active.champion:
            return f"History is being built for model version {active.champion.version}."
        if not has_heard:
            return "MLflow has yet to say whether there is a champion. Check storage.mlflow."
        return self._scored_before()

    def _scored_before(self) -> str:
        """An empty registry may be the wrong one. The archive shows whether there was a model."""
        if self._had_model is None:
            try:
                commits = [shard.last() for shard in self._archive.shards()]
            except StorageError as error:
                return str(error)
            self._had_model = any(each and each.scoring for each in commits)
        return NO_CHAMPION if self._had_model else ""

    def _prepare(self) -> None:
        if (champion := self._active.champion) is self._champion or champion is None:
            return
        self._champion = champion
        try:
            model = ArrivalModel(champion.require_arrival(), self._config)
            self._rehearse(model)
        except Exception as error:  # whatever it is, the model in service must go on
            log.exception("Model %s cannot decide, and is not taken up", champion.version)
            self._failure = f"Model version {champion.version} cannot decide: {error!r}"
        else:
            self._wanted, self._failure = model, ""

    def _rehearse(self, model: ArrivalModel | None) -> None:
        """Decide on made-up edges in an empty history, so that no request waits for a compiler."""
        settings, names = self._config.history_config, self._config.edge_features
        components = {*self._of_config, *(model.state_names if model else ())}
        history = LiveHistory(History(settings, "edge", components), settings)
        own: Any = [[None] * len(each) for each in (names.numbers, names.categories, names.links)]
        edges = [DecodedEdge(str(n), "a", "b", 2 * n, 1.0, *own) for n in range(4)]
        history.add_labels(
            columns.build("labels", kind=["edge"], id=["0"], label=[1], known_at=[1])
        )
        history.suspicion = Suspicion(SuspectGraph(SuspectLimits(1, 1, 1)), 1)
        for part in (edges[:1], edges[1:]):
            for arrivals in history.arrive(part):
                decide(arrivals, model, Policy())
                if model:
                    model.reasons(arrivals, model.score(arrivals)[1], [*range(len(arrivals.edges))])
