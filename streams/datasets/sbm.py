"""A drifting stochastic block model of the paper's size: 4.87 million edges in 50 steps."""

import numpy as np

from .recording import Recording, numbered_edges

_WITHIN, _ACROSS = 0.18, 0.015  # the chance of a link
_DRIFT = 0.01  # the share of nodes that change community in a step


def generate_sbm(nodes: int = 1_000, steps: int = 50, seed: int = 0) -> Recording:
    """Generate a graph of two communities. Each step draws its links anew, in both directions."""
    rng = np.random.default_rng(seed)
    community, links = np.arange(nodes) % 2, []
    for _ in range(steps):
        chance = np.where(community[:, None] == community, _WITHIN, _ACROSS)
        linked = np.triu(rng.random((nodes, nodes)) < chance, 1)
        links.append(np.argwhere(linked | linked.T))
        community = community ^ (rng.random(nodes) < _DRIFT)
    src, dst = np.concatenate(links).T
    return Recording(
        "sbm",
        numbered_edges(src=src, dst=dst, time=np.repeat(np.arange(steps), list(map(len, links)))),
        preset={
            "stream": {"task": "link"},
            "edges": {"message": {"time_unit": "step"}},
            "history": {"label_horizon": 1},
            "model": {"feature_dropout": 0},
            "train": {"split": f"{steps * 7 // 10}/{steps // 10}"},
        },
    )
