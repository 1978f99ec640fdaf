"""The benchmarks' names, in a module of their own so that `--help` imports nothing heavy."""

from typing import Literal, get_args

Part = Literal[
    "model",
    "stages",
    "throughput",
    "latency",
    "serve",
    "memory",
    "large-history",
    "age",
    "interfaces",
    "previews",
    "preview-quality",
]
PARTS: tuple[Part, ...] = get_args(Part)
