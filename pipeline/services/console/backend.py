"""What the pages share: the stream's archive, its index, its registry and its broker."""

import logging
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import lru_cache
from pathlib import Path
from threading import Event, Lock
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.compute as pc

from ....streams.errors import RegistryError, without_secrets
from ....streams.ingest.serde import AccountTable
from ....streams.kafka import Cluster
from ....streams.waiting import Interval, Outage, in_background
from ....streams.windowing import NEVER
from ...archive import SERVERS, Archive, MetadataStore
from ...config import Config, Home
from ...erasure import ErasureStore
from ...policies import PolicyStore, RuleChanges
from ...sources import cluster_for, conventions_for
from .background import BackgroundWork
from .index import Index
from .queries import SqlCursor

if TYPE_CHECKING:
    from ...lifecycle.registry import Registry

log = logging.getLogger(__name__)

_REFRESH_EVERY_S, _HOLDS_EVERY_S = 1, 0.5
_ACTIONS_EVERY_S = 15  # for those of any other console


class AppContext:
    """The stream's settings and stores, as every page and template gets them.

    Attributes:
        erasures: The ids of the erasures that the index reflects.
        rules_of_policy: Gives the rules of an archived policy, by its digest.
        has_unsent: Set when a resolution has been archived, for the thread that sends those.
    """

    def __init__(self, home: Home, config: Config, archive: Archive, index: Index) -> None:
        self.home, self.config, self.archive, self.index = home, config, archive, index
        self.metadata_store = MetadataStore(archive.store)
        # Whatever the error is, the pages must say that they are stale.
        self._outage = Outage(log, Exception, "The console cannot follow the archive.")
        self.erasures = ErasureStore(archive.store).done_ids()
        self.rule_changes = RuleChanges(home, config, self.stream_time)
        self.rules_of_policy = lru_cache(256)(PolicyStore(archive.store, config).rules_of)
        self.background = BackgroundWork()
        self._registry: Registry | None = None
        self._accounts: Callable[[], AccountTable] | None = None
        self._lock, self.has_unsent = Lock(), Event()

    @property
    def refresh_error(self) -> str:
        """Why the index has fallen behind the archive, or "" if it has not."""
        return without_secrets(str(self._outage.error or ""))

    def account_table(self) -> AccountTable | None:
        """The file of `[accounts]` as it stands, if there is one. It is read on first use."""
        with self._lock:
            self._accounts = self._accounts or conventions_for(self.config).accounts
        return self._accounts() if self._accounts else None

    def stream_time(self, first_open: int | None = None) -> int:
        """The present in ticks, for a shard whose oldest open window is given, or for the latest.

        On a stream that keeps up with the clock it is the clock's time. A replay would never reach
        that, so there it is the start of the oldest open window.
        """
        spec, stepped, clock = self.config.spec, self.config.axis.stepped, time.time_ns() // 1_000
        if first_open is None:
            opens = (each.progress.first_open for each in self.index.last.values())
            first_open = max(opens, default=None)
            # A server decides on today's payments, however far behind the worker is.
            if not stepped and (first_open is None or SERVERS.running(self.archive.store)):
                return clock
            if first_open is None:
                return NEVER
        is_live = not stepped and spec.first_open(clock) <= first_open + 1
        return clock if is_live else spec.start(first_open)

    def cluster(self) -> Cluster:
        return cluster_for(self.home, self.config)

    def registry(self) -> "Registry":
        """The registry. It is opened on first use, so that the alerts' pages need no MLflow."""
        if self.config.storage.mlflow and not self.home.has_registry(self.config):
            uri = without_secrets(self.config.storage.mlflow)
            raise RegistryError(f"There is no registry at {uri}. Check storage.mlflow.")
        with self._lock:
            from ...lifecycle.registry import Registry

            self._registry = self._registry or Registry(self.home, self.config)
            return self._registry

    def labels_of(self, cursor: SqlCursor, rows: pa.Table) -> pa.Table:
        """Some archived rows of any shards, shard by shard, each with its `label` or null."""
        parts = [rows[:0].append_column("label", pa.nulls(0, pa.int8()))]
        for shard in map(int, rows["shard"].unique().to_numpy()):
            own, labels = rows.filter(pc.field("shard") == shard), self.index.labels.get(shard)
            held = labels.of(cursor, own) if labels else pa.nulls(len(own), pa.int8())
            parts.append(own.append_column("label", held))
        return pa.concat_tables(parts)

    def follow(self, stop: Event) -> None:
        """Refresh the index every second, and its held payments sooner, until `stop` is set."""
        actions, commits = Interval(_ACTIONS_EVERY_S), Interval(_REFRESH_EVERY_S)
        while not stop.wait(_HOLDS_EVERY_S):
            with self._outage:
                if not (commits.is_due() or self._outage.error):
                    self.index.read_holds()
                    continue
                self._follow_erasures()
                self.index.refresh()
                if actions.is_due():
                    self.index.read_actions()

    def _follow_erasures(self) -> None:
        """`forget` changes files that have been copied, so the index then starts again."""
        if (done := ErasureStore(self.archive.store).done_ids()) != self.erasures:
            self.index.reset()
            self.rules_of_policy.cache_clear()
            self.erasures = done


@contextmanager
def open_context(
    home: Home, config: Config, on_progress: Callable[[int, int], None] = lambda *_: None
) -> Iterator[AppContext]:
    """Index the archive, and keep the index fresh from a thread.

    `on_progress` is called with the commits read so far, and their total.
    """
    from .resolving import ResolutionSender  # which needs this module

    archive = Archive(home.archive_uri(config), config.axis)
    with (
        tempfile.TemporaryDirectory(prefix="deftstream-console-") as folder,
        closing(Index(archive, config, Path(folder))) as index,
    ):
        context = AppContext(home, config, archive, index)
        index.read_actions()
        index.refresh(on_progress)
        with (
            in_background("index", context.follow),
            in_background("resolutions", ResolutionSender(context).run),
        ):
            yield context
