"""One window through the model, tuned and plain; and the speed of training."""

import time
import warnings
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from statistics import median

import numpy as np
import torch

from ..core.fit import fit
from ..core.settings import FitSettings
from ..core.snapshot import Example, GraphSnapshot
from ..deft.classifier import Classifier
from ..kernels.inference import fastest_predictor, triton_predictor
from .floor import Floor
from .plain import Plain
from .timing import median_s


@dataclass(frozen=True, slots=True)
class Baseline:
    ms: float
    ratio: float  # the plain version's time over this one's
    largest_difference: float  # of any logit from the plain version's


@dataclass(frozen=True, slots=True)
class Comparison:
    """From arrays in the host's memory to logits there, the building of the graph included."""

    device: str
    threads: int
    edges: int
    nodes: int
    plain_ms: float
    ours: Baseline
    triton: Baseline | None
    floor: Floor


def compare(network: Classifier, snapshot: GraphSnapshot, repeats: int) -> Comparison:
    device, ways = network.device, {"plain": Plain(network), "ours": fastest_predictor(network)}
    _, state = ways["plain"](snapshot, {})
    if device.type == "cuda" and find_spec("triton"):
        try:
            (triton := triton_predictor(network))(snapshot, state)
            ways["triton"] = triton
        except Exception as error:  # they have never met a GPU, and the other figures still count
            warnings.warn(f"The Triton kernels failed: {error!r}", stacklevel=2)
    runs = {name: partial(way, snapshot, state) for name, way in ways.items()}
    seconds, logits = median_s(runs, repeats), {name: run()[0] for name, run in runs.items()}

    def rival(name: str) -> Baseline:
        apart = float(np.abs(logits[name] - logits["plain"]).max())
        return Baseline(1_000 * seconds[name], seconds["plain"] / seconds[name], apart)

    return Comparison(
        torch.cuda.get_device_name(device) if device.type == "cuda" else "cpu",
        torch.get_num_threads(),
        len(snapshot.edge_attr),
        len(snapshot.x),
        1_000 * seconds["plain"],
        rival("ours"),
        rival("triton") if "triton" in ways else None,
        Floor.of(network, snapshot),
    )


def training_edges_per_s(network: Classifier, snapshot: GraphSnapshot, epochs: int) -> float:
    """In epochs of four such windows. Each ends by validating on a fifth, which is not counted
    among the edges. The labels are random, which costs the same."""
    edges, ends = len(snapshot.edge_attr), []
    example = Example(snapshot, (np.random.default_rng(0).random(edges) < 0.04).astype(np.int8))
    settings = FitSettings(epochs=1 + epochs, patience=1 + epochs)
    fit(
        deepcopy(network),
        [example] * 4,
        [example],
        settings,
        lambda _: ends.append(time.perf_counter()),
        fresh=False,
    )
    return 4 * edges / median(np.diff(ends).tolist())
