import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from deftstream.models.bench import checks
from deftstream.models.bench.measure import PlainPygPredictor
from tests.models.networks import assert_agrees, network, windows
from tests.models.synthetic import SMALL, window

# From a bare checkout, with none of the pipeline's libraries.
BARE = """
import runpy, sys
from importlib.machinery import PathFinder

absent = "deftstream pyarrow msgspec typer mlflow duckdb xgboost kafka aiokafka faust".split()
find = PathFinder.find_spec
PathFinder.find_spec = lambda name, *rest: None if name in absent else find(name, *rest)
runpy.run_module("models.bench", run_name="__main__")
"""


def test_plain_version_is_the_same_model():
    assert_agrees(PlainPygPredictor(trained := network(SMALL)), trained, windows(), 3e-5)


def test_the_checks_pass_on_the_cpu_and_find_a_kernel_that_is_wrong(monkeypatch):
    trained, example = network(SMALL), window(np.random.default_rng(0))

    def failed():
        return [
            name for name, each in checks.run_checks(trained, example).items() if not each.passed
        ]

    def noisy(network):
        return lambda *given: (checks.torch_predictor(network)(*given)[0] + rng.random(), {})

    assert failed() == []
    rng = np.random.default_rng(0)
    monkeypatch.setattr(checks, "fastest_predictor", noisy)
    assert failed() == ["scores_as_the_cpu", "scores_repeat"]


@pytest.mark.parametrize(
    "device",
    [pytest.param("cpu", marks=pytest.mark.long), pytest.param("cuda", marks=pytest.mark.gpu)],
)
def test_benchmark_runs_on_the_models_libraries_alone(device):
    command = [sys.executable, "-c", BARE, "--edges", "2000", "--repeats", "1", "--device", device]
    run = subprocess.run(command, cwd=Path(__file__).parents[3], capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    result = json.loads(run.stdout)
    assert len(result["checks"]) == 4 + (device == "cuda")
    assert (result["edges"], result["nodes"]) == (2_000, 500)
    assert result["ours"]["ratio"] == pytest.approx(result["plain_ms"] / result["ours"]["ms"])
    assert result["ours"]["largest_difference"] < 1e-4
    assert 0 < result["floor"]["ms"] < result["ours"]["ms"]
