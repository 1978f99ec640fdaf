"""The roofline bound: the least time that a device's arithmetic or memory allows a window."""

from dataclasses import dataclass

import torch

from ..core.snapshot import GraphSnapshot
from ..deft.classifier import Classifier
from ..deft.context import MESSAGE_CHANNELS
from ..kernels.cpu.adjacency import Adjacency
from .timing import median_seconds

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
