"""The benchmarks' names, which `--help` needs without the rest."""

from typing import Literal, get_args

Part = Literal["model", "stages", "throughput", "latency", "memory", "previews", "preview-quality"]
PARTS: tuple[Part, ...] = get_args(Part)
