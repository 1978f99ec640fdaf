"""Scores a source with the engine alone: no broker, and no archive."""

from collections.abc import Iterator
from typing import Self

import pyarrow as pa

from ...streams.datasets.source import Source
from ...streams.errors import ConfigError
from ..config.config import Config
from ..config.home import Home
from ..config.moments import MOMENTS
from ..registry.registry import CHAMPION, Registry
from ..scoring.active_models import ServedModel
from ..scoring.engine import Engine, WindowResult
from ..scoring.model import Model
from ..scoring.policy import Policy
from .rules_watcher import read_policy


def score(
    source: Source, config: Config, model: Model | None, policy: Policy | None = None
) -> Iterator[WindowResult]:
    """Each window's result, starting from an empty history. With no model the rules decide."""
    engine = Engine(config, model and ServedModel(model), policy=policy)
    span = source.span(config.spec)
    for window in source.windows(config.spec):
        if window.index < span.stop:
            yield engine.step(window)


class Scoring:
    """What `score` does, as a command and in Python.

    Attributes:
        model: The champion or its arrival model, if there is one.
        with_actions: Whether rules or a threshold for blocking make an action worth a column.
    """

    def __init__(self, champion: Model | None, policy: Policy, at: str) -> None:
        if at not in MOMENTS:
            raise ConfigError(f'at must be "close" or "arrival", not {at!r}.')
        self.model = champion.require_arrival() if champion and at == "arrival" else champion
        detectors = filter(None, (champion.detector, champion.arrival) if champion else ())
        blocks = any(each.operating_point.block_threshold is not None for each in detectors)
        self._policy, self.with_actions = policy, blocks or bool(policy.rules)

    @classmethod
    def of(cls, home: Home, config: Config, at: str) -> Self:
        """By a home's champion and its rules, of which it needs at least one."""
        policy = read_policy(home, config)
        if policy.rules and not home.has_registry(config):
            return cls(None, policy, at)
        registry = Registry(home, config)
        by_rules_alone = policy.rules and CHAMPION not in registry.aliases()
        return cls(None if by_rules_alone else registry.champion(), policy, at)

    def run(self, source: Source, config: Config) -> Iterator[tuple[WindowResult, pa.Table]]:
        """Each window's result, and its rows for the user."""
        for result in score(source, config, self.model, self._policy):
            yield result, result.decided if self.with_actions else result.scores
