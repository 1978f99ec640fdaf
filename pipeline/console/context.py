"""What the pages share: the stream's archive, its index, its registry and its broker."""

import logging
import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from threading import Event, Lock, Thread
from typing import TYPE_CHECKING

from ...streams.errors import RegistryError, without_secrets
from ...streams.kafka.cluster import Cluster
from ..archive.archive import Archive
from ..archive.metadata_store import MetadataStore
from ..config.config import Config
from ..config.home import Home
from ..runtime.brokers import cluster_for
from .index import Index

if TYPE_CHECKING:
    from ..registry.registry import Registry

log = logging.getLogger(__name__)

_REFRESH_EVERY_S = 1
_ACTIONS_AT_START = 1_000  # older verdicts are among the archive's labels


class AppContext:
    """`trouble` says why the index has fallen behind, if it has."""

    def __init__(self, home: Home, config: Config, archive: Archive, index: Index) -> None:
        self.home, self.config, self.archive, self.index = home, config, archive, index
        self.logbook, self.trouble = MetadataStore(archive.store), ""
        self._registry: Registry | None = None
        self._lock = Lock()

    def cluster(self) -> Cluster:
        return cluster_for(self.home, self.config)

    def registry(self) -> "Registry":
        """Not opened until a page needs it, so that alerts can be worked while MLflow is away."""
        if self.config.storage.mlflow and not self.home.has_registry(self.config):
            uri = without_secrets(self.config.storage.mlflow)
            raise RegistryError(f"There is no registry at {uri}. Check storage.mlflow.")
        with self._lock:
            from ..registry.registry import Registry

            self._registry = self._registry or Registry(self.home, self.config)
            return self._registry

    def follow(self, stop: Event) -> None:
        while not stop.wait(_REFRESH_EVERY_S):
            try:
                self.index.refresh()
                self.trouble = ""
            except Exception as error:  # whatever it is, the pages must say that they are stale
                if not self.trouble:
                    log.warning("The console cannot follow the archive for now. %s", error)
                self.trouble = without_secrets(str(error))


@contextmanager
def open_desk(
    home: Home, config: Config, advance: Callable[[int, int], None] = lambda *_: None
) -> Iterator[AppContext]:
    """Read the archive as it stands, and then follow it."""
    archive, stop = Archive(home.archive_uri(config), config.axis), Event()
    with (
        tempfile.TemporaryDirectory(prefix="deftstream-console-") as folder,
        closing(Index(archive, config, Path(folder))) as index,
    ):
        desk = AppContext(home, config, archive, index)
        index.note(desk.logbook.actions(last=_ACTIONS_AT_START))
        index.refresh(advance)
        (follower := Thread(target=desk.follow, args=(stop,), name="index", daemon=True)).start()
        try:
            yield desk
        finally:
            stop.set()
            follower.join()
