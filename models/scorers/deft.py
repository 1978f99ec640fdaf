"""The scorer `deft`: the graph network."""

from copy import deepcopy
from dataclasses import asdict
from json import dumps, loads
from pathlib import Path
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors.torch import load_file, save_file

from ..core.devices import CPU, on_device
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


class DeftScorer:
    """A DEFT classifier as a `Scorer`. It scores through the fastest kernels that apply.

    Args:
        network: Its weights, which stay on the CPU so that they outlast a GPU's failure. So do the
            states that it returns.
        device: Where it scores, as `choose_device` takes it.
    """

    def __init__(self, network: Classifier, device: str = "cpu") -> None:
        self.network, self._device = network, device
        self._copies: dict[torch.device, tuple[Classifier, Predictor]] = {}

    @classmethod
    def fit(cls, job: FitJob, encoder: EncoderFactory = DeftEncoder) -> Self:
        """Train a network. With another `encoder`, the result is a baseline and cannot be saved."""
        spec = ClassifierSpec.of(job.task, job.train[0].snapshot, job.classes)

        def fit_on(device: torch.device) -> Classifier:
            torch.manual_seed(job.fit.seed)
            network = deepcopy(job.start) or Classifier(spec, job.deft, encoder)
            assert isinstance(network, Classifier)
            is_new = job.start is None
            with kernel_scalers(network.to(device)):
                fit(network, job.train, job.validation, job.fit, job.on_epoch, fit_scalers=is_new)
            return network.cpu()

        return cls(on_device(job.device, fit_on), job.device)

    @classmethod
    def load(cls, folder: Path, device: str) -> Self:
        saved = loads((folder / "deft.json").read_text())
        settings = saved["settings"] | {"scales": tuple(saved["settings"]["scales"])}
        network = Classifier(ClassifierSpec(**saved["shape"]), DeftSettings(**settings))
        network.load_state_dict(load_file(folder / "deft.safetensors"))
        return cls(network.eval(), device)

    def save(self, folder: Path) -> None:
        saved = {"shape": asdict(self.network.spec), "settings": asdict(self.network.settings)}
        (folder / "deft.json").write_text(dumps(saved, indent=2))
        save_file(self.network.state_dict(), folder / "deft.safetensors")

    def logits(self, snapshot: GraphSnapshot, state: State) -> tuple[NDArray[np.float32], State]:
        def predict(device: torch.device) -> tuple[NDArray[np.float32], State]:
            logits, after = self._on(device)[1](snapshot, state)
            return logits, _moved(after, CPU)

        return on_device(self._device, predict)

    def evolve(self, snapshot: GraphSnapshot, state: State) -> State:
        """It is little work, and so done on the CPU."""
        with torch.no_grad():
            return self.network.evolve(snapshot, state)

    def contributions(self, rows: Rows, typical: Rows, state: State, gap: int) -> Rows:
        def attribute(device: torch.device) -> Rows:
            network = self._on(device)[0]
            return integrated_gradients(network, rows, typical, _moved(state, device), gap)

        return on_device(self._device, attribute)

    def _on(self, device: torch.device) -> tuple[Classifier, Predictor]:
        if device not in self._copies:
            network = self.network if device == CPU else deepcopy(self.network).to(device)
            self._copies = {device: (network, fastest_predictor(network))}
        return self._copies[device]


def _moved(state: State, device: torch.device) -> State:
    return {name: each.to(device) for name, each in state.items()}
