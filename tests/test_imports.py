"""What a program pays for an import. The layers themselves are checked by import-linter."""

import subprocess
import sys

import pytest


@pytest.mark.parametrize(
    ("statement", "absent"),
    [
        ("from deftstream.streams import Producer, ScoreConsumer", {"torch", "mlflow", "faust"}),
        (
            "import deftstream.pipeline.cli",
            {"torch", "mlflow", "faust", "confluent_kafka", "pyarrow", "numba"},
        ),
    ],
)
def test_light_imports_stay_light(statement, absent):
    code = f"{statement}\nimport sys\nprint(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    assert absent.isdisjoint(loaded.stdout.split())
