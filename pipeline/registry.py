"""MLflow: a run for each training, and the registered model whose `champion` alias is served."""

import logging
import os
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

# MLflow reads these as it is imported.
os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")
os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")
os.environ.setdefault("MLFLOW_LOGGING_LEVEL", "CRITICAL")  # we report its errors ourselves
os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "2")

from mlflow import MlflowClient
from mlflow.artifacts import download_artifacts
from mlflow.entities import Metric, Param
from mlflow.exceptions import MlflowException
from sqlalchemy.exc import SQLAlchemyError

from ..streams.errors import ConfigError, StorageError
from .config.config import Config
from .fingerprint import require_same
from .home import Home

if TYPE_CHECKING:
    from .model import Model

log = logging.getLogger(__name__)

CHAMPION = "champion"


@dataclass(frozen=True, slots=True)
class Version:
    version: str
    champion: bool
    created: datetime
    tags: dict[str, str]


@dataclass(frozen=True, slots=True)
class Run:
    client: MlflowClient
    id: str

    def log_metrics(self, metrics: Mapping[str, float], step: int = 0) -> None:
        now_ms = time.time_ns() // 1_000_000
        batch = [Metric(name, value, now_ms, step) for name, value in metrics.items()]
        self.client.log_batch(self.id, metrics=batch)

    def log_series(self, name: str, by_step: Mapping[int, float]) -> None:
        now_ms = time.time_ns() // 1_000_000
        self.client.log_batch(
            self.id, [Metric(name, v, now_ms, step) for step, v in by_step.items()]
        )

    def artifact_uri(self, name: str) -> str:
        return f"{self.client.get_run(self.id).info.artifact_uri}/{name}"

    def log_folder(self, folder: Path, name: str) -> None:
        self.client.log_artifacts(self.id, str(folder), name)


class Registry:
    """The experiment and the registered model that bear the stream's name."""

    def __init__(self, home: Home, config: Config) -> None:
        self._config, self._name = config, config.stream.name
        self._uri, self._artifacts = config.storage.mlflow, None
        if not self._uri:
            folder = (home.folder / "mlflow").resolve()
            folder.mkdir(parents=True, exist_ok=True)
            self._uri = f"sqlite:///{folder / 'mlflow.db'}"
            self._artifacts = (folder / "artifacts").as_uri()
        with self._explaining():
            self._client = MlflowClient(self._uri, self._uri)

    @contextmanager
    def run(self, name: str, parameters: Mapping[str, Any]) -> Iterator[Run]:
        """A run that ends as FINISHED, or as FAILED if the block raises."""
        with self._explaining():
            client = self._client
            found = client.get_experiment_by_name(self._name)
            experiment = (
                found.experiment_id
                if found
                else client.create_experiment(self._name, self._artifacts)
            )
            run = Run(client, client.create_run(experiment, run_name=name).info.run_id)
            status = "FAILED"
            try:
                client.log_batch(run.id, params=[Param(k, str(v)) for k, v in parameters.items()])
                yield run
                status = "FINISHED"
            finally:
                client.set_terminated(run.id, status)

    def register(self, run: Run, model: "Model", tags: Mapping[str, str]) -> str:
        """Store a model with its run, and return its new version."""
        with self._explaining(), tempfile.TemporaryDirectory() as folder:
            model.save(Path(folder))
            run.log_folder(Path(folder), "model")
            if self._aliases() is None:
                self._client.create_registered_model(self._name)
            source = run.artifact_uri("model")
            return str(
                self._client.create_model_version(self._name, source, run.id, dict(tags)).version
            )

    def promote(self, version: str) -> None:
        """Make a version the champion, provided that it loads and fits this stream."""
        self.load(version)
        with self._explaining():
            self._client.set_registered_model_alias(self._name, CHAMPION, version)

    def champion(self) -> "Model":
        if (version := self._champion_version()) is None:
            raise ConfigError(
                f"The stream {self._name} has no champion model. Train one with `deftstream train "
                "SOURCE --promote`, or choose one with `deftstream models promote VERSION`."
            )
        return self.load(version)

    def load(self, version: str) -> "Model":
        if version not in (known := [each.version for each in self.versions()]):
            raise ConfigError(
                f"{self._name} has no model version {version}. "
                f"It has: {', '.join(known) or 'none'}."
            )
        from .model import Model  # torch, which listing the versions does not need

        with self._explaining(), tempfile.TemporaryDirectory() as scratch:
            source = self._client.get_model_version_download_uri(self._name, version)
            folder = download_artifacts(source, dst_path=scratch, tracking_uri=self._uri)
            model = Model.load(Path(folder), version, self._config.runtime.device)
        owner, cure = f"Model version {version}", "train a model with the new ones"
        require_same(model.card.fingerprint, self._config.fingerprint, owner, cure)
        return model

    def versions(self) -> list[Version]:
        with self._explaining():
            found = self._client.search_model_versions(f"name = '{self._name}'")
        champion = self._champion_version()
        return [
            Version(
                str(each.version),
                str(each.version) == champion,
                datetime.fromtimestamp(each.creation_timestamp // 1_000, UTC),
                dict(each.tags),
            )
            for each in sorted(found, key=lambda each: int(each.version))
        ]

    def _champion_version(self) -> str | None:
        version = (self._aliases() or {}).get(CHAMPION)
        return None if version is None else str(version)

    def _aliases(self) -> dict[str, Any] | None:
        """None if no model has been registered yet."""
        with self._explaining():
            try:
                return self._client.get_registered_model(self._name).aliases
            except MlflowException as error:
                if error.error_code != "RESOURCE_DOES_NOT_EXIST":
                    raise
                return None

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except (MlflowException, SQLAlchemyError, ImportError) as error:  # a database's driver
            root: BaseException = error
            while root.__cause__:
                root = root.__cause__
            raise StorageError(f"MLflow failed ({root}). Check storage.mlflow.") from error
