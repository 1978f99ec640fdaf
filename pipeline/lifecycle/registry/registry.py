"""The stream's model versions in MLflow's registry, and the aliases that say which are served."""

import logging
import sqlite3
import tempfile
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ....models.core import ModelError
from ....streams.errors import ConfigError, ModelUnavailableError, without_secrets
from .flavour import VERSION_FILE, own_files, write_flavour
from .home_store import HomeRegistry
from .tracking import TrackedRun, Tracking

if TYPE_CHECKING:
    from ...engine import Files, Model

log = logging.getLogger(__name__)

CHAMPION, CHALLENGER = "champion", "challenger"
REFUSED = "refused"  # a version's tag: why a worker could not load it, or has dropped it
ASKED_BY = "promotion.asked_by"  # a version's tag, while its promotion waits for a second person

_DIGEST_TAG = "sha256"  # on a version: the hash of its files as they were registered
_LINEAGE_TAG = "champions"  # on the registered model: the champions so far, oldest first
_MAX_LINEAGE = 100


@dataclass(frozen=True, slots=True)
class Version:
    """A registered model version. `champion` and `challenger` say whether it has that alias."""

    version: str
    champion: bool
    challenger: bool
    created: datetime
    tags: dict[str, str]
    run_id: str | None


class Registry(Tracking):
    """The MLflow registered model that has the stream's name.

    Methods import `Model` late, because it imports torch, which listing versions does not need.
    """

    def register(self, run: TrackedRun, model: "Model", tags: Mapping[str, str]) -> str:
        """Store a model with its run, and return its new version."""
        from ...engine import digest_of

        with self._translating_errors(), tempfile.TemporaryDirectory() as scratch:
            write_flavour(folder := Path(scratch, "model"), self._config)
            for name, data in (files := model.files()).items():
                (folder / name).write_bytes(data)
            run.log_folder(folder, "model")
            if self._ask_for_model() is None:
                self._client.create_registered_model(self._name)
            source, tags = run.artifact_uri("model"), {**tags, _DIGEST_TAG: digest_of(files)}
            version = str(
                self._client.create_model_version(self._name, source, run.id, tags).version
            )
            self._client.log_text(run.id, version, f"model/data/{VERSION_FILE}")
            return version

    def has_flavour(self, run_id: str) -> bool:
        """Whether a run's model has the files that make it an MLflow model."""
        with self._translating_errors():
            stored = self._client.list_artifacts(run_id, "model")
        return any(file.path == "model/MLmodel" for file in stored)

    def store_flavour(self, run_id: str, version: str) -> None:
        """Store those files beside the weights of a version."""
        with self._translating_errors(), tempfile.TemporaryDirectory() as scratch:
            write_flavour(folder := Path(scratch, "model"), self._config)
            (folder / "data" / VERSION_FILE).write_text(version)
            self._client.log_artifacts(run_id, str(folder), "model")

    def versions(self) -> list[Version]:
        """Every version, oldest first."""
        found = self._in_home(HomeRegistry.versions)
        if found is None:
            with self._translating_errors():
                found = self._client.search_model_versions(f"name = '{self._name}'")
        aliases = self.aliases()
        return [
            Version(
                version=str(each.version),
                champion=str(each.version) == aliases.get(CHAMPION),
                challenger=str(each.version) == aliases.get(CHALLENGER),
                created=datetime.fromtimestamp(each.creation_timestamp // 1_000, UTC),
                tags=dict(each.tags),
                run_id=each.run_id,
            )
            for each in sorted(found, key=lambda each: int(each.version))
        ]

    def version(self, version: str) -> Version:
        """One version, or a `ConfigError` that lists the others."""
        if version not in (known := {each.version: each for each in self.versions()}):
            raise ConfigError(
                f"{self._name} has no model version {version[:100]}. "
                f"It has: {', '.join(known) or 'none'}."
            )
        return known[version]

    def aliases(self) -> dict[str, str]:
        """The version that each alias points to."""
        registered = self._registered_model()
        return {k: str(v) for k, v in registered.aliases.items()} if registered else {}

    def tag(self, version: str, tags: Mapping[str, Any]) -> None:
        with self._translating_errors():
            for key, value in tags.items():
                self._client.set_model_version_tag(self._name, version, key, str(value)[:4_000])

    def untag(self, version: str, key: str) -> None:
        with self._translating_errors():
            self._client.delete_model_version_tag(self._name, version, key)

    def fetch(self, version: str) -> "Files":
        """Download a version's files, and check them against the hash that was registered.

        Raises:
            ConfigError: If there is no such version.
            ModelError: If the stored files are damaged.
            ModelUnavailableError: If the download fails.
        """
        from ...engine import digest_of

        tags = self.version(version).tags
        # A transfer can go wrong too, so only the same wrong bytes twice count as damage.
        wrong_digests = set()
        for _ in range(2):
            digest = digest_of(files := self._download_files(version))
            if digest == tags.get(_DIGEST_TAG, digest):
                return files
            wrong_digests.add(digest)
        if len(wrong_digests) > 1:
            raise _unavailable(version, "two downloads gave different files")
        raise ModelError(
            f"Model version {version} cannot be loaded: its files are damaged (they are not "
            "those that were registered)."
        )

    def load(self, version: str) -> "Model":
        """Fetch a version and try it out.

        Raises:
            ConfigError: If there is no such version, or it was made with other settings.
            ModelError: If it is damaged, or cannot score.
            ModelUnavailableError: If the download fails, or this machine lacks memory or disk.
        """
        from ...engine import Model

        try:
            return Model.load(self.fetch(version), version, self._config)
        except (ModelError, OSError) as error:
            if cause := _machine_fault(error):
                raise _unavailable(version, cause) from error
            raise

    def champion(self) -> "Model":
        """Load the version that has the alias `champion`."""
        if (version := self.aliases().get(CHAMPION)) is None:
            raise ConfigError(
                f"The stream {self._name} has no champion model. Train one with `deftstream train "
                "SOURCE --promote`, or choose one with `deftstream models promote VERSION`."
            )
        return self.load(version)

    def serving(self) -> "Model | None":
        """Load the model that workers serve: the latest champion that is not unusable for good.

        Returns:
            None if there has been no champion, or if all are damaged or incompatible.

        Raises:
            ModelUnavailableError: Rather than pass over a champion that may be sound.
        """
        for version in dict.fromkeys(reversed(self.lineage())):
            try:
                return self.load(version)
            except (ConfigError, ModelError) as error:
                log.warning("Passing over a champion that no worker can load. %s", error)
        return None

    def promote(self, version: str, *, signed_off: str = "") -> None:
        """Make a version the champion, provided that it loads and fits this stream.

        Args:
            signed_off: Who asked and who approved, which `gate.second_person` requires.
        """
        self.load(version)
        if signed_off:
            self.tag(version, {"signed_off": signed_off})
        elif self._config.gate.second_person:
            raise ConfigError(
                f"Version {version} is registered, but not promoted. With gate.second_person, one "
                "administrator asks for that in the console, and another approves."
            )
        self._set_champion([*self.lineage(), version])
        if self.aliases().get(CHALLENGER) == version:
            self.challenge(None)

    def roll_back(self, to: str | None = None) -> tuple[str, str]:
        """Go back to the last champion before this one that is neither damaged nor incompatible.

        With `to`, no other version will do.

        Returns:
            The version that was replaced, and the version that replaced it.
        """
        *earlier, current = self.lineage() or [""]
        refusals = []
        for n in reversed(range(len(earlier))):
            try:
                if earlier[n] != current and to in (None, earlier[n]) and self.load(earlier[n]):
                    self._set_champion(earlier[: n + 1])
                    return current, earlier[n]
            except (ConfigError, ModelError) as error:
                refusals.append(f" {error}")
        raise ConfigError(f"There is no earlier champion to go back to.{''.join(refusals[:1])}")

    def challenge(self, version: str | None) -> None:
        """Make a version the challenger, which scores in shadow. None removes the challenger."""
        if version is not None:
            self.load(version)
            if version == self.aliases().get(CHAMPION):
                raise ConfigError(
                    f"Version {version} is the champion, and cannot challenge itself."
                )
        with self._translating_errors():
            if version is not None:
                self._client.set_registered_model_alias(self._name, CHALLENGER, version)
            elif CHALLENGER in self.aliases():
                self._client.delete_registered_model_alias(self._name, CHALLENGER)

    def lineage(self) -> list[str]:
        """The champions so far, ending with the present one, however its alias was moved."""
        if (registered := self._registered_model()) is None:
            return []
        lineage = registered.tags.get(_LINEAGE_TAG, "").split()
        current = registered.aliases.get(CHAMPION)
        if current is not None and lineage[-1:] != [str(current)]:
            lineage.append(str(current))
        return lineage

    def note_champion(self) -> None:
        """Add to the lineage a champion whose alias was set in MLflow's own UI or API."""
        registered = self._registered_model()
        if registered and registered.tags.get(_LINEAGE_TAG, "").split() != (
            lineage := self.lineage()
        ):
            self._write_lineage(lineage)

    def _download_files(self, version: str) -> "Files":
        self._follow_home()
        sources = {str(v.version): v.source for v in self._in_home(HomeRegistry.versions) or ()}
        if not (uri := sources.get(version)):
            with self._translating_errors():
                uri = self._client.get_model_version_download_uri(self._name, version)
        try:
            with tempfile.TemporaryDirectory() as scratch:
                files = own_files(self._download(uri, scratch))
        except Exception as error:  # the client of each kind of artifact store has its own errors
            self.aliases()  # raises if it is MLflow itself that cannot be reached
            raise _unavailable(version, error) from error
        if not files:  # a volume that is not mounted looks like this
            raise _unavailable(version, "its folder is empty")
        return files

    def _set_champion(self, lineage: list[str]) -> None:
        with self._translating_errors():
            self._client.set_registered_model_alias(self._name, CHAMPION, lineage[-1])
        self._write_lineage(lineage)
        for each in self.versions() if self._config.gate.second_person else ():
            if ASKED_BY in each.tags:  # it was asked for in place of the last champion
                self.untag(each.version, ASKED_BY)

    def _write_lineage(self, lineage: list[str]) -> None:
        with self._translating_errors():
            text = " ".join(lineage[-_MAX_LINEAGE:])
            self._client.set_registered_model_tag(self._name, _LINEAGE_TAG, text)

    def _registered_model(self) -> Any:
        """The `RegisteredModel`. Until a version has been registered, it is empty or None."""
        return self._in_home(HomeRegistry.model) or self._ask_for_model()

    def _in_home(self, read: Callable[[HomeRegistry], Any]) -> Any:
        """Read the home's own store. None means that MLflow must be asked, or say what is wrong."""
        if self._is_in_home:
            with suppress(sqlite3.Error):
                return read(HomeRegistry(self._folder / "mlflow.db", self._name))
        return None

    def _ask_for_model(self) -> Any:
        from mlflow.exceptions import MlflowException

        with self._translating_errors():
            try:
                return self._client.get_registered_model(self._name)
            except MlflowException as error:
                if error.error_code != "RESOURCE_DOES_NOT_EXIST":
                    raise
                return None


def _unavailable(version: str, cause: BaseException | str) -> ModelUnavailableError:
    cause = " ".join(without_secrets(str(cause)).split())
    return ModelUnavailableError(
        f"Model version {version} cannot be fetched just now ({cause}). Check MLflow's artifact "
        "store. If the files are lost for good, choose another champion with `deftstream models "
        "rollback`, `models promote VERSION` or `train --promote`."
    )


def _machine_fault(error: BaseException | None) -> BaseException | None:
    """The cause of `error` that lies with this machine and not with a model's files, if any."""
    while error:
        if isinstance(error, OSError) and not isinstance(error, FileNotFoundError):
            return error
        error = error.__cause__
    return None
