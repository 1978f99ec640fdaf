"""The folder that holds one stream: its config, archive, MLflow store and local broker."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from ..streams.broker.local import LocalBroker
from ..streams.errors import BrokerError, ConfigError
from ..streams.sources.recording import Recording
from .config.config import Config
from .config.reading import Settings, merge, read_environment, read_file, to_config
from .config.writing import render

if TYPE_CHECKING:
    from ..streams.kafka.cluster import Cluster

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Home:
    folder: Path

    @property
    def config_file(self) -> Path:
        return self.folder / "deftstream.toml"

    @property
    def broker(self) -> LocalBroker:
        return LocalBroker(self.folder / "kafka")

    def config(self, overrides: Settings | None = None) -> Config:
        """The file's settings, under the environment's, under a command's `overrides`."""
        saved = read_file(self.config_file) if self.config_file.exists() else {}
        config = to_config(saved, str(self.config_file))
        if environment := read_environment():
            saved = merge(saved, environment)
            config = to_config(saved, "The DEFTSTREAM_ variables")
        return to_config(merge(saved, overrides), "The command line") if overrides else config

    def initialise(
        self, recording: Recording, overrides: Settings | None = None, *, replace: bool = False
    ) -> Settings:
        """Write the config file for a dataset, and return the settings that were chosen for it."""
        chosen = merge({"stream": {"source": recording.name}}, recording.preset)
        if merge(overrides or {}).get("window"):
            chosen.get("train", {}).pop("split", None)  # which counts the preset's windows
        chosen = merge(chosen, overrides or {})
        self.write_config(chosen, replace=replace)
        return chosen

    def write_config(self, chosen: Settings, *, replace: bool = False) -> None:
        text = render(to_config(chosen, "The command line"), chosen).encode()
        if not replace and self.config_file.exists() and self.config_file.read_bytes() != text:
            raise ConfigError(
                f"{self.config_file} exists, with other settings. Use --force to replace it, or "
                "--home for another stream."
            )
        self.folder.mkdir(parents=True, exist_ok=True)
        self.config_file.write_bytes(text)

    def config_for(self, recording: Recording, overrides: Settings | None = None) -> Config:
        """The config under which `recording` is to be read. An empty home is initialised."""
        if not self.config_file.exists():
            self.initialise(recording)
            log.info("Wrote %s for %s", self.config_file, recording.name)
        config = self.config(overrides)
        owner = config.stream.source or (config.edges.file.src and "your own files")
        self._require_vacant(owner if owner != recording.name else "", recording.name)
        ours, its = config.rules, to_config(merge(recording.preset), recording.name).rules
        for key, agrees in {
            "edges.message.time_unit": ours.axis.stepped == its.axis.stepped,
            "edges.features": ours.edge_features == its.edge_features,
            "nodes.features": ours.node_features == its.node_features or not len(recording.nodes),
        }.items():
            if not agrees:
                raise ConfigError(
                    f"{self.config_file}: {key} does not fit the files of {recording.name}. Use "
                    f"another --home, or `deftstream init {recording.name} --force`."
                )
        return config

    def config_for_file(self, path: Path, overrides: Settings | None = None) -> Config:
        """The config under which a user's file is to be read. An empty home is initialised."""
        if not self.config_file.exists() and not self.config().edges.file.src:
            from .files.guessing import Hints, guess

            labels = merge(overrides or {}).get("labels", {}).get("file", {})
            guessed = guess(path, Hints(labels=labels))
            self.write_config(guessed.settings)
            log.info("Wrote %s for %s. Check its guesses.", self.config_file, path)
            for note in guessed.notes:
                log.info("%s", note)
        config = self.config(overrides)
        self._require_vacant(config.stream.source, path.name)
        file = config.edges.file
        if not (file.src and file.dst and file.time):
            raise ConfigError(
                f"{self.config_file} does not say how to read {path}. Set src, dst and time under "
                f"[edges.file], or replace it with `deftstream init {path} --force`."
            )
        if file.time_unit == "step" and not config.axis.stepped:
            raise ConfigError('edges.file.time_unit is "step", so edges.message.time_unit must be.')
        return config

    def _require_vacant(self, owner: str, newcomer: str) -> None:
        if owner:
            raise ConfigError(
                f"{self.folder} is the home of {owner}, and a home holds one stream. "
                f"Give {newcomer} another with --home."
            )

    def cluster(self, config: Config) -> "Cluster":
        from ..streams.kafka.cluster import Cluster

        if bootstrap := config.kafka.bootstrap or self.broker.bootstrap:
            return Cluster(bootstrap, config.kafka)
        raise BrokerError(
            f"No broker is running for {self.folder}. Run `deftstream up`, or set kafka.bootstrap."
        )

    @property
    def mlflow_folder(self) -> Path:
        return (self.folder / "mlflow").resolve()

    def mlflow_uri(self, config: Config) -> str:
        return config.storage.mlflow or f"sqlite:///{self.mlflow_folder / 'mlflow.db'}"

    def has_registry(self, config: Config) -> bool:
        """False for a SQLite file that is not there. MLflow would make it, even if mistyped."""
        scheme, _, path = self.mlflow_uri(config).partition(":///")
        return scheme != "sqlite" or Path(path.partition("?")[0]).exists()

    def archive_uri(self, config: Config) -> str:
        archive = config.storage.archive or "archive"
        return (
            archive
            if "://" in archive
            else str((self.folder / Path(archive).expanduser()).resolve())
        )
