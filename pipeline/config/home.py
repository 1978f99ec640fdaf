"""The folder that holds one stream: its config, archive, MLflow store and local broker."""

from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from ...streams.errors import ConfigError
from ...streams.records import IdForm
from ..migration.settings import upgraded_settings
from .config import FORMAT_VERSION, Config
from .loading import Settings, merge, read_environment, read_file, to_config
from .writing import render


@dataclass(frozen=True, slots=True)
class Home:
    """The paths within a home, and its config file.

    A home holds one stream. Settings may move the archive and MLflow elsewhere.

    Attributes:
        version: The format of its settings, unless they name one.
    """

    folder: Path
    version: int = FORMAT_VERSION

    @property
    def config_file(self) -> Path:
        return self.folder / "deftstream.toml"

    @property
    def serve_folder(self) -> Path:
        """Where servers keep their journals."""
        return self.folder / "serve"

    @property
    def skipped_folder(self) -> Path:
        """Where `init --skip-bad-rows` has unusable rows saved."""
        return (self.folder / "skipped").absolute()

    @property
    def normalises_ids(self) -> IdForm:
        """What `edges.normalise_ids` is to be in a config that is written now.

        A new home has "all". One that has a config or an archive keeps the ids that it has had.
        """
        with suppress(ConfigError):
            if self.config_file.exists():
                form = read_file(self.config_file)[0].get("edges", {}).get("normalise_ids")
                return "all" if form == "all" else form is True
        return False if (self.folder / "archive").exists() else "all"

    def rules_file(self, config: Config) -> Path:
        return self.folder / Path(config.rules.file).expanduser()

    def saved(self) -> tuple[Settings, str]:
        """The settings in the config file, and its text. A home need not have one."""
        return read_file(self.config_file) if self.config_file.exists() else ({}, "")

    def config(self, overrides: Settings | None = None) -> Config:
        """The config: a command's `overrides`, then the environment, then the file.

        Its `runtime.disk` is an absolute path, so it is never written back.
        """
        saved, text = self.saved()
        saved = {"version": self.version} | saved
        config = to_config(saved, str(self.config_file), text)
        if environment := read_environment():
            saved = merge(saved, environment)
            config = to_config(saved, "The DEFTSTREAM_ variables")
        if overrides:
            config = to_config(merge(saved, overrides), "The command line")
        disk = (self.folder / Path(config.runtime.disk or "state").expanduser()).resolve()
        return replace(config, runtime=replace(config.runtime, disk=str(disk)))

    def write_config(self, chosen: Settings, *, replace: bool = False) -> None:
        """Write the file with the `chosen` settings. Another is replaced only if asked."""
        chosen = upgraded_settings({"version": self.version} | chosen)
        text = render(to_config(chosen, "The command line"), chosen).encode()
        if not replace and self.config_file.exists() and self.config_file.read_bytes() != text:
            raise ConfigError(
                f"{self.config_file} exists, with other settings. Use --force to replace it, or "
                "--home for another stream."
            )
        self.create()
        self.config_file.write_bytes(text)

    def create(self) -> None:
        """Make the folder, for its owner alone. One that holds anything keeps its permissions."""
        self.folder.mkdir(parents=True, exist_ok=True)
        if not any(self.folder.iterdir()):
            with suppress(PermissionError):  # somebody else's, such as a mounted volume
                self.folder.chmod(0o700)

    @property
    def mlflow_folder(self) -> Path:
        return (self.folder / "mlflow").resolve()

    def mlflow_uri(self, config: Config) -> str:
        """MLflow's address: `storage.mlflow`, or else a SQLite file in the home."""
        return config.storage.mlflow or f"sqlite:///{self.mlflow_folder / 'mlflow.db'}"

    def has_registry(self, config: Config) -> bool:
        """Whether MLflow's store exists. MLflow would create a SQLite file, even a mistyped one."""
        scheme, _, path = self.mlflow_uri(config).partition(":///")
        return scheme != "sqlite" or Path(path.partition("?")[0]).exists()

    def archive_uri(self, config: Config) -> str:
        """The archive's URI or absolute path. A relative `storage.archive` is within the home."""
        archive = config.storage.archive or "archive"
        return (
            archive
            if "://" in archive
            else str((self.folder / Path(archive).expanduser()).resolve())
        )
