"""A model as the registry holds it: a detector, and a card that says what it was fitted for."""

import hashlib
import tempfile
from dataclasses import dataclass
from pathlib import Path

import msgspec
import numpy as np

from ...models.core.errors import ModelError
from ...models.core.snapshot import GraphSnapshot
from ...models.scorers.detector import Detector
from ..config.config import Config
from ..config.fingerprint import Fingerprint, require_same

Files = dict[str, bytes]


class ModelMetadata(msgspec.Struct, frozen=True):
    """`windows` are the first that was trained on, and the one after the last validated on.

    They end sooner for the shards that were `lagging` then, whose later windows must still alert.
    """

    fingerprint: Fingerprint
    windows: tuple[int, int]
    features: dict[str, list[str]]
    lagging: dict[int, int] = {}

    def end_for(self, shard: int) -> int:
        return self.lagging.get(shard, self.windows[1])

    def was_fitted_on(self, window: int, shard: int) -> bool:
        return self.windows[0] <= window < self.end_for(shard)


@dataclass(frozen=True, slots=True)
class Model:
    detector: Detector
    metadata: ModelMetadata
    version: str = ""  # given by the registry
    digest: str = ""  # of the files that it was loaded from

    def files(self) -> Files:
        with tempfile.TemporaryDirectory(prefix="deftstream-") as folder:
            self.detector.save(Path(folder))
            files = {path.name: path.read_bytes() for path in Path(folder).iterdir()}
        return files | {"card.json": msgspec.json.format(msgspec.json.encode(self.metadata))}

    @classmethod
    def load(cls, files: Files, version: str, config: Config) -> "Model":
        """Refuse a model that is damaged, is for other settings, or cannot score."""
        try:
            card = msgspec.json.decode(files.get("card.json", b""), type=ModelMetadata)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise ModelError(
                f"Model version {version} cannot be loaded: its card.json is missing or damaged."
            ) from error
        remedy = "train a model with the new ones"
        require_same(card.fingerprint, config.fingerprint, f"Model version {version}", remedy)
        try:
            with tempfile.TemporaryDirectory(prefix="deftstream-") as folder:
                for name, data in files.items():
                    Path(folder, Path(name).name).write_bytes(data)
                detector = Detector.load(Path(folder), config.runtime.device)
            _rehearse(detector, config)
        except ModelError as error:
            raise ModelError(f"Model version {version} cannot be loaded: {error}") from error
        return cls(detector, card, version, digest_of(files))


def digest_of(files: Files) -> str:
    return hashlib.sha256(b"".join(files[name] for name in sorted(files))).hexdigest()


def _rehearse(detector: Detector, config: Config) -> None:
    """Score and explain two edges among three nodes, so that no real window is the first."""
    names = config.featuriser.names()
    x, edges = (np.ones((n, len(names[k])), np.float32) for n, k in ((3, "nodes"), (2, "edges")))
    snapshot = GraphSnapshot(x, np.array([[0, 1], [1, 2]]), edges)
    try:
        scores, state = detector.score(snapshot, {})
        detector.scorer.contributions(snapshot.rows(config.task), detector.typical, state, 1)
    except (RuntimeError, ValueError, TypeError) as error:
        raise ModelError(
            f"it cannot score these features ({str(error).splitlines()[0]})"
        ) from error
    if not np.isfinite([*scores, detector.threshold]).all():
        raise ModelError("its scores are not numbers")
