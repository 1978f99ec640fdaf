import subprocess
import sys

import pyarrow.parquet as pq
import pytest

from deftstream.models.core import ModelError
from deftstream.pipeline.config import Home
from deftstream.pipeline.lifecycle.registry import Registry
from deftstream.streams.datasets import open_source
from deftstream.streams.errors import ConfigError
from tests.support import config_for, scores_of


@pytest.fixture(scope="module")
def home(tmp_path_factory, recording, model):
    """Version 1 is the champion; version 2 has lost half of its weights' file."""
    home = Home(tmp_path_factory.mktemp("home"))
    registry = Registry(home, config_for(recording))
    for _ in range(2):
        with registry.run("test", {}) as run:
            registry.register(run, model, {})
    registry.promote("1")
    [weights] = home.folder.glob(f"**/{run.id}/**/deft.safetensors")
    weights.write_bytes(weights.read_bytes()[:1_000])
    return home


@pytest.mark.long
def test_model_of_other_sizes_gives_the_same_scores_in_a_new_process(
    home, recording, model, tmp_path
):
    command = ["score", "simulated", "--out", tmp_path / "scores.parquet", "--home", home.folder]
    subprocess.run([sys.executable, "-m", "deftstream.pipeline.cli", *command], check=True)
    expected = scores_of(open_source("simulated"), config_for(recording), model)
    assert pq.read_table(tmp_path / "scores.parquet")["score"] == expected["score"]


def test_model_is_stored_without_code(home):
    files = [path for path in (home.folder / "mlflow/artifacts").rglob("*") if path.is_file()]
    assert {path.name for path in files if path.suffix not in (".json", ".safetensors")} == {
        *("MLmodel", "requirements.txt", "conda.yaml", "python_env.yaml", "version.txt")
    }


def test_database_with_no_server_leaves_its_models_in_the_home(
    recording, model, stream, mlflow_uri, tmp_path
):
    config = config_for(recording, stream={"name": stream}, storage={"mlflow": mlflow_uri})
    registry = Registry(Home(tmp_path), config)
    with registry.run("test", {}) as run:
        registry.register(run, model, {})
    assert list(tmp_path.glob("mlflow/artifacts/**/*.safetensors"))


@pytest.mark.parametrize(
    ("version", "error", "message"),
    [("2", ModelError, "version 2 cannot be loaded.*damaged"), ("3", ConfigError, "It has: 1, 2")],
)
def test_bad_version_is_not_promoted(home, recording, version, error, message):
    registry = Registry(home, config_for(recording))
    with pytest.raises(error, match=message):
        registry.promote(version)
    assert [each.champion for each in registry.versions()] == [True, False]


def test_model_is_refused_under_other_windows(home, recording):
    with pytest.raises(
        ConfigError, match=r"window\.length was 86400s, and is now 3600s.*train a model"
    ):
        Registry(home, config_for(recording, window={"length": "1h"})).champion()
