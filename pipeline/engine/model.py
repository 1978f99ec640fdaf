"""A model as the registry holds it: a detector, and metadata that says what it was fitted on."""

import hashlib
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import msgspec
import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError

from ...models.core import GraphSnapshot, ModelError, Targets
from ...models.scorers import ARRIVAL, Detector, SecondStage
from ..config import FORMAT_VERSION, Config, Fingerprint, require_same
from ..features import FeatureSet, arrival_set_for, feature_set_for
from ..migration.records import Versioned, upgraded_model
from ..state import WindowContext
from ..suspects import Reviser, try_out
from .training_rows import TrainingRows

_TRAINING_ROWS = "training_rows.safetensors"
_ARRIVAL = "arrival."  # begins the names of the arrival model's files

Files = dict[str, bytes]  # a model's files, by name


class ModelMetadata(msgspec.Struct, frozen=True, kw_only=True):
    """What a model was fitted on and for. It is stored as `card.json`.

    Attributes:
        fingerprint: The window and state settings that give its inputs their meaning.
        windows: The first window that it was trained on, and the one after the last that it was
            validated on. Read it through `fitted`.
        features: The names of its input columns, for "nodes" and for "edges".
        lagging: For each shard that had not reached the end of `windows`, where its windows ended.
            It matters only where the model has no `training_rows`.
        feature_set: The id of its feature set.
        arrival_set: The id of the arrival model's feature set, if there is such a model.
        arrival_features: As `features`, for the arrival model.
        arrival_reads_suspicion: Whether the arrival model was trained on the suspect graph too.
        usual_fields: The optional fields that every edge had on which the arrival model was fitted.
        overrides: If `models threshold` chose the thresholds, the config's targets at that time.
            Retraining keeps the model's own targets for as long as the config's are these.
    """

    v: int = FORMAT_VERSION
    fingerprint: Fingerprint
    windows: tuple[int, int]
    features: dict[str, list[str]]
    lagging: dict[int, int] = {}
    feature_set: str
    arrival_set: str | None = None
    arrival_features: dict[str, list[str]] = {}
    arrival_reads_suspicion: bool = False
    usual_fields: list[str] = []
    overrides: Targets | None = None

    @classmethod
    def of(
        cls,
        config: Config,
        windows: range,
        lagging: dict[int, int] | None = None,
        usual_fields: Iterable[str] = (),
    ) -> Self:
        """Make the metadata of a model that has just been fitted on `windows`."""
        feature_set, arrival = feature_set_for(config), arrival_set_for(config)
        return cls(
            fingerprint=config.fingerprint,
            windows=(windows.start, windows.stop),
            features=feature_set.column_names,
            lagging=lagging or {},
            feature_set=feature_set.id,
            arrival_set=arrival.id if arrival else None,
            arrival_features=arrival.column_names if arrival else {},
            usual_fields=list(usual_fields),
        )

    @property
    def fitted(self) -> range:
        """The windows that the model was trained and validated on."""
        return range(*self.windows)

    def was_fitted_on(self, window: int, shard: int) -> bool:
        return self.fitted.start <= window < self.lagging.get(shard, self.fitted.stop)


@dataclass(frozen=True, slots=True)
class Model:
    """A fitted detector with its metadata.

    Attributes:
        version: Its version in the registry, once it has one.
        digest: The SHA-256 of the files that it was loaded from.
        training_rows: The rows that it has seen. Where it has no such record, all the rows of its
            metadata's windows count as seen.
        arrival: The detector that scores a payment as it arrives. Use it through `at_arrival`.
        second_stage: Corrects the detector's scores by the suspicion around them. The detector's
            thresholds and figures are those of the corrected scores.
        at_close: In the result of `at_arrival`, the model that it is of, if it reads the suspicion
            which that model's closes leave.
    """

    detector: Detector
    metadata: ModelMetadata
    version: str = ""
    digest: str = ""
    training_rows: TrainingRows | None = None
    arrival: Detector | None = None
    second_stage: SecondStage | None = None
    at_close: "Model | None" = None

    @property
    def is_arrival(self) -> bool:
        """Whether it is a result of `at_arrival`."""
        return self.detector.kind == ARRIVAL

    @property
    def feature_set(self) -> str:
        """The id of the feature set that it must be scored with."""
        return self.metadata.feature_set

    @property
    def label_figures(self) -> dict[str, float]:
        """What its validation made of the labels: `presumed_licit`, and their `base_rate`."""
        figures = self.detector.operating_point.validation
        return {name: figures[name] for name in ("presumed_licit", "base_rate") if name in figures}

    @property
    def reviser(self) -> Reviser | None:
        """The second stage with its thresholds, if there is one."""
        return self.second_stage and Reviser.of(self.second_stage, self.detector.operating_point)

    def at_arrival(self) -> "Model | None":
        """The arrival model as a model of its own, with the same version, if there is one."""
        if self.arrival is None:
            return None
        metadata = msgspec.structs.replace(
            self.metadata,
            feature_set=self.metadata.arrival_set,
            features=self.metadata.arrival_features,
        )
        at_close = self if metadata.arrival_reads_suspicion else None
        alone = replace(self, arrival=None, second_stage=None, at_close=at_close)
        return replace(alone, detector=self.arrival, metadata=metadata)

    def require_arrival(self) -> "Model":
        """`at_arrival`, or a `ModelError` that says how to get one."""
        if model := self.at_arrival():
            return model
        raise ModelError(
            f"Model version {self.version} has no arrival model. Train one that has: it needs the "
            'edge task, the feature set "v3" or "v2", and arrival.enabled.'
        )

    def in_sample(self, context: WindowContext, shard: int) -> NDArray[np.bool_]:
        """Which of a window's subjects the model was trained or validated on."""
        window, rows = context.window.index, self.training_rows
        if rows and rows.recorded_from <= window < self.metadata.fitted.stop:
            return rows.contains(context)
        return np.full(context.subject_count, self.metadata.was_fitted_on(window, shard))

    def files(self) -> Files:
        """What `load` takes."""
        files = _files_of(self.detector)
        if self.arrival:
            files |= {_ARRIVAL + name: data for name, data in _files_of(self.arrival).items()}
        if self.second_stage:
            files |= self.second_stage.files()
        if self.training_rows:
            files[_TRAINING_ROWS] = self.training_rows.encode()
        return files | {"card.json": msgspec.json.format(msgspec.json.encode(self.metadata))}

    @classmethod
    def load(cls, files: Files, version: str, config: Config) -> "Model":
        """Load a model and try it out.

        Raises:
            ConfigError: If it was made with other window or state settings.
            ModelError: If it is damaged, or cannot score.
        """
        digest, files = digest_of(files), upgraded_model(files)
        try:
            card = files.get("card.json", b"")
            if (v := msgspec.json.decode(card, type=Versioned).v) != FORMAT_VERSION:
                raise ModelError(f"Model version {version} is in format {v}. Upgrade deftstream.")
            metadata = msgspec.json.decode(card, type=ModelMetadata)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise ModelError(
                f"Model version {version} cannot be loaded: its card.json is missing or damaged."
            ) from error
        remedy = "train a model with the new ones"
        require_same(metadata.fingerprint, config.fingerprint, f"Model version {version}", remedy)
        try:
            of_arrival = {
                name.removeprefix(_ARRIVAL): data
                for name, data in files.items()
                if name.startswith(_ARRIVAL)
            }
            model = cls(
                detector=_detector_in(files, config),
                metadata=metadata,
                version=version,
                digest=digest,
                training_rows=_training_rows(files),
                arrival=_detector_in(of_arrival, config) if of_arrival else None,
                second_stage=SecondStage.load(files),
            )
            for each in filter(None, (model, model.at_arrival())):
                each._try_out(feature_set_for(config, each.feature_set))
        except ModelError as error:
            raise ModelError(f"Model version {version} cannot be loaded: {error}") from error
        return model

    def _try_out(self, feature_set: FeatureSet) -> None:
        """Score and explain two edges among three nodes, so that no real window is the first."""
        detector, names = self.detector, feature_set.column_names
        if self.metadata.features != names:
            raise ModelError(f"its features are not those of the feature set {feature_set.id!r}")
        snapshot = GraphSnapshot(
            x=np.ones((3, len(names["nodes"])), np.float32),
            edge_index=np.array([[0, 1], [1, 2]]),
            edge_attr=np.ones((2, len(names["edges"])), np.float32),
        )
        try:
            scores, state = detector.score(snapshot, {})
            rows = snapshot.rows(feature_set.task)
            detector.scorer.contributions(rows, detector.typical, state, 1)
            if self.second_stage:
                scores = np.append(scores, try_out(self.second_stage))
        except (RuntimeError, ValueError, TypeError) as error:
            cause = str(error).splitlines()[0]
            raise ModelError(f"it cannot score these features ({cause})") from error
        if not np.isfinite([*scores, detector.threshold]).all():
            raise ModelError("its scores are not numbers")


def _files_of(detector: Detector) -> Files:
    with tempfile.TemporaryDirectory(prefix="deftstream-") as folder:
        detector.save(Path(folder))
        return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


def _detector_in(files: Files, config: Config) -> Detector:
    with tempfile.TemporaryDirectory(prefix="deftstream-") as folder:
        for name, data in files.items():
            Path(folder, Path(name).name).write_bytes(data)
        return Detector.load(Path(folder), config.runtime.device)


def _training_rows(files: Files) -> TrainingRows | None:
    try:
        return TrainingRows.decode(files[_TRAINING_ROWS]) if _TRAINING_ROWS in files else None
    except (SafetensorError, KeyError, ValueError) as error:
        raise ModelError(f"its {_TRAINING_ROWS} is damaged") from error


def digest_of(files: Files) -> str:
    """The SHA-256 of a model's files, which tells it from any other under the same version."""
    return hashlib.sha256(b"".join(files[name] for name in sorted(files))).hexdigest()
