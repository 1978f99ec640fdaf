"""Measures the speed of training, and of scoring one window.

Scoring is set against DEFT-T as one would first write it in PyG, and against the roofline bound:
the least time that the device's arithmetic or memory allows.
"""

import time
from collections.abc import Callable, Mapping
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from statistics import median
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import layer_norm, leaky_relu, linear

from ..core import (
    Example,
    FitSettings,
    GraphSnapshot,
    MessagePassing,
    State,
    TransformerConv,
    add_self_loops,
    bound,
    fit,
    gcn_norm,
    remove_self_loops,
    signed_log1p,
    to_undirected,
)
from ..deft import KNOTS, MESSAGE_CHANNELS, Classifier, encode_gap
from ..kernels import Adjacency, fastest_predictor


def median_seconds(functions: Mapping[str, Callable[[], object]], repeats: int) -> dict[str, float]:
    """Each function's median time in seconds. A function must wait for its device to finish.

    The functions take turns, so a busy moment slows all alike. A first round, in which kernels
    compile, is not counted.
    """
    seconds: dict[str, list[float]] = {name: [] for name in functions}
    for _ in range(1 + repeats):
        for name, run in functions.items():
            start = time.perf_counter()
            run()
            seconds[name].append(time.perf_counter() - start)
    return {name: median(each[1:]) for name, each in seconds.items()}


# `PlainPygPredictor` is DEFT-T as one would first write it in PyG: the baseline for the tuned
# paths. It reads a trained network's weights, and follows the equations with no regard for memory.
# Every product with the graph is a round of message passing, and one recurrence serves all scales.


class _WeightedSum(MessagePassing):
    """The weighted sum of neighbours, `Σ_j w_ij x_j`, by PyG's message passing."""

    def forward(self, x: Tensor, edge_index: Tensor, weight: Any) -> Tensor:
        return self.propagate(edge_index, x=x, weight=weight)

    def message(self, x_j: Tensor, weight: Tensor) -> Tensor:  # pyright: ignore
        return weight[:, None] * x_j


class PlainPygPredictor:
    """A plain PyG `Predictor` for a trained edge classifier of one layer."""

    def __init__(self, network: Any) -> None:
        self._network, self._sum = network, _WeightedSum()
        [layer], heads = network.encoder.layers, network.settings.attention_heads
        channels = network.settings.hidden
        self._attention = TransformerConv(channels, channels // heads, heads, root_weight=False)
        for name, linear_layer in layer.aggregation.attention.named_children():
            self._attention.register_module(name, linear_layer)

    @torch.no_grad()
    def __call__(self, snapshot: GraphSnapshot, state: State) -> tuple[NDArray[np.float32], State]:
        network, head = self._network, self._network.head
        arrays = snapshot.x, snapshot.edge_index, snapshot.edge_attr
        x, edge_index, edge_attr = (torch.from_numpy(each).to(network.device) for each in arrays)
        h, state = self._layer(network.node_scaler(x), edge_index, state, snapshot.gap)
        if network.context is not None:
            slot, attr = map(network.tensor, (snapshot.context_slot, snapshot.context_attr))
            h = h + network.context(len(h), slot, attr)

        h, e = layer_norm(h, h.shape[1:]), network.edge_scaler(edge_attr)
        if network.wavelet_count:
            e = torch.cat([e, bound(signed_log1p(network.wavelets(snapshot, state)))], dim=1)
        joined = [h[edge_index[0]], h[edge_index[1]], e, *((e - knot).relu() for knot in KNOTS)]
        first = torch.cat([head.src.weight, head.dst.weight, head.edge.weight], dim=1)
        logits = head.output_layers(linear(torch.cat(joined, dim=1), first, head.src.bias))
        return logits.squeeze(1).cpu().numpy(), state

    def _layer(self, x: Tensor, edges: Tensor, state: State, gap: int) -> tuple[Tensor, State]:
        [layer], nodes = self._network.encoder.layers, len(x)
        simple = to_undirected(remove_self_loops(edges)[0], num_nodes=nodes)
        looped, _ = add_self_loops(simple, num_nodes=nodes)
        adjacency = gcn_norm(simple, num_nodes=nodes, add_self_loops=False)
        gcn_adjacency = gcn_norm(looped, num_nodes=nodes, add_self_loops=False)
        h, evolved = layer.embed(x), {}

        def convolve(name: str, gnn: Any) -> Tensor:
            weight = evolved[name] = gnn.evolution(h, state.get(name))
            return leaky_relu(self._sum(linear(h, gnn.gain * weight), *gcn_adjacency))

        filters = layer.spectral.generate_filters(
            convolve("0.spectral", layer.spectral.gnn).mean(0)
        )
        coefficients, terms = layer.spectral.channel_coefficients(filters), [h]
        for k in range(1, len(coefficients)):
            shifted = -self._sum(terms[-1], *adjacency)
            terms.append(shifted if k == 1 else 2 * shifted - terms[-2])
        filtered: Any = sum(c * term for c, term in zip(coefficients, terms, strict=True))

        local, time = convolve("0.spatial", layer.spatial), h.new_full((nodes, 1), encode_gap(gap))
        h, block = h + layer.hrm(torch.cat([filtered, local, time], dim=1)), layer.aggregation
        h = h + self._attention(block.norm(h), looped)
        return h + block.mlp(block.norm(h)), evolved | {"0.filters": filters}


# A layer's products over all nodes, in units of C²: two convolutions, the HRM, attention, the MLP.
_SQUARES_IN_A_LAYER = 2 + 6 + 3 + 2


@dataclass(frozen=True, slots=True)
class Roofline:
    """A window's work, a device's peak rates, and the bound that follows.

    Attributes:
        gflop: The arithmetic that the window needs.
        gigabytes: The least memory traffic that it needs.
        peak_gflops: Measured by one large matrix product, on the same threads.
        peak_gigabytes_per_s: Measured by one large copy.
        ms: The greater of the times for the arithmetic and for the traffic.
    """

    gflop: float
    gigabytes: float
    peak_gflops: float
    peak_gigabytes_per_s: float
    ms: float

    @classmethod
    def of(cls, network: Classifier, snapshot: GraphSnapshot) -> "Roofline":
        """Measure for an edge classifier of one layer. Sines, logarithms and norms are free."""
        (nodes, inputs), (edges, features) = snapshot.x.shape, snapshot.edge_attr.shape
        width, order = network.settings.hidden, network.settings.order
        entries = int(Adjacency.of(snapshot.edge_index, nodes).starts[-1]) + nodes
        products = width * (
            nodes * (inputs + (_SQUARES_IN_A_LAYER + 2) * width)
            + entries * (order + 2)  # the recurrence, one smoothing, the keys and the values
            + edges * (features + network.wavelet_count + width + 1)
        )
        if network.context is not None:
            products += MESSAGE_CHANNELS * (snapshot.context_attr.size + 2 * nodes * width)
        # Each input is read once. Each array that neighbours need is written once, and read once.
        shared = 1 + (order - 1) + 2 + 2
        arrays = snapshot.x, snapshot.edge_index, snapshot.edge_attr
        arrays += snapshot.context_slot, snapshot.context_attr, snapshot.walks
        traffic = sum(each.nbytes for each in arrays) + 4 * (edges + 2 * shared * nodes * width)

        side = 8_192 if network.device.type == "cuda" else 1_536
        square, long = (torch.ones(size, device=network.device) for size in ((side, side), 1 << 26))
        product, copy = torch.empty_like(square), torch.empty_like(long)
        seconds = median_seconds(
            {
                "product": lambda: torch.mm(square, square, out=product)[0, 0].item(),
                "copy": lambda: copy.copy_(long)[0].item(),
            },
            5,
        )
        gflop, gigabytes = 2 * products / 1e9, traffic / 1e9
        peak_gflops = 2 * side**3 / seconds["product"] / 1e9
        peak_gigabytes_per_s = 2 * long.nbytes / seconds["copy"] / 1e9
        ms = 1_000 * max(gflop / peak_gflops, gigabytes / peak_gigabytes_per_s)
        return cls(gflop, gigabytes, peak_gflops, peak_gigabytes_per_s, ms)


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
    device = network.device
    predictors = {"plain": PlainPygPredictor(network), "ours": fastest_predictor(network)}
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


def random_example(snapshot: GraphSnapshot) -> Example:
    is_illicit = np.random.default_rng(0).random(len(snapshot.edge_attr)) < 0.04
    return Example(snapshot, is_illicit.astype(np.int8))


def training_edges_per_s(network: Classifier, snapshot: GraphSnapshot, epochs: int) -> float:
    """The speed of training, in epochs of four copies of the window with random labels.

    Each epoch's time includes validating on a fifth copy, whose edges are not counted.
    """
    edges, ends, example = len(snapshot.edge_attr), [], random_example(snapshot)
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
