"""Keeps a worker's lineup in step with MLflow's aliases, in a thread of its own."""

import logging
import threading
import time
import uuid
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from ...models.core.devices import choose_device
from ...models.core.errors import ModelError
from ...streams.errors import ConfigError, RegistryError
from ..config.config import Config
from ..config.home import Home
from ..registry.registry import CHALLENGER, CHAMPION, Registry
from ..scoring.active_models import ActiveModels
from ..scoring.model import Files, Model

log = logging.getLogger(__name__)

_RETRY_REFUSED_S = 60
_PATIENCE_S = 10  # with MLflow, at a start for which there is a cached champion


@contextmanager
def watch_registry(home: Home, config: Config) -> Iterator[ActiveModels]:
    """The lineup has a champion unless the stream has never had one."""
    choose_device(config.runtime.device)  # or the champion would be refused for the lack of one
    follower, stop = RegistryWatcher(home, config), threading.Event()
    threading.Thread(target=follower.run, args=(stop,), name="follower", daemon=True).start()
    try:
        follower.start()
        yield follower.active_models
    finally:
        stop.set()


class RegistryWatcher:
    def __init__(self, home: Home, config: Config) -> None:
        self.active_models = ActiveModels()
        self._home, self._config = home, config
        self._cache = _Cache(home.folder / "champions" / f"{config.stream.name}.zip")
        self._registry: Registry | None = None
        self._refused: dict[str, Exception] = {}
        self._retry_at_s: dict[str, float] = {}
        self._trouble: Exception | None = None
        self._looked, self._choosing = threading.Event(), threading.Lock()

    def start(self) -> None:
        answered = self._looked.wait(_PATIENCE_S if self._cache.path.exists() else None)
        if answered and not self._trouble and not self._refused:
            return
        with self._choosing:
            if not self.active_models.champion and (cached := self._cache.read(self._config)):
                log.warning("Starting with the cached model version %s", cached.version)
                self.active_models.champion = cached
        if not self.active_models.champion:
            self._looked.wait()
        if not self.active_models.champion:
            for cause in filter(None, [self._trouble, *self._refused.values()]):
                raise cause

    def run(self, stop: threading.Event) -> None:
        while not stop.is_set():
            try:
                self._look()
            except Exception as error:  # whatever it is, the stream must go on
                if not self._trouble:
                    log.warning("The models stay as they are for now. %s", error)
                self._trouble = error
            else:
                if self._trouble:
                    log.info("The registry answers again")
                self._trouble = None
            self._looked.set()
            stop.wait(self._config.follow_every_s)

    def _look(self) -> None:
        registry = self._registry = self._registry or Registry(self._home, self._config)
        active_models, aliases = self.active_models, registry.aliases()
        if (wanted := aliases.get(CHAMPION)) and wanted != _version(active_models.champion):
            # With nothing in service, an earlier champion is better than none.
            for version in [wanted] if active_models.champion else reversed(registry.lineage()):
                if loaded := self._load(registry, version):
                    self._cache.write(version, loaded[1])
                    with suppress(RegistryError):  # a worker may have no right to write there
                        registry.note_champion()
                        registry.untag(version, "refused")
                    with self._choosing:
                        active_models.champion = loaded[0]
                    break

        wanted = aliases.get(CHALLENGER)
        if not active_models.champion or wanted in (None, active_models.champion.version):
            active_models.challenger = None
        elif wanted != _version(active_models.challenger):
            active_models.challenger, _ = self._load(registry, wanted) or (None, None)

    def _load(self, registry: Registry, version: str) -> tuple[Model, Files] | None:
        # Its files may only have been out of reach.
        if time.monotonic() < self._retry_at_s.get(version, 0):
            return None
        try:
            files = registry.fetch(version)
            return Model.load(files, version, self._config), files
        except (ConfigError, ModelError) as error:
            if version not in self._refused:
                log.error("Refused model version %s. %s", version, error)
                with suppress(RegistryError):
                    registry.tag(version, {"refused": error})
            self._refused[version] = error
            self._retry_at_s[version] = time.monotonic() + _RETRY_REFUSED_S
            return None


def _version(model: Model | None) -> str | None:
    return model.version if model else None


@dataclass(frozen=True, slots=True)
class _Cache:
    """The last champion's files, from which a worker can start while MLflow is away."""

    path: Path

    def write(self, version: str, files: Files) -> None:
        draft = self.path.with_suffix(f".{uuid.uuid4().hex}.draft")
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with zipfile.ZipFile(draft, "w") as bundle:
                bundle.comment = version.encode()
                for name, data in files.items():
                    bundle.writestr(name, data)
            draft.replace(self.path)
        except OSError as error:
            log.warning("The champion cannot be cached, so a restart will need MLflow: %s", error)
            with suppress(OSError):
                draft.unlink()

    def read(self, config: Config) -> Model | None:
        if not self.path.exists():
            return None
        try:
            with zipfile.ZipFile(self.path) as bundle:
                files = {name: bundle.read(name) for name in bundle.namelist()}
                return Model.load(files, bundle.comment.decode(), config)
        except (OSError, zipfile.BadZipFile, ConfigError, ModelError) as error:
            log.warning("The cached model in %s cannot be used. %s", self.path, error)
            return None
