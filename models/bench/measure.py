"""Measures the speed of scoring one window against a plain PyG version, and of training."""

import time
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from statistics import median

import numpy as np
import torch

from ..core.fit import fit
from ..core.settings import FitSettings
from ..core.snapshot import Example, GraphSnapshot
from ..deft.classifier import Classifier
from ..kernels.inference import fastest_predictor
from .plain_pyg import PlainPygPredictor
from .roofline import Roofline
from .timing import median_seconds


@dataclass(frozen=True, slots=True)
class Speedup:
    """One implementation's time for a window, beside the plain PyG version's."""

    ms: float
    ratio: float  # the plain version's time over this one's
    largest_difference: float  # of any logit from the plain version's


@dataclass(frozen=True, slots=True)
class Comparison:
    """The times for one window: from arrays in the host's memory to logits there.

    Building the graph is included.
    """

    device: str
    threads: int
    edges: int
    nodes: int
    plain_ms: float
    ours: Speedup
    floor: Roofline


def compare(network: Classifier, snapshot: GraphSnapshot, repeats: int) -> Comparison:
    """Time each implementation on the window, and check its logits against the plain one's."""
    device, predictors = (
        network.device,
        {"plain": PlainPygPredictor(network), "ours": fastest_predictor(network)},
    )
    _, state = predictors["plain"](snapshot, {})
    runs = {name: partial(predictor, snapshot, state) for name, predictor in predictors.items()}
    seconds, logits = median_seconds(runs, repeats), {name: run()[0] for name, run in runs.items()}
    difference = float(np.abs(logits["ours"] - logits["plain"]).max())
    return Comparison(
        device=torch.cuda.get_device_name(device) if device.type == "cuda" else "cpu",
        threads=torch.get_num_threads(),
        edges=len(snapshot.edge_attr),
        nodes=len(snapshot.x),
        plain_ms=1_000 * seconds["plain"],
        ours=Speedup(1_000 * seconds["ours"], seconds["plain"] / seconds["ours"], difference),
        floor=Roofline.of(network, snapshot),
    )


def training_edges_per_s(network: Classifier, snapshot: GraphSnapshot, epochs: int) -> float:
    """The speed of training, in epochs of four copies of the window with random labels.

    Each epoch's time includes validating on a fifth copy, whose edges are not counted.
    """
    edges, ends = len(snapshot.edge_attr), []
    example = Example(snapshot, (np.random.default_rng(0).random(edges) < 0.04).astype(np.int8))
    settings = FitSettings(epochs=1 + epochs, patience=1 + epochs)
    fit(
        deepcopy(network),
        [example] * 4,
        [example],
        settings,
        lambda _: ends.append(time.perf_counter()),
        fit_scalers=False,
    )
    return 4 * edges / median(np.diff(ends).tolist())
