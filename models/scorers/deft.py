"""The scorer `deft`: the graph network."""

from copy import deepcopy
from dataclasses import asdict, dataclass
from functools import cached_property
from json import dumps, loads
from pathlib import Path
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors.torch import load_file, save_file

from ..core.devices import choose_device
from ..core.fit import fit
from ..core.network import EncoderFactory
from ..core.scorer import FitJob
from ..core.settings import DeftSettings
from ..core.snapshot import GraphSnapshot, Rows
from ..core.state import State
from ..deft.attribution import integrated_gradients
from ..deft.classifier import Classifier, ClassifierSpec
from ..deft.encoder import DeftEncoder
from ..kernels.inference import Predictor, fastest_predictor
from ..kernels.training import kernel_scalers


@dataclass(frozen=True)
class DeftScorer:
    """A DEFT classifier as a `Scorer`. It scores through the fastest kernels that apply."""

    network: Classifier

    @classmethod
    def fit(cls, job: FitJob, encoder: EncoderFactory = DeftEncoder) -> Self:
        """Train a network. With another `encoder`, the result is a baseline and cannot be saved."""
        spec = ClassifierSpec.of(job.task, job.train[0].snapshot, job.classes)
        torch.manual_seed(job.fit.seed)
        network = deepcopy(job.start) or Classifier(spec, job.deft, encoder)
        assert isinstance(network, Classifier)
        network.to(choose_device(job.device))
        is_new = job.start is None
        with kernel_scalers(network):
            fit(network, job.train, job.validation, job.fit, job.on_epoch, fit_scalers=is_new)
        return cls(network)

    @classmethod
    def load(cls, folder: Path, device: str) -> Self:
        saved = loads((folder / "deft.json").read_text())
        settings = saved["settings"] | {"scales": tuple(saved["settings"]["scales"])}
        network = Classifier(ClassifierSpec(**saved["shape"]), DeftSettings(**settings))
        network.load_state_dict(load_file(folder / "deft.safetensors"))
        return cls(network.to(choose_device(device)).eval())

    def save(self, folder: Path) -> None:
        saved = {"shape": asdict(self.network.spec), "settings": asdict(self.network.settings)}
        (folder / "deft.json").write_text(dumps(saved, indent=2))
        save_file(self.network.state_dict(), folder / "deft.safetensors")

    def logits(self, snapshot: GraphSnapshot, state: State) -> tuple[NDArray[np.float32], State]:
        return self._predict(snapshot, state)

    def evolve(self, snapshot: GraphSnapshot, state: State) -> State:
        with torch.no_grad():
            return self.network.evolve(snapshot, state)

    def contributions(self, rows: Rows, typical: Rows, state: State, gap: int) -> Rows:
        return integrated_gradients(self.network, rows, typical, state, gap)

    @cached_property
    def _predict(self) -> Predictor:
        return fastest_predictor(self.network)
