"""What a program pays for an import. The layers themselves are checked by import-linter."""

import re
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.parametrize(
    ("statement", "absent"),
    [
        ("from deftstream.streams import Producer, ScoreConsumer", {"torch", "mlflow", "faust"}),
        (
            "import deftstream.pipeline.cli",
            {"torch", "mlflow", "faust", "confluent_kafka", "pyarrow", "numba", "numpy"},
        ),
        ("from deftstream.pipeline.services.operations import examine", {"torch", "mlflow"}),
        (
            "from deftstream.pipeline.lifecycle.evaluation import OfflineScoring\n"
            "from deftstream.models.scorers import ArrivalScorer, BlendedCorrector, BlendScorer\n"
            "from deftstream.models.deft import DeftLayer; DeftLayer(4)",
            {"mlflow", "torch_geometric", "triton", "xgboost", "sklearn"},
        ),
    ],
)
def test_light_imports_stay_light(statement, absent):
    code = f"{statement}\nimport sys\nprint(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    assert absent.isdisjoint(loaded.stdout.split())


def test_packages_are_entered_by_their_front_doors():
    """A module may still be imported whole, as in `from ..records import columns`."""
    root = Path(__file__).parents[1]
    sources = [p for top in ("streams", "models", "pipeline") for p in (root / top).rglob("*.py")]
    doors = {p.parent for p in sources if p.with_suffix(".pyi").exists() and p.parents[1] != root}
    # Lower layers call these two, and the door of `migration` is above them.
    allowed = {root / "pipeline/migration" / name for name in ("records.py", "settings.py")}
    bypasses = []
    for path in sources:
        for dots, name in re.findall(r"from (\.+)([\w.]+) import", path.read_text()):
            module = path.parents[len(dots) - 1].joinpath(*name.split(".")).with_suffix(".py")
            entered = doors.intersection(module.parents).difference(path.parents)
            if entered and module.exists() and module not in allowed:
                bypasses.append(f"{path.relative_to(root)}: {dots}{name}")
    assert len(doors) > 30
    assert bypasses == []
