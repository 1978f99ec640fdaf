"""Fixtures. They import late, so that the model tests run without Kafka's or MLflow's packages."""

import logging
import os
import shutil
import sys
import threading
import uuid
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType

import pytest

if find_spec("deftstream") is None:  # a bare checkout, as on a borrowed GPU machine
    sys.modules["deftstream"] = ModuleType("deftstream")
    sys.modules["deftstream"].__path__ = [str(Path(__file__).parents[1])]

for name in [name for name in os.environ if name.startswith("DEFTSTREAM_")]:
    if name not in ("DEFTSTREAM_DATA", "DEFTSTREAM_CACHE"):
        del os.environ[name]
os.environ["DEFTSTREAM_OFFLINE"] = "1"
os.environ["OMP_NUM_THREADS"] = "1"  # the tests run side by side
# Their brokers are short-lived, and would spend most of their time in the optimising compiler.
os.environ["JAVA_TOOL_OPTIONS"] = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"


def pytest_addoption(parser):
    parser.addoption("--chaos", action="store_true", help="run the fault suite at full length")
    parser.addoption("--chaos-seed", type=int, default=0, help="for its streams and its faults")


def pytest_runtest_setup(item):
    if item.get_closest_marker("long") and not item.config.getoption("chaos"):
        pytest.skip("it takes minutes; `make chaos` runs it")
    if item.get_closest_marker("gpu"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("there is no CUDA device")


@pytest.fixture(scope="session")
def dataset():
    """Returns the folder of a published dataset, or skips the test."""

    def find(name):
        folder = Path(os.environ.get("DEFTSTREAM_DATA", "unset"), name)
        if not folder.is_dir():
            pytest.skip(f"DEFTSTREAM_DATA does not name a folder that holds {name}/")
        return folder

    return find


def lacking(what):
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(what)


@pytest.fixture(scope="session")
def program():
    """Returns the path of a program, or skips the test."""
    return lambda name: shutil.which(name) or lacking(f"{name} is not on the PATH")


@pytest.fixture(scope="session")
def kafka_jars():
    from deftstream.streams.errors import UnavailableError
    from deftstream.streams.local_kafka import jars

    try:
        return jars.ensure_cached(jars.pinned())
    except UnavailableError as error:
        lacking(str(error))


@pytest.fixture(scope="session")
def cluster(kafka_jars, tmp_path_factory):
    """A real Apache Kafka, which the tests share under stream names of their own."""
    from deftstream.streams.kafka.cluster import Cluster
    from deftstream.streams.local_kafka.local import LocalBroker

    broker = LocalBroker(tmp_path_factory.mktemp("kafka"))
    yield Cluster(broker.start())
    broker.stop()


@pytest.fixture
def stream():
    return f"test-{uuid.uuid4().hex[:8]}"


@pytest.fixture(scope="session")
def recording():
    from deftstream.streams.datasets.simulated import Simulation

    return Simulation(days=20, edges_per_day=300).record()


@pytest.fixture(scope="session")
def model(recording):
    """A small DEFT-T, trained a little on `recording`."""
    from tests.support import config_for, fit

    return fit(recording, config_for(recording))


@pytest.fixture(scope="session")
def eager_model(recording, model):
    """The same, but it alerts on one score in twenty."""
    from tests.support import config_for, scores_of

    scores = sorted(scores_of(recording, config_for(recording), model)["score"].to_pylist())
    point = replace(model.detector.operating_point, threshold=scores[len(scores) * 19 // 20])
    return replace(model, detector=replace(model.detector, operating_point=point))


@pytest.fixture(scope="session")
def mlflow_uri(tmp_path_factory):
    """A SQLite store, which takes seconds to make, so tests share it under their streams' names."""
    return f"sqlite:///{tmp_path_factory.mktemp('mlflow')}/mlflow.db"


@pytest.fixture
def rig(cluster, stream, recording, model, tmp_path):
    from tests.rig import Rig

    return Rig(cluster, stream, recording, model, tmp_path / "archive")


@pytest.fixture
def cli(tmp_path, capfd, monkeypatch):
    from tests.commands import Cli

    monkeypatch.chdir(tmp_path)
    for name, value in (("handlers", []), ("propagate", True)):  # a command changes these
        monkeypatch.setattr(logging.getLogger("deftstream"), name, value)
    for module in (sys, threading):
        monkeypatch.setattr(module, "excepthook", module.excepthook)
    return Cli(tmp_path / "home", capfd, monkeypatch)
