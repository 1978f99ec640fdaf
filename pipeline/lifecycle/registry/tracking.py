"""MLflow's client, and the runs in which training is recorded."""

import os
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.request import url2pathname

from filelock import FileLock

from ....streams.errors import RegistryError, without_secrets
from ...config import Config, Home
from .home_store import migrate, relocate

# MLflow takes seconds to import, so each method imports what it needs.
if TYPE_CHECKING:
    from mlflow import MlflowClient

# MLflow reads these as it is imported.
os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")
os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")
os.environ.setdefault("MLFLOW_LOGGING_LEVEL", "CRITICAL")  # we report its errors ourselves
os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "2")

_DATABASES = ("sqlite", "postgresql", "mysql", "mssql")
# By a part of MLflow's message.
_REMEDIES = {
    "Invalid Host header": "Add storage.mlflow's host and port to the server's --allowed-hosts.",
    "out-of-date database schema": "Back it up, and run `mlflow db upgrade` on storage.mlflow.",
}


@dataclass(frozen=True, slots=True)
class TrackedRun:
    """An open MLflow run, to which parameters, metrics, tags and files are logged."""

    client: "MlflowClient"
    id: str

    def log_parameters(self, parameters: Mapping[str, Any]) -> None:
        from mlflow.entities import Param

        self.client.log_batch(self.id, params=[Param(k, str(v)) for k, v in parameters.items()])

    def log_metrics(self, metrics: Mapping[str, float], step: int = 0) -> None:
        self._log([(name, value, step) for name, value in metrics.items()])

    def log_series(self, name: str, by_step: Mapping[int, float]) -> None:
        """Log one metric at many steps, in one request."""
        self._log([(name, value, step) for step, value in by_step.items()])

    def tag(self, tags: Mapping[str, str]) -> None:
        from mlflow.entities import RunTag

        self.client.log_batch(self.id, tags=[RunTag(k, v[:4_000]) for k, v in tags.items()])

    def artifact_uri(self, name: str) -> str:
        return f"{self.client.get_run(self.id).info.artifact_uri}/{name}"

    def log_folder(self, folder: Path, name: str) -> None:
        self.client.log_artifacts(self.id, str(folder), name)

    @contextmanager
    def folder(self, name: str) -> Iterator[Path]:
        """Yield an empty folder, whose files become the artifacts under `name`."""
        with tempfile.TemporaryDirectory(prefix="deftstream-") as folder:
            yield Path(folder)
            self.log_folder(Path(folder), name)

    def _log(self, points: list[tuple[str, float, int]]) -> None:
        from mlflow.entities import Metric

        now_ms = time.time_ns() // 1_000_000
        self.client.log_batch(self.id, [Metric(n, v, now_ms, step) for n, v, step in points])


class Tracking:
    """The stream's MLflow experiment, which has the stream's name.

    Methods raise `RegistryError` if MLflow cannot be reached or refuses a request.
    """

    def __init__(self, home: Home, config: Config) -> None:
        self._config, self._name = config, config.stream.name
        self._uri, self._artifacts = home.mlflow_uri(config), None
        self._folder = folder = home.mlflow_folder
        if self._uri.startswith(_DATABASES):  # else MLflow would use the working directory
            self._artifacts = (folder / "artifacts").as_uri()
        if not (self._is_in_home and home.has_registry(config)):
            _ = self._client

    @property
    def _is_in_home(self) -> bool:
        return not self._config.storage.mlflow

    @cached_property
    def _client(self) -> "MlflowClient":
        from mlflow import MlflowClient

        with ExitStack() as stack:
            stack.enter_context(self._translating_errors())
            if self._is_in_home:
                self._folder.mkdir(0o700, parents=True, exist_ok=True)
                # Two processes that both find no database would both make its tables.
                stack.enter_context(FileLock(self._folder / "mlflow.db.lock"))
                migrate(self._folder / "mlflow.db")
            return MlflowClient(self._uri, self._uri)

    @contextmanager
    def run(self, name: str, parameters: Mapping[str, Any]) -> Iterator[TrackedRun]:
        """Start a run. It ends as FINISHED, or as FAILED if the block raises."""
        self._follow_home()
        with self._translating_errors():
            client = self._client
            found = client.get_experiment_by_name(self._name)
            experiment = (
                found.experiment_id
                if found
                else client.create_experiment(self._name, self._artifacts)
            )
            created = client.create_run(experiment, tags=self._parent_run_tag(), run_name=name)
            run, status = TrackedRun(client, created.info.run_id), "FAILED"
            try:
                run.log_parameters(parameters)
                yield run
                status = "FINISHED"
            finally:
                client.set_terminated(run.id, status)

    def experiment_id(self) -> str | None:
        """The id of the stream's experiment, or None until its first run."""
        with self._translating_errors():
            found = self._client.get_experiment_by_name(self._name)
        return found.experiment_id if found else None

    def store_text(self, run_id: str, path: str, text: str) -> None:
        """Add a file to a run's artifacts, even if the run has ended."""
        self._follow_home()
        with self._translating_errors():
            self._client.log_text(run_id, text, path)

    def last_text(self, run_id: str, folder: str) -> str | None:
        """The file whose name sorts last in a folder of a run's artifacts, if there is any."""
        self._follow_home()
        with self._translating_errors(), tempfile.TemporaryDirectory() as scratch:
            if not (paths := [each.path for each in self._client.list_artifacts(run_id, folder)]):
                return None
            return Path(self._client.download_artifacts(run_id, max(paths), scratch)).read_text(
                "utf-8"
            )

    def mark_killed(self, run_id: str) -> None:
        """End a run as KILLED, if the process that started it has left it running."""
        with self._translating_errors():
            if self._client.get_run(run_id).info.status == "RUNNING":
                self._client.set_terminated(run_id, "KILLED")

    def _follow_home(self) -> None:
        """Before artifacts are read or written, see that they are this home's, if it has moved."""
        if self._is_in_home:
            relocate(self._folder)

    def _parent_run_tag(self) -> dict[str, str]:
        """The tag that nests a run under the run of `mlflow run`, if both are in one store."""
        from mlflow.exceptions import MlflowException

        if parent := os.environ.get("MLFLOW_RUN_ID"):
            with suppress(MlflowException):
                return {"mlflow.parentRunId": self._client.get_run(parent).info.run_id}
        return {}

    def _download(self, uri: str, folder: str) -> Path:
        """A local folder with the artifacts at a URI: their own, or else one within `folder`."""
        if uri.startswith("file:///"):
            return Path(url2pathname(uri.removeprefix("file://")))
        from mlflow.artifacts import download_artifacts

        return Path(download_artifacts(uri, dst_path=folder, tracking_uri=self._uri))

    @contextmanager
    def _translating_errors(self) -> Iterator[None]:
        """Turn the errors of MLflow and of its database into a `RegistryError`."""
        try:
            yield
        except Exception as error:
            from mlflow.exceptions import MlflowException
            from sqlalchemy.exc import SQLAlchemyError

            if not isinstance(error, MlflowException | SQLAlchemyError | ImportError):  # a driver's
                raise
            root: BaseException = error
            while root.__cause__:
                root = root.__cause__
            cause = without_secrets(str(root))  # it may end up in a job's record
            remedy = next((v for k, v in _REMEDIES.items() if k in cause), "Check storage.mlflow.")
            raise RegistryError(f"MLflow failed ({cause}). {remedy}") from error
