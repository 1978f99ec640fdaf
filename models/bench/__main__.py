"""Checks a device and times the model on it, with a synthetic window, and prints JSON."""

import argparse
import json
import sys
from copy import deepcopy
from dataclasses import asdict

import numpy as np
import torch

from ..core import DeftSettings, Example, GraphSnapshot, choose_device
from ..deft import Classifier, ClassifierSpec
from .checks import run_checks
from .measure import compare, random_example, training_edges_per_s

# The sizes of the default feature set.
_SPEC = ClassifierSpec("edge", 121, edge_features=92, context_features=15, walk_signals=3)
_REMEMBERED_EDGES_PER_NODE = 12
_EDGES_ON_A_CPU, _EDGES_ON_A_GPU, _EDGES_TO_CHECK = 100_000, 1_000_000, 20_000


def window(edges: int) -> GraphSnapshot:
    """A synthetic window with four edges to a node. Two in five go to hubs, by Zipf's law."""
    rng, nodes = np.random.default_rng(0), max(edges // 4, 1)
    popularity = 1 / np.arange(1, nodes // 50 + 2)
    hub = rng.choice(len(popularity), edges, p=popularity / popularity.sum())
    src, anyone = rng.integers(nodes, size=(2, edges))
    ends = rng.permutation(nodes)[np.stack([src, np.where(rng.random(edges) < 0.4, hub, anyone)])]
    slot = np.sort(rng.integers(2 * nodes, size=_REMEMBERED_EDGES_PER_NODE * nodes))

    def features(*shape: int) -> np.ndarray:
        return rng.lognormal(size=shape).astype(np.float32)

    return GraphSnapshot(
        features(nodes, _SPEC.node_features),
        ends,
        features(edges, _SPEC.edge_features),
        context_slot=slot,
        context_attr=features(len(slot), _SPEC.context_features),
        walks=np.float32(0.01) * features(edges, _SPEC.walk_signals, 4),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--edges", type=int, help="100,000 on a CPU, and 1,000,000 on a GPU")
    parser.add_argument("--repeats", type=int, default=9)
    options = parser.parse_args()
    device = choose_device(options.device)
    edges = options.edges or (_EDGES_ON_A_GPU if device.type == "cuda" else _EDGES_ON_A_CPU)
    snapshot = window(edges)
    torch.manual_seed(0)
    network = Classifier(_SPEC, DeftSettings()).to(device).eval()
    network.observe(Example(snapshot, np.zeros(len(snapshot.edge_attr), np.int8)))
    checks = run_checks(network, random_example(window(min(edges, _EDGES_TO_CHECK))))
    result = {"checks": {name: asdict(each) for name, each in checks.items()}}
    result = result | asdict(compare(network, snapshot, options.repeats))
    result["training_edges_per_s"] = training_edges_per_s(network, snapshot, epochs=3)
    if device.type == "cuda":
        on_cpu, smaller = deepcopy(network).cpu(), window(min(edges, _EDGES_ON_A_CPU))
        result["cpu_training_edges_per_s"] = training_edges_per_s(on_cpu, smaller, epochs=3)
    print(json.dumps(result, indent=2))
    if failed := [name for name, each in checks.items() if not each.passed]:
        sys.exit(f"These checks failed: {', '.join(failed)}.")


if __name__ == "__main__":
    main()
