"""The scorer `deft`, and the encoders that take its place in `evaluate`, to show what it adds.

Those baselines cannot be stored. One is EvolveGCN (Pareja et al., 2020), which DEFT builds on.
"""

from copy import deepcopy
from dataclasses import asdict, replace
from json import dumps, loads
from pathlib import Path
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch.nn.functional import leaky_relu

from ..core import (
    CPU,
    DeftSettings,
    EncoderFactory,
    FitJob,
    GraphEncoder,
    GraphSnapshot,
    Rows,
    State,
    fit,
    on_device,
)
from ..deft import Classifier, ClassifierSpec, DeftEncoder, Graph, integrated_gradients
from ..kernels import Predictor, fastest_predictor, kernel_scalers


class EvolveGcn(GraphEncoder):
    """EvolveGCN-O: two graph convolutions whose weights evolve without reading the input.

        W_t = GRU(W_{t−1}, W_{t−1})
        H'  = σ(Â H W_t)

    A convolution blurs a node's own features, which matter most here. So the output also gets them
    through a skip connection, as its authors' code allows.
    """

    def __init__(self, features: int, settings: DeftSettings) -> None:
        super().__init__()
        self.layers = nn.ModuleList(
            _MatrixGru(rows, settings.hidden) for rows in (features, settings.hidden)
        )
        self.skip = nn.Linear(features, settings.hidden)

    @property
    def input_layer(self) -> nn.Linear:
        return self.skip

    def forward(
        self, x: Tensor, edge_index: Tensor, state: State, gap: int
    ) -> tuple[Tensor, State]:
        h, graph, state = x, Graph(edge_index, len(x)), self.evolve(x, edge_index, state, gap)
        for n in range(len(self.layers)):
            h = leaky_relu(graph.propagate(h @ state[str(n)]))
        return h + self.skip(x), state

    def evolve(self, x: Tensor, edge_index: Tensor, state: State, gap: int) -> State:
        return {str(n): gru(state.get(str(n))) for n, gru in enumerate(self.layers)}


class _MatrixGru(nn.Module):
    """A GRU over the columns of `W` [rows, columns]. Each entry has biases of its own."""

    def __init__(self, rows: int, columns: int) -> None:
        super().__init__()
        bound = rows**-0.5
        self.initial = nn.Parameter(torch.empty(rows, columns).uniform_(-bound, bound))
        self.mix = nn.Parameter(torch.empty(4, rows, rows).uniform_(-bound, bound))
        self.bias = nn.Parameter(torch.empty(3, rows, columns).uniform_(-bound, bound))

    def forward(self, weight: Tensor | None) -> Tensor:
        weight = self.initial if weight is None else weight
        update, reset = (self.mix[:2] @ weight + self.bias[:2]).sigmoid()
        candidate = (self.mix[2] @ weight + self.mix[3] @ (reset * weight) + self.bias[2]).tanh()
        return weight.lerp(candidate, update)


class NoGraphEncoder(DeftEncoder):
    """DEFT on the same features, with no edges to pass messages along."""

    reads_memory = False

    def forward(
        self, x: Tensor, edge_index: Tensor, state: State, gap: int
    ) -> tuple[Tensor, State]:
        return super().forward(x, edge_index[:, :0], state, gap)

    def evolve(self, x: Tensor, edge_index: Tensor, state: State, gap: int) -> State:
        return super().evolve(x, edge_index[:, :0], state, gap)


BASELINE_ENCODERS: dict[str, EncoderFactory] = {"no-graph": NoGraphEncoder, "evolvegcn": EvolveGcn}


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

    def refit(self, job: FitJob) -> Self:
        """Go on from these weights for a tenth of the most epochs. Starting anew gains little.

        Training can turn unstable after its best epoch, and here nothing would stop it. So these
        weights stay if the new ones do worse on the very rows that they have just learnt.
        """
        settings = replace(job.fit, epochs=-(-job.fit.epochs // 10))
        every = replace(job, train=job.every_example, validation=(), start=self.network)
        refitted = self.fit(replace(every, fit=settings))
        return max(refitted, self, key=lambda each: each._validation_score(job))

    @torch.no_grad()
    def _validation_score(self, job: FitJob) -> float:
        return self.network.validation_score(job.validation, self.network.final_states(job.train))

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
        """The next state alone. That is little work, so it is done on the CPU."""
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
