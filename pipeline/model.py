"""A model as the registry holds it: a detector, and a card that says what it was fitted for."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

import msgspec

from ..models.detector import Detector
from ..models.errors import ModelError
from .fingerprint import Fingerprint


class Card(msgspec.Struct, frozen=True):
    """`windows` are the first that was trained on, and the one after the last validated on."""

    fingerprint: Fingerprint
    windows: tuple[int, int]
    features: dict[str, list[str]]

    def was_fitted_on(self, window: int) -> bool:
        return self.windows[0] <= window < self.windows[1]


@dataclass(frozen=True, slots=True)
class Model:
    detector: Detector
    card: Card
    version: str = ""  # given by the registry
    digest: str = ""  # of the files that it was loaded from

    def save(self, folder: Path) -> None:
        self.detector.save(folder)
        (folder / "card.json").write_bytes(msgspec.json.format(msgspec.json.encode(self.card)))

    @classmethod
    def load(cls, folder: Path, version: str, device: str) -> "Model":
        try:
            detector = Detector.load(folder, device)
            card = msgspec.json.decode((folder / "card.json").read_bytes(), type=Card)
        except (ModelError, OSError, msgspec.DecodeError) as error:
            raise ModelError(f"Model version {version} cannot be loaded: {error}") from error
        digest = hashlib.sha256()
        for file in sorted(filter(Path.is_file, folder.iterdir())):
            digest.update(file.read_bytes())
        return cls(detector, card, version, digest.hexdigest())
