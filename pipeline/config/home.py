"""The folder that holds one stream: its config, archive, MLflow store and local broker."""

from dataclasses import dataclass
from pathlib import Path

from ...streams.errors import ConfigError
from .config import Config
from .reading import Settings, merge, read_environment, read_file, to_config
from .writing import render


@dataclass(frozen=True, slots=True)
class Home:
    folder: Path

    @property
    def config_file(self) -> Path:
        return self.folder / "deftstream.toml"

    def config(self, overrides: Settings | None = None) -> Config:
        """The file's settings, under the environment's, under a command's `overrides`."""
        saved = read_file(self.config_file) if self.config_file.exists() else {}
        config = to_config(saved, str(self.config_file))
        if environment := read_environment():
            saved = merge(saved, environment)
            config = to_config(saved, "The DEFTSTREAM_ variables")
        return to_config(merge(saved, overrides), "The command line") if overrides else config

    def write_config(self, chosen: Settings, *, replace: bool = False) -> None:
        text = render(to_config(chosen, "The command line"), chosen).encode()
        if not replace and self.config_file.exists() and self.config_file.read_bytes() != text:
            raise ConfigError(
                f"{self.config_file} exists, with other settings. Use --force to replace it, or "
                "--home for another stream."
            )
        self.folder.mkdir(parents=True, exist_ok=True)
        self.config_file.write_bytes(text)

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
