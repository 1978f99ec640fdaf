"""Runs the mapping checks on samples of the edges that a worker reads, and logs what they find."""

import logging
from collections import deque

from ...streams.serde.messages import Batch
from ...streams.waiting import Interval
from ...streams.windowing.polls import Poll
from ..config.config import Config
from ..operations import mapping_checks
from ..operations.field_presence import FieldPresence
from ..operations.metrics import Metrics
from ..runtime.codecs import decoder_for

log = logging.getLogger(__name__)

_MESSAGES, _BATCHES = 200, 10  # the newest of each, that a check looks at
_FEWEST_EDGES = 100  # that say something of the stream
_CHECK_EVERY_S = 5


class MappingMonitor:
    """The worker's checks of the mapping. Every few seconds they look at the newest messages."""

    def __init__(self, config: Config, metrics: Metrics) -> None:
        self._config, self._metrics = config, metrics
        self._decoder, self._edge_topic = decoder_for(config), config.topic_names.edges
        self._presence = FieldPresence(config, fewest=_FEWEST_EDGES)
        self._unchecked: deque[Batch] = deque(maxlen=_BATCHES)
        self._checks = Interval(_CHECK_EVERY_S, at_once=True)
        self._missing: dict[str, str] = {}
        self._said: set[str] = set()

    def observe(self, poll: Poll) -> None:
        """Take in a poll that has been decoded already, so that its schemas are known."""
        self._unchecked.extend(b[-_MESSAGES:] for b in poll.batches if b.topic == self._edge_topic)
        if self._unchecked and self._checks.is_due():
            self.check()

    def check(self) -> None:
        """Check the messages that have come since the last check."""
        if not self._unchecked:
            return
        batches = list(self._unchecked)
        self._unchecked.clear()
        edges = mapping_checks.decode_sample(batches, self._decoder).rows
        self._presence.observe(edges)
        self._report_fields()
        if mismatch := mapping_checks.find_prefix_mismatch(edges, self._config):
            self._say_once("prefixes", str(mismatch))
        warnings = [*mapping_checks.zone_warnings(self._decoder)]
        if len(edges) >= _FEWEST_EDGES:
            warnings += mapping_checks.mapping_warnings(edges, self._config)
        for warning in warnings:
            self._say_once(warning.rpartition(". ")[2], warning)

    def _report_fields(self) -> None:
        missing = self._presence.warnings()
        for path in self._presence.paths:
            self._metrics.record_field(path, is_missing=path in missing)
            if path in missing.keys() - self._missing.keys():
                log.warning("%s", missing[path])
            elif path in self._missing.keys() - missing.keys():
                log.info("Edges have %s again", path)
        self._missing = missing

    def _say_once(self, subject: str, warning: str) -> None:
        if subject not in self._said:
            self._said.add(subject)
            log.warning("%s", warning)
