"""Keeps a process's policy in step with its file of rules, from a thread of its own."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec

from ...streams.errors import ConfigError, StorageError
from ...streams.waiting import Outage, in_background
from ..archive.policies import PolicyStore
from ..archive.store import Store
from ..config.config import Config
from ..config.home import Home
from ..config.rules import Rule, RulesFile, Stamp, stamp_of
from ..config.sections import Rules
from ..scoring.policy import Policy, PolicyDefinition
from .held_rules import InForce, in_force

log = logging.getLogger(__name__)

_POLL_S = 0.4
_STAND_IN = Rule(
    "broken-rules", "TRUE", "review", reason="The file of rules is broken, so no rule was checked"
)
_NO_RATE = Rule(
    "no-rate", "amount IS NULL", "review", reason="Its currency has no rate in edges.rates"
)


def read_policy(home: Home, config: Config) -> Policy:
    """The policy of the home's rules as they are written, or a `ConfigError`."""
    policy, error = in_force(_file_of(home, config), PolicyDefinition(), config)
    if error or not policy:
        raise ConfigError(error)
    return policy


def read_in_force(home: Home, config: Config) -> InForce:
    """What the home's workers and servers make of its rules as they are now."""
    last_good = _store_of(home, config).last_good() or PolicyDefinition()
    return in_force(_file_of(home, config), last_good, config)


@contextmanager
def watch_rules(
    home: Home, config: Config, on_change: Callable[[Policy], None], *, or_review: bool = False
) -> Iterator["RulesWatcher"]:
    """Call `on_change` with the policy at once, and with each new one while the block runs."""
    watcher = RulesWatcher(home, config, on_change, or_review=or_review)

    def run(stop: threading.Event) -> None:
        while not stop.wait(_POLL_S):
            try:
                watcher.poll()
            except Exception as error:  # or no later change would be taken up, and nothing say so
                if watcher.error != (problem := f"The rules cannot be read: {error!r}"):
                    log.exception(problem)
                watcher.error = problem

    with in_background("rules", run, join_s=0):
        yield watcher


class RulesWatcher:
    """Reads the rules whenever they or their lists change.

    A broken file changes nothing, and one that may be cut short takes nothing away. At the start,
    the last good policy comes from the archive.

    Args:
        or_review: Whether every row is reviewed while the file is broken and no rules hold.

    Attributes:
        error: Why the policy in force is not just what the files say, or "".

    Raises:
        ConfigError: If the file is broken at the start, and there are no rules to hold.
    """

    def __init__(
        self,
        home: Home,
        config: Config,
        on_change: Callable[[Policy], None],
        *,
        or_review: bool = False,
    ) -> None:
        self._home, self._config, self._on_change = home, config, on_change
        self._or_review, self._archived = or_review, _store_of(home, config)
        self._good: PolicyDefinition | None = None  # until the archive has been read
        self._policy: Policy | None = None
        self._digest: str | None = None
        self._archiving = Outage(log, StorageError, "These rules are not archived yet.")
        self.error = self._problem = ""  # `error` changes only once its policy is in force
        if not self._load() and self._good is not None and not self._good.rules:
            raise ConfigError(self._problem)
        self._take()
        self._seen = self._read

    def poll(self) -> None:
        """Read files that have changed, once they have stayed the same since the last poll."""
        before, self._seen = self._seen, {path: stamp_of(path) for path in self._read}
        if self._seen == before != self._read or self._good is None:
            self._load()
            self._take()
        elif self._archiving.error:
            self._take()

    def _load(self) -> bool:
        """Read the files, and return whether they can be used."""
        file, unknown = _file_of(self._home, self._config), ""
        if self._good is None:
            try:
                self._good = self._archived.last_good() or PolicyDefinition()
            except StorageError as error:
                unknown = (
                    f"The last good rules, which policies/last.json names, are unknown. {error}"
                )
        before = self._good or (self._policy or Policy()).definition
        policy, problem = in_force(file, before, self._config)
        self._read: dict[Path, Stamp] = file.stamps
        if (problem := problem or unknown) not in ("", self._problem):
            log.error("The rules are not in force as they are written. %s", problem)
        self._problem = problem
        if policy:
            self._policy, self._good = policy, self._good and policy.definition
        elif self._good and not (self._policy and self._policy.definition is self._good):
            self._policy = Policy(self._good, self._config)
        return policy is not None

    def _take(self) -> None:
        """Put the policy in force, and archive it for `verify` and for a restart."""
        policy = good = self._policy or Policy()
        if self._problem and self._or_review and not good.rules:
            policy = Policy(PolicyDefinition.of([_STAND_IN], {}, self._config), self._config)
        # Where an amount is required, only such an edge has none. A server says so by itself.
        edges = self._config.edges
        is_priced = edges.rates and "amount" in edges.required and self._config.task == "edge"
        if is_priced and not self._or_review:
            definition = msgspec.structs.replace(good.definition, rules=(*good.rules, _NO_RATE))
            policy = Policy(definition, self._config)
        if policy.digest != self._digest:
            if policy.rules or self._digest:
                log.info("Rules in force: %d, as the policy %s", len(policy.rules), policy.digest)
            self._digest = policy.digest
            self._on_change(policy)
        self.error = self._problem
        with self._archiving:
            if self._good is not None:
                self._archived.save(policy)
                self._archived.remember(good)


def _file_of(home: Home, config: Config) -> RulesFile:
    """A home need not have rules, but a file that its config names is meant to be there."""
    return RulesFile(home.rules_file(config), may_be_missing=config.rules == Rules())


def _store_of(home: Home, config: Config) -> PolicyStore:
    return PolicyStore(Store(home.archive_uri(config)), config)
