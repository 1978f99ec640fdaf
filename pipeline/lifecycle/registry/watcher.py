"""Keeps a process's active models in step with MLflow's aliases, from a thread of its own."""

import logging
import math
import threading
import time
import uuid
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from ....models.core import DeviceError, ModelError, choose_device
from ....streams.errors import ConfigError, RegistryError
from ....streams.waiting import Outage
from ...config import Config, Home
from ...engine import ActiveModels, Files, Model, ModelFailure
from .registry import CHALLENGER, CHAMPION, REFUSED, Registry

log = logging.getLogger(__name__)

_RETRY_REFUSED_S = 60
_REGISTRY_TIMEOUT_S = 10  # how long a start with a cached champion, or an exit, waits for MLflow
NO_CHAMPION = (
    "The stream has had a champion, but MLflow names none. Check storage.mlflow, or promote one: "
    "deftstream models promote VERSION"
)


@contextmanager
def watch_registry(
    home: Home, config: Config, *, at_arrival: bool = False
) -> Iterator[ActiveModels]:
    """Yield the active models, and keep them current. Only a new stream has no champion.

    With `at_arrival`, they are a server's: see `ArrivalWatcher`.
    """
    choose_device(config.runtime.device)  # so that a GPU's fault shows before any download
    watcher = (ArrivalWatcher if at_arrival else RegistryWatcher)(home, config)
    stop = threading.Event()
    thread = threading.Thread(target=watcher.run, args=(stop,), name="registry", daemon=True)
    thread.start()
    try:
        watcher.wait_for_champion()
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
        # Whatever the error is, the stream must go on.
        self._outage = Outage(log, Exception, "The models stay as they are for now.")
        self._polled = threading.Event()
        self._champion_lock = threading.Lock()

    def wait_for_champion(self) -> None:
        """Wait for the first poll. If it is slow or fails, use the cached champion.

        Raises:
            Exception: The poll's error, if there is no champion to start with because of it.
        """
        answered = self._polled.wait(_REGISTRY_TIMEOUT_S if self._cache.path.exists() else None)
        if answered and not self._outage.error and not self._refused:
            return
        self._start_from(self._cache)
        if not self.active_models.champion:
            self._polled.wait()
        if not self.active_models.champion:
            for cause in filter(None, [self._outage.error, *self._refused.values()]):
                raise cause

    def run(self, stop: threading.Event) -> None:
        """Poll until `stop` is set."""
        while not stop.is_set():
            with self._outage:
                self._poll()
            self._polled.set()
            stop.wait(self._config.follow_every_s)
        if self._registry and self.active_models.failures:
            with suppress(RegistryError, ConfigError, ModelError):
                self._report_failures(self._registry, self._registry.aliases())

    def _start_from(self, cache: "_ChampionCache") -> None:
        with self._champion_lock:
            cached = None if self.active_models.champion else cache.read(self._config)
            if cached and self._can_serve(cached):
                log.warning("Starting with the cached model version %s", cached.version)
                self.active_models.champion = cached

    def _can_serve(self, model: Model) -> bool:
        """Whether a model that is sound is of use to this process."""
        return True

    def _poll(self) -> None:
        registry = self._registry = self._registry or Registry(self._home, self._config)
        self._follow(registry, registry.aliases())

    def _follow(self, registry: Registry, aliases: dict[str, str]) -> None:
        active_models = self.active_models
        if active_models.failures:
            self._report_failures(registry, aliases)
        if wanted := aliases.get(CHAMPION):
            self._take_champion(registry, wanted)

        wanted = aliases.get(CHALLENGER)
        if not active_models.champion or wanted in (None, active_models.champion.version):
            active_models.challenger = None
        elif wanted != _version(active_models.challenger):
            loaded = self._load(registry, wanted)
            active_models.challenger = loaded[0] if loaded else None

    def _take_champion(self, registry: Registry, wanted: str) -> None:
        held = _version(self.active_models.champion)
        if wanted == held:
            return
        # With nothing in service, an earlier champion is better than none.
        for version in [wanted] if held else reversed(registry.lineage()):
            if (loaded := self._load(registry, version)) and self._can_serve(loaded[0]):
                model, files = loaded
                self._write_cache(version, files)
                with suppress(RegistryError):  # a worker may have no right to write there
                    registry.note_champion()
                with self._champion_lock:
                    self.active_models.champion = model
                return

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


class ArrivalWatcher(RegistryWatcher):
    """A server's watcher. It holds the latest champion with an arrival model, and no challenger.

    A server can start without a model, and so learns from `ActiveModels.refusal` if it lacks one.
    It has a cache of its own, as a worker's takes a champion with no arrival model too.
    """

    def __init__(self, home: Home, config: Config) -> None:
        super().__init__(home, config)
        self._caches = _ChampionCache(self._cache.path.with_suffix(".arrival.zip")), self._cache
        self._cache = self._caches[0]

    def wait_for_champion(self) -> None:
        """Wait a while for the first poll. If it gives no model, use a cached one."""
        self._polled.wait(_REGISTRY_TIMEOUT_S)
        for cache in self._caches:
            self._start_from(cache)

    def _can_serve(self, model: Model) -> bool:
        try:
            model.require_arrival()
        except ModelError as error:
            self._refused[model.version], self._retry_at_s[model.version] = error, math.inf
            return False
        return True

    def _follow(self, registry: Registry, aliases: dict[str, str]) -> None:
        active, wanted = self.active_models, aliases.get(CHAMPION)
        try:
            if wanted:
                self._take_champion(registry, wanted)
        except Exception as error:
            active.refusal = str(error)
            raise
        if not wanted:
            has_had = active.champion or self._cache.path.exists() or registry.lineage()
            active.refusal = NO_CHAMPION if has_had else ""
        else:
            cause = self._refused.get(wanted, f"Model version {wanted} is yet to be loaded.")
            active.refusal = "" if wanted == _version(active.champion) else str(cause)
        if not (active.refusal and active.champion):
            active.confirmed_s = time.monotonic()


def _version(model: Model | None) -> str | None:
    return model.version if model else None


@dataclass(frozen=True, slots=True)
class _ChampionCache:
    """A zip of the last champion's files, from which a worker can start while MLflow is down."""

    path: Path

    def write(self, version: str, files: Files) -> None:
        temporary = self.path.with_suffix(f".{uuid.uuid4().hex}.draft")
        try:
            self.path.parent.mkdir(0o700, parents=True, exist_ok=True)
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
