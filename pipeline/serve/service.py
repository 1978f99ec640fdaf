"""Starts a server's parts, in their order, and stops them again."""

import gc
import logging
import threading
from collections.abc import Callable
from contextlib import ExitStack

from ..config.config import Config
from ..config.home import Home
from .app import Answerer
from .context import ServeContext
from .journal import open_journal
from .metrics import ServeMetrics

log = logging.getLogger(__name__)

_SWITCH_EVERY_S = 0.1
_STOP_WITHIN_S = 15


class DecisionService:
    """All of a server but HTTP. `run` belongs in a thread, so that probes are answered meanwhile.

    Attributes:
        answerer: Decides on requests, once there is a history to decide from.
    """

    def __init__(self, home: Home, config: Config, metrics: ServeMetrics) -> None:
        self.answerer: Answerer | None = None
        self._home, self._config, self._metrics = home, config, metrics
        self._has_caught_up = False
        self._errors: list[BaseException] = []
        metrics.ready.set_function(lambda: self.why_not_ready() is None)

    def why_not_ready(self) -> str | None:
        """Once a server is ready it stays so: an outage of Kafka would take out every replica."""
        if self.answerer is None:
            return "It is restoring its history, and catching up with Kafka."
        if not (self._has_caught_up or self._config.serve.ready_without_kafka):
            return "It has yet to catch up with Kafka. Meanwhile its answers say `stale`."
        return None

    def run(self, stop: threading.Event) -> None:
        """Run until `stop` is set, and then send what can be sent. Any part's error is raised."""
        # These import torch and MLflow, which takes seconds.
        from ..registry.watcher import watch_registry
        from ..runtime.rules_watcher import watch_rules
        from .decider import Decider
        from .follower import Follower
        from .model_switcher import ModelSwitcher
        from .senders import ArchiveSender, KafkaSender, send_abandoned, tidy_journal

        home, config, metrics = self._home, self._config, self._metrics
        with ExitStack() as stack:
            journal = stack.enter_context(open_journal(home.serve_folder))
            context = ServeContext(home, config, journal, metrics)
            active = stack.enter_context(watch_registry(home, config, may_lack=True))
            rules = stack.enter_context(watch_rules(home, config, active.enforce))
            decider = Decider(config, active, journal, metrics)
            switcher = ModelSwitcher(config, active, decider)
            follower = Follower(context, decider, switcher.needed)
            metrics.stale.set_function(lambda: decider.stale)
            metrics.rules_broken.set_function(lambda: bool(rules.error))

            self._start("follower", follower.run, stop)
            self._start("journal", lambda stop: tidy_journal(context, stop), stop)
            self._start("abandoned", lambda stop: send_abandoned(context, stop), stop)
            for sender in (KafkaSender(context), ArchiveSender(context)):
                stack.callback(self._start(sender.place, sender.run, stop).join, _STOP_WITHIN_S)
            stack.callback(stop.set)
            while not stop.wait(_SWITCH_EVERY_S):
                components, has_caught_up = follower.components, follower.has_caught_up
                switcher.switch(components)
                metrics.model_version.set(int(decider.model.model.version) if decider.model else 0)
                if components and self.answerer is None:
                    gc.freeze()  # or each full collection would walk through torch and MLflow
                    self.answerer = decider.answer
                self._has_caught_up = has_caught_up
        if self._errors:
            raise self._errors[0]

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
