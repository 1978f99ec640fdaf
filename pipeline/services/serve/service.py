"""Runs a server in this process: starts its parts in their order, and stops them at a signal."""

import gc
import logging
import math
import resource
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager, suppress
from typing import TYPE_CHECKING

import uvicorn

from ....streams.errors import ConfigError, StorageError, without_secrets
from ....streams.ingest.serde import encode
from ....streams.records import Reason
from ...config import Config, Home
from ..operations import Connections, Listener, http_server
from .api import Reply
from .app import Answerer, create_app
from .journal import Journal, open_journal
from .resources import ServeContext, ServeMetrics

if TYPE_CHECKING:
    from ...archive import Resolutions

log = logging.getLogger(__name__)

_SWITCH_EVERY_S = 0.1
_PARTS_STOP_WITHIN_S = 15
_OBJECTS_BETWEEN_COLLECTIONS = 2_000  # few, since requests wait for each collection
_NO_MODEL = Reason("server.no_model", "The server lacks its model, so this payment has no score")


class DecisionService:
    """All of a server but HTTP. `run` belongs in a thread, so that probes are answered meanwhile.

    Attributes:
        answerer: Decides on requests, once there is a history to decide from.
    """

    def __init__(self, home: Home, config: Config, metrics: ServeMetrics) -> None:
        self.answerer: Answerer | None = None
        self._home, self._config, self._metrics = home, config, metrics
        self._has_caught_up = False
        self._model: str | None = None
        self._model_trouble = self._rules_error = ""
        self._stores: tuple[Journal, Resolutions] | None = None
        self._errors: list[BaseException] = []
        metrics.ready.set_function(lambda: self.why_not_ready() is None)

    @property
    def doubts(self) -> tuple[Reason, ...]:
        return (_NO_MODEL,) if self._model_trouble and not self._model else ()

    def standing(self, shard: int, id: str) -> Reply:
        if self._stores is None:
            return Reply.refusal(503, "starting", self.why_not_ready() or "")
        journal, resolutions = self._stores
        try:
            decided, resolution = journal.find(shard, id), resolutions.find(shard, id)
        except StorageError as error:
            log.error("A payment cannot be looked up. %s", error)
            return Reply.refusal(503, "storage", "It cannot be looked up. See the server's log.")
        answer = decided and decided[1]
        if not (answer or resolution):
            return Reply.refusal(404, "unknown_payment", f"no decision on {id!r} is remembered")
        found = answer or b"null", resolution or b"null"
        return Reply(200, b'{"id":%s,"decision":%s,"resolution":%s}' % (encode(id), *found))

    def why_not_ready(self) -> str | None:
        """An outage does not end readiness, since that would take out every replica at once."""
        if self.answerer is None:
            return "It is restoring its history, and catching up with Kafka."
        if self.doubts:
            return f"It lacks its model, and so allows no payment. {self._model_trouble}"
        if not (self._has_caught_up or self._config.serve.ready_without_kafka):
            return "It has yet to catch up with Kafka. Meanwhile its answers say `stale`."
        return None

    def warnings(self) -> list[str]:
        """What the server holds on to, because what was to replace it is of no use."""
        warnings = []
        if self._model and self._model_trouble:
            warnings.append(f"It goes on with model version {self._model}. {self._model_trouble}")
        if self._rules_error:
            warnings.append(f"The rules are not in force as they are written. {self._rules_error}")
        return warnings

    def run(self, stop: threading.Event) -> None:
        """Run until `stop` is set, and then send what can be sent. Any part's error is raised."""
        # These import torch and MLflow, which takes seconds.
        from ...archive import SERVERS, Archive, Resolutions, ServerState
        from ...engine import ActiveModels
        from ...lifecycle.registry import watch_registry
        from ...policies import watch_rules
        from .decider import ArrivalModelSwitcher, Decider
        from .follower import Follower
        from .senders import SENDERS, send_abandoned, tidy_journal

        home, config, metrics = self._home, self._config, self._metrics
        with ExitStack() as stack:
            opening = open_journal(home.serve_folder, durable=config.serve.durable)
            journal = stack.enter_context(opening)
            context = ServeContext(home, config, journal, metrics)
            archive = Archive(context.archive_uri, config.axis)
            self._stores = journal, Resolutions(archive.store)
            if config.serve.rules_only:
                active = ActiveModels(confirmed_s=math.inf)
            else:
                active = stack.enter_context(watch_registry(home, config, at_arrival=True))
            rules = stack.enter_context(watch_rules(home, config, active.enforce, or_review=True))
            decider = Decider(config, active, journal, metrics)
            switcher = ArrivalModelSwitcher(config, active, decider, archive)
            follower = Follower(context, decider, switcher.needed)
            metrics.stale.set_function(lambda: decider.stale)
            metrics.rules_broken.set_function(lambda: bool(rules.error))

            self._start("follower", follower.run, stop)
            self._start("suspicion", follower.follow_suspicion, stop)
            self._start("journal", lambda stop: tidy_journal(context, stop), stop)
            self._start("abandoned", lambda stop: send_abandoned(context, stop), stop)
            for sender in (kind(context) for kind in SENDERS):
                stack.callback(
                    self._start(sender.place, sender.run, stop).join, _PARTS_STOP_WITHIN_S
                )

            def states() -> dict[str, ServerState]:
                return {
                    journal.name: ServerState(self._model, self.why_not_ready(), self.warnings())
                }

            stack.enter_context(SERVERS.beating(archive.store, states))
            stack.callback(stop.set)
            while not stop.wait(_SWITCH_EVERY_S):
                components, has_caught_up = follower.components, follower.has_caught_up
                switcher.switch(components)
                self._note_model(decider.model and decider.model.model.version, switcher.trouble())
                self._rules_error = rules.error
                if components and self.answerer is None:
                    gc.freeze()  # or each full collection would walk through torch and MLflow
                    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
                    self.answerer = decider.answer
                self._has_caught_up = has_caught_up
        if self._errors:
            raise self._errors[0]

    def _note_model(self, version: str | None, trouble: str) -> None:
        is_news = (trouble := without_secrets(trouble)) != self._model_trouble
        self._model, self._model_trouble = version, trouble
        self._metrics.model_version.set(int(version or 0))
        self._metrics.model_behind.set(bool(trouble))
        if trouble and is_news:
            log.warning("The champion is not in service. %s", trouble)

    def _start(
        self, name: str, part: Callable[[threading.Event], None], stop: threading.Event
    ) -> threading.Thread:
        def run() -> None:
            try:
                part(stop)
            except BaseException as error:  # a server without one of its parts must not go on
                if not stop.is_set():
                    self._errors.append(error)
                    stop.set()

        thread = threading.Thread(target=run, name=name, daemon=True)
        thread.start()
        return thread


# Each time that a request's thread gives up the GIL, as in any kernel, a thread that sends or
# follows may keep it for this long. By default that is 5 ms.
_SWITCH_INTERVAL_S = 0.0001
_MOST_CONNECTIONS = 4_096
# uvloop accepts one connection for each listening socket in a turn. With one socket, a burst of new
# connections would wait for as many batches of decisions.
_ACCEPTS_A_TURN = 8
_STOP_WITHIN_S = 40


def run_server(home: Home, config: Config, listener: Listener) -> None:
    """Serve until Ctrl-C or SIGTERM. Requests under way are answered, and decisions are sent."""
    sys.setswitchinterval(_SWITCH_INTERVAL_S)
    with prepared_server(home, config, listener) as server, suppress(KeyboardInterrupt):
        server.run([listener.socket, *(listener.socket.dup() for _ in range(_ACCEPTS_A_TURN - 1))])


@contextmanager
def prepared_server(home: Home, config: Config, listener: Listener) -> Iterator[uvicorn.Server]:
    """Start all that a server needs, and yield it for the caller to run.

    If a part fails, the server exits, and the error is raised at the end of the block.
    """
    if config.task != "edge":
        raise ConfigError('`serve` decides on payments, so it needs stream.task = "edge".')
    metrics, stop, ended = ServeMetrics(), threading.Event(), Future[None]()
    service = DecisionService(home, config, metrics)
    # Half of the process's files stay free, for the journal, Kafka, MLflow and the archive.
    most = min(_MOST_CONNECTIONS, resource.getrlimit(resource.RLIMIT_NOFILE)[0] // 2)
    connections = Connections(most, lambda cause: metrics.dropped.labels(cause).inc())
    metrics.connections.set_function(lambda: len(connections))
    server = http_server(create_app(config, service, metrics, listener.token), connections)

    def run_service() -> None:
        try:
            ended.set_result(service.run(stop))
        except BaseException as error:
            ended.set_exception(error)
        server.should_exit = True

    threading.Thread(target=run_service, name="service", daemon=True).start()
    try:
        yield server
    finally:
        stop.set()
        with suppress(TimeoutError):
            ended.result(_STOP_WITHIN_S)
