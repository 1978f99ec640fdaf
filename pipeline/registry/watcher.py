"""Keeps a process's active models in step with MLflow's aliases, from a thread of its own."""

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
from ...models.core.errors import DeviceError, ModelError
from ...streams.errors import ConfigError, RegistryError
from ..config.config import Config
from ..config.home import Home
from ..scoring.active_models import ActiveModels
from ..scoring.model import Files, Model
from ..scoring.model_failure import ModelFailure
from .registry import CHALLENGER, CHAMPION, REFUSED, Registry

log = logging.getLogger(__name__)

_RETRY_REFUSED_S = 60
_REGISTRY_TIMEOUT_S = 10  # how long a start with a cached champion, or an exit, waits for MLflow


@contextmanager
def watch_registry(home: Home, config: Config, *, may_lack: bool = False) -> Iterator[ActiveModels]:
    """Yield the active models, and keep them current. Only a new stream has no champion.

    With `may_lack`, neither has one whose champion can be had from neither MLflow nor the cache.
    """
    choose_device(config.runtime.device)  # so that a GPU's fault shows before any download
    watcher = RegistryWatcher(home, config)
    stop = threading.Event()
    thread = threading.Thread(target=watcher.run, args=(stop,), name="registry", daemon=True)
    thread.start()
    try:
        watcher.wait_for_champion(may_lack=may_lack)
        yield watcher.active_models
    finally:
        stop.set()
        if watcher.active_models.failures:
            thread.join(_REGISTRY_TIMEOUT_S)  # while it reports them


class RegistryWatcher:
    """The poller of the aliases `champion` and `challenger`, which loads the versions they name.

    A version that does not load is refused: it is logged and tagged, and the champion stays. A
    version that a shard has dropped is tagged too, and is not tried again while an alias names it.
    """

    def __init__(self, home: Home, config: Config) -> None:
        self.active_models = ActiveModels(load=self._load_previous)
        self._home = home
        self._config = config
        self._cache = _ChampionCache(home.folder / "champions" / f"{config.stream.name}.zip")
        self._cached_version: str | None = None
        self._registry: Registry | None = None
        self._refused: dict[str, Exception] = {}
        self._retry_at_s: dict[str, float] = {}
        self._last_error: Exception | None = None
        self._polled = threading.Event()
        self._champion_lock = threading.Lock()

    def wait_for_champion(self, *, may_lack: bool = False) -> None:
        """Wait for the first poll. If it is slow or fails, use the cached champion.

        Raises:
            Exception: The poll's error, if there is no champion to start with because of it,
                unless the caller `may_lack` one.
        """
        can_go_on = may_lack or self._cache.path.exists()
        answered = self._polled.wait(_REGISTRY_TIMEOUT_S if can_go_on else None)
        if answered and not self._last_error and not self._refused:
            return
        with self._champion_lock:
            if not self.active_models.champion and (cached := self._cache.read(self._config)):
                log.warning("Starting with the cached model version %s", cached.version)
                self.active_models.champion = cached
        if may_lack:
            return
        if not self.active_models.champion:
            self._polled.wait()
        if not self.active_models.champion:
            for cause in filter(None, [self._last_error, *self._refused.values()]):
                raise cause

    def run(self, stop: threading.Event) -> None:
        """Poll until `stop` is set."""
        while not stop.is_set():
            try:
                self._poll()
            except Exception as error:  # whatever it is, the stream must go on
                if not self._last_error:
                    log.warning("The models stay as they are for now. %s", error)
                self._last_error = error
            else:
                if self._last_error:
                    log.info("The registry answers again")
                self._last_error, self.active_models.confirmed_s = None, time.monotonic()
            self._polled.set()
            stop.wait(self._config.follow_every_s)
        if self._registry and self.active_models.failures:
            with suppress(RegistryError, ConfigError, ModelError):
                self._report_failures(self._registry, self._registry.aliases())

    def _poll(self) -> None:
        registry = self._registry = self._registry or Registry(self._home, self._config)
        active_models = self.active_models
        aliases = registry.aliases()
        if active_models.failures:
            self._report_failures(registry, aliases)
        if (wanted := aliases.get(CHAMPION)) and wanted != _version(active_models.champion):
            # With nothing in service, an earlier champion is better than none.
            for version in [wanted] if active_models.champion else reversed(registry.lineage()):
                if loaded := self._load(registry, version):
                    model, files = loaded
                    self._write_cache(version, files)
                    with suppress(RegistryError):  # a worker may have no right to write there
                        registry.note_champion()
                    with self._champion_lock:
                        active_models.champion = model
                    break

        wanted = aliases.get(CHALLENGER)
        if not active_models.champion or wanted in (None, active_models.champion.version):
            active_models.challenger = None
        elif wanted != _version(active_models.challenger):
            loaded = self._load(registry, wanted)
            active_models.challenger = loaded[0] if loaded else None

    def _load(self, registry: Registry, version: str) -> tuple[Model, Files] | None:
        """Load a version, or refuse it. It is retried later, as the download may be at fault."""
        if time.monotonic() < self._retry_at_s.get(version, 0):
            return None
        try:
            files = registry.fetch(version)
            model = self._model_from(files, version)
        except (ConfigError, ModelError) as error:
            if version not in self._refused:
                log.error("Refused model version %s. %s", version, error)
                with suppress(RegistryError):
                    registry.tag(version, {REFUSED: error})
            self._refused[version] = error
            self._retry_at_s[version] = time.monotonic() + _RETRY_REFUSED_S
            return None
        if version not in self.active_models.failures:
            with suppress(RegistryError):
                registry.untag(version, REFUSED)
        return model, files

    def _model_from(self, files: Files, version: str) -> Model:
        try:
            return Model.load(files, version, self._config)
        except (ConfigError, ModelError, DeviceError):
            raise
        except Exception as error:
            raise ModelFailure(version, "loading", error) from error

    def _load_previous(self, version: str) -> Model:
        """Load a version for `ActiveModels.load`, in a shard's thread and so with a new client."""
        return Registry(self._home, self._config).load(version)

    def _report_failures(self, registry: Registry, aliases: dict[str, str]) -> None:
        """Tag the versions that shards have dropped, and forget those that no alias names."""
        failures = self.active_models.failures
        # A worker that starts removes the tag, so it is checked on every poll.
        tags = {each.version: each.tags for each in registry.versions()}
        for version, cause in list(failures.items()):
            if REFUSED not in tags.get(version, {}):
                with suppress(RegistryError):
                    registry.tag(version, {REFUSED: cause})
            held = map(_version, (self.active_models.champion, self.active_models.challenger))
            if version not in (*aliases.values(), *held):
                del failures[version]
        in_service = self.active_models.in_service
        if in_service and self._cached_version in failures.keys() - {in_service.version}:
            self._write_cache(in_service.version, registry.fetch(in_service.version))

    def _write_cache(self, version: str, files: Files) -> None:
        self._cache.write(version, files)
        self._cached_version = version


def _version(model: Model | None) -> str | None:
    return model.version if model else None


@dataclass(frozen=True, slots=True)
class _ChampionCache:
    """A zip of the last champion's files, from which a worker can start while MLflow is down."""

    path: Path

    def write(self, version: str, files: Files) -> None:
        temporary = self.path.with_suffix(f".{uuid.uuid4().hex}.draft")
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with zipfile.ZipFile(temporary, "w") as bundle:
                bundle.comment = version.encode()
                for name, data in files.items():
                    bundle.writestr(name, data)
            temporary.replace(self.path)
        except OSError as error:
            log.warning("The champion cannot be cached, so a restart will need MLflow: %s", error)
            with suppress(OSError):
                temporary.unlink()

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
