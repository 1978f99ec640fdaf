"""The import rules of docs/architecture.md."""

import ast
import subprocess
import sys
from importlib.util import resolve_name
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
FORBIDDEN = {
    "streams": ("torch", "torch_geometric", "mlflow", "deftstream.models", "deftstream.pipeline"),
    "models": (
        *("kafka", "aiokafka", "faust", "mlflow", "duckdb"),
        *("deftstream.streams", "deftstream.pipeline"),
    ),
}


def imports(source, package):
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{base}.{alias.name}" for alias in node.names)


def violations(source, package, forbidden):
    found = imports(source, package)
    return [name for name in found if any(f"{name}.".startswith(f"{f}.") for f in forbidden)]


def sources(folder):
    for path in sorted((ROOT / folder).rglob("*.py")):
        yield path, ".".join(["deftstream", *path.parent.relative_to(ROOT).parts])


@pytest.mark.parametrize("folder", FORBIDDEN)
def test_folder_keeps_its_import_rules(folder):
    found = {p: violations(p.read_text(), name, FORBIDDEN[folder]) for p, name in sources(folder)}
    assert len(found) > 10
    assert {path: names for path, names in found.items() if names} == {}


@pytest.mark.parametrize(
    "line",
    ["import torch.nn", "from ... import models", "def f():\n from ...pipeline.home import x"],
)
def test_the_check_catches_each_way_to_import(line):
    assert violations(line, "deftstream.streams.kafka", FORBIDDEN["streams"])


def test_only_one_module_imports_pyg():
    every = [each for folder in ("models", "pipeline") for each in sources(folder)]
    importers = [
        p.name for p, name in every if violations(p.read_text(), name, ["torch_geometric"])
    ]
    assert importers == ["pyg.py"]


@pytest.mark.parametrize(
    ("statement", "absent"),
    [
        ("from deftstream.streams import Producer, ScoreConsumer", {"torch", "mlflow", "faust"}),
        (
            "import deftstream.pipeline.cli",
            {"torch", "mlflow", "faust", "kafka", "pyarrow", "numba"},
        ),
    ],
)
def test_light_imports_stay_light(statement, absent):
    code = f"{statement}\nimport sys\nprint(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    assert absent.isdisjoint(loaded.stdout.split())
