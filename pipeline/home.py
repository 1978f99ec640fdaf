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
        """Write the config file for a source, and return the settings that were chosen for it."""
        overrides = merge(overrides or {})
        # The preset's split counts the preset's windows.
        preset = recording.preset | ({"train": {}} if overrides.get("window") else {})
        chosen = merge({"stream": {"source": recording.name}}, preset, overrides)
        text = render(to_config(chosen, "The command line"), chosen).encode()
        if not replace and self.config_file.exists() and self.config_file.read_bytes() != text:
            raise ConfigError(
                f"{self.config_file} exists, with other settings. Use --force to replace it, or "
                "--home for another stream."
            )
        self.folder.mkdir(parents=True, exist_ok=True)
        self.config_file.write_bytes(text)
        return chosen

    def config_for(self, recording: Recording, overrides: Settings | None = None) -> Config:
        """The config under which `recording` is to be read. An empty home is initialised."""
        if not self.config_file.exists():
            self.initialise(recording)
            log.info("Wrote %s for %s", self.config_file, recording.name)
        config = self.config(overrides)
        if config.stream.source not in ("", recording.name):
            raise ConfigError(
                f"{self.folder} is the home of {config.stream.source}, and a home holds one "
                f"stream. Give {recording.name} another with --home."
            )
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

    def cluster(self, config: Config) -> "Cluster":
        from ..streams.kafka.cluster import Cluster

        if bootstrap := config.kafka.bootstrap or self.broker.bootstrap:
            return Cluster(bootstrap, config.kafka)
        raise BrokerError(
            f"No broker is running for {self.folder}. Run `deftstream up`, or set kafka.bootstrap."
        )

    def archive_uri(self, config: Config) -> str:
        archive = config.storage.archive or "archive"
        return (
            archive
            if "://" in archive
            else str((self.folder / Path(archive).expanduser()).resolve())
        )
