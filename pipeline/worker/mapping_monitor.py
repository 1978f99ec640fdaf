"""Runs the mapping checks on samples of the edges that a worker reads, and logs what they find."""

import logging
import math
import time
from collections import deque

from ...streams.windowing.polls import Poll
from ..config.config import Config
from ..operations.mapping_checks import (
    decode_edges,
    file_prefixes,
    find_prefix_mismatch,
    mapping_warnings,
)

log = logging.getLogger(__name__)

_FIRST_MESSAGES = 100
_NEWEST_MESSAGES = 100
_CHECK_PREFIXES_EVERY_S = 5


class MappingMonitor:
    """The worker's checks of the mapping, which cost it next to nothing for each edge.

    The fields are checked once, on the first messages. The prefixes, where the stream's file has
    any, are checked every few seconds on the newest messages, however few those are.
    """

    def __init__(self, config: Config) -> None:
        self._config = config
        self._edge_topic = config.topic_names.edges
        self._has_prefixes = bool(file_prefixes(config))
        self._first: list[bytes | None] = []
        self._unchecked: deque[bytes | None] = deque(maxlen=_NEWEST_MESSAGES)
        self._checked_at_s = -math.inf
        self._has_warned_of_prefixes = False

    def observe(self, poll: Poll) -> None:
        for batch in poll.batches:
            if batch.topic != self._edge_topic:
                continue
            if len(self._first) < _FIRST_MESSAGES:
                self._first += batch.values[:_FIRST_MESSAGES]
                if len(self._first) >= _FIRST_MESSAGES:
                    self._check_fields()
            if self._has_prefixes:
                self._unchecked.extend(batch.values[-_NEWEST_MESSAGES:])
        if time.monotonic() - self._checked_at_s >= _CHECK_PREFIXES_EVERY_S:
            self.check_prefixes()

    def check_prefixes(self) -> None:
        """Check the messages that have come since the last check, and warn at most once."""
        if not self._unchecked or self._has_warned_of_prefixes:
            return
        edges = decode_edges(list(self._unchecked), self._config).rows
        self._unchecked.clear()
        self._checked_at_s = time.monotonic()
        if mismatch := find_prefix_mismatch(edges, self._config):
            self._has_warned_of_prefixes = True
            log.warning("%s", mismatch)

    def _check_fields(self) -> None:
        for warning in mapping_warnings(decode_edges(self._first, self._config).rows, self._config):
            log.warning("%s", warning)
