"""What the benchmarks run on: simulated payments, and the default DEFT-T."""

import tempfile
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ...streams.datasets.recording import Recording
from ...streams.datasets.simulated import Simulation
from ...streams.records import columns
from ..config.config import Config
from ..config.reading import Settings, merge, to_config
from ..scoring.model import Model
from ..training.examples import prepare
from ..training.sources import RecordedTrainingSource
from ..training.train import fit_model

_NEW_ACCOUNTS_A_WINDOW = 250_000
_EDGES_PER_LABEL = 10


@dataclass(frozen=True)
class Workload:
    """The data, settings and model of a benchmark run.

    Attributes:
        scale: Multiplies every size.
        repeats: Each figure is the median of at least so many runs.
        features: The value of `history.features`.
        decides: Whether the model has an arrival model too.
    """

    scale: float = 1
    repeats: int = 3
    device: str = "auto"
    features: str = "v2"
    decides: bool = False

    def scaled(self, count: int, minimum: int = 200) -> int:
        return max(round(count * self.scale), minimum)

    @property
    def settings(self) -> Settings:
        return {
            "window": {"origin": "2024-01-01T00:00:00Z"},
            "history": {"features": self.features},
            "runtime": {"device": self.device},
        }

    @cached_property
    def config(self) -> Config:
        return to_config(self.settings, "The benchmark")

    @cached_property
    def model(self) -> Model:
        """A model trained on another seed, so that about as many edges alert as are illicit."""
        recording = Simulation(seed=1, days=16, edges_per_day=self.scaled(5_000, 1_000)).record()
        training = {"train": {"split": "10/5", "epochs": 5}, "arrival": {"enabled": self.decides}}
        model = fit(recording, to_config(merge(self.settings, training), "The benchmark"))
        return replace(model, metadata=msgspec.structs.replace(model.metadata, windows=(0, 0)))

    def stream(self, windows: int, edges: int) -> Recording:
        """Windows 0 and on, each with `edges` edges and a quarter as many accounts.

        A tenth of the edges get a label, one to three windows later.
        """
        recording = Simulation(days=windows, edges_per_day=edges).record()
        labelled = np.arange(0, len(recording.labels), _EDGES_PER_LABEL)
        return replace(recording, labels=recording.labels.take(labelled))

    def payments(self, windows: int, edges: int) -> pa.Table:
        """The edges of that `stream`."""
        return self.stream(windows, edges).edges

    def account_history(self, accounts: int) -> pa.Table:
        """Edges in windows before 0, in which `accounts` accounts each pay and are paid once."""
        spec = self.config.spec
        payer = np.arange(accounts)
        windows = -(-accounts // _NEW_ACCOUNTS_A_WINDOW)
        time = np.linspace(spec.start(-windows), spec.start(0) - 1, accounts).astype(np.int64)
        ids = named("crowd-", payer)
        src = named("acct-", payer)
        dst = named("acct-", payer + 1)
        return columns.build("edges", id=ids, src=src, dst=dst, time=time, amount=payer % 100 + 1.0)

    def spread_over(self, payments: pa.Table, accounts: int) -> pa.Table:
        """Move payments onto the accounts of `account_history`, a different set in each window.

        Each window's graph keeps its shape, but its lookups are spread over the whole history.
        """
        window = self.config.spec.index(columns.array(payments, "time"))
        shuffled = np.random.default_rng(0).permutation(accounts)
        return moved_to(payments, shuffled, window * len(payments) // (window[-1] + 1))


def moved_to(payments: pa.Table, accounts: NDArray[np.int64], shift: Any = 0) -> pa.Table:
    """Give the simulator's account `n` the number `accounts[n + shift]`."""
    for end in ("src", "dst"):
        number = pc.utf8_slice_codeunits(payments[end], len("acct-")).cast(pa.int64()).to_numpy()
        moved = named("acct-", accounts.take(number + shift, mode="wrap"))
        payments = payments.set_column(payments.column_names.index(end), end, moved)
    return payments


def fit(recording: Recording, config: Config) -> Model:
    """Fit a model on a recording, without MLflow, as version 1."""
    with tempfile.TemporaryDirectory(prefix="deftstream-") as folder:
        examples = prepare(RecordedTrainingSource(recording, config.spec), config, Path(folder))
        return replace(fit_model(examples, config), version="1")


def named(prefix: str, numbers: Any) -> pa.Array:
    return pc.utf8_replace_slice(pa.array(numbers).cast(pa.string()), 0, 0, prefix)
