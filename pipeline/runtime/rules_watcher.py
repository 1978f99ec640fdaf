"""Keeps a process's policy in step with its file of rules, from a thread of its own."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from ...streams.errors import ConfigError, StorageError
from ..archive.policies import PolicyStore
from ..archive.store import Store
from ..config.config import Config
from ..config.home import Home
from ..config.rules import RulesFile
from ..scoring.policy import Policy

log = logging.getLogger(__name__)

_POLL_S = 0.4

_Stamps = dict[Path, tuple[int, ...] | None]


def read_policy(home: Home, config: Config) -> Policy:
    """The policy of the home's rules as they are now, or a `ConfigError`."""
    return Policy.read(RulesFile(home.rules_file(config)), config)


@contextmanager
def watch_rules(
    home: Home, config: Config, on_change: Callable[[Policy], None]
) -> Iterator["RulesWatcher"]:
    """Call `on_change` with the policy at once, and with each new one while the block runs."""
    watcher, stop = RulesWatcher(home, config, on_change), threading.Event()

    def run() -> None:
        while not stop.wait(_POLL_S):
            watcher.poll()

    threading.Thread(target=run, name="rules", daemon=True).start()
    try:
        yield watcher
    finally:
        stop.set()


class RulesWatcher:
    """Reads the rules whenever they or their lists change. A broken file changes nothing.

    If the file is broken at the start, the last good policy comes from the archive.

    Attributes:
        error: Why the file is not in force, or "".

    Raises:
        ConfigError: If the file is broken, and the stream has never had a good one.
    """

    def __init__(self, home: Home, config: Config, on_change: Callable[[Policy], None]) -> None:
        self.error = ""
        self._path, self._config, self._on_change = home.rules_file(config), config, on_change
        self._archived = PolicyStore(Store(home.archive_uri(config)), config)
        self._read: _Stamps = {self._path: None}
        self._digest: str | None = None
        self._load()
        if self._digest is None:
            if (policy := self._archived.last_good()) is None:
                raise ConfigError(self.error)
            self._take(policy)
        self._seen = self._read

    def poll(self) -> None:
        """Read files that have changed, once they have stayed the same since the last poll.

        An editor may empty a file before it writes it, and an empty file is a good one.
        """
        before, self._seen = self._seen, _stamps(list(self._read))
        if self._seen == before != self._read:
            self._load()

    def _load(self) -> None:
        file, known = RulesFile(self._path), _stamps(list(self._read))
        try:
            policy = Policy.read(file, self._config)
        except ConfigError as error:
            self.error = str(error)
            log.error("The file of rules is not taken up. %s", error)
        else:
            self.error = ""
            self._take(policy)
            try:
                self._archived.remember(policy)
            except StorageError as error:
                log.warning("These rules will not outlast a restart with a broken file. %s", error)
        # Stamps from before the reading, so that a change during it is not missed.
        self._read = {path: known.get(path) for path in file.sources}

    def _take(self, policy: Policy) -> None:
        if policy.digest != self._digest:
            if policy.rules or self._digest:
                log.info("Rules in force: %d, as the policy %s", len(policy.rules), policy.digest)
            self._digest = policy.digest
            self._on_change(policy)


def _stamps(paths: list[Path]) -> _Stamps:
    def stamp(path: Path) -> tuple[int, ...] | None:
        try:
            status = path.stat()
        except (OSError, ValueError):
            return None
        return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns

    return {path: stamp(path) for path in paths}
