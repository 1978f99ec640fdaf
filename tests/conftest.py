"""Fixtures. They import late, so that the model tests run without Kafka's or MLflow's packages."""

import gc
import logging
import os
import shutil
import sqlite3
import sys
import threading
import uuid
from contextlib import closing, contextmanager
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
# By default the garbage collector would walk through all of torch and MLflow again and again.
gc.set_threshold(100_000)


def pytest_addoption(parser):
    parser.addoption("--chaos", action="store_true", help="run the fault suite at full length")
    parser.addoption("--chaos-seed", type=int, default=0, help="for its streams and its faults")
    parser.addoption("--faults", type=int, default=100, help="how many, in chaos/test_storm.py")


def pytest_collection_finish():
    gc.freeze()


def pytest_runtest_setup(item):
    if item.get_closest_marker("long") and not item.config.getoption("chaos"):
        pytest.skip("it is a long run; `make chaos` runs it")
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
def shared(tmp_path_factory):
    """Holds a lock on a path that all the test processes share, for the first of them to fill."""
    from filelock import FileLock

    folder = tmp_path_factory.getbasetemp()
    folder = folder.parent if "PYTEST_XDIST_WORKER" in os.environ else folder

    @contextmanager
    def locked(name):
        with FileLock(folder / f"{name}.lock"):
            yield folder / name

    return locked


@pytest.fixture(scope="session")
def cluster(kafka_jars, shared):
    """One real Apache Kafka, which all tests share under stream names of their own."""
    from deftstream.streams.kafka import Cluster
    from deftstream.streams.local_kafka import LocalBroker

    with shared("shared-kafka") as folder:
        return Cluster(LocalBroker(folder).start())


@pytest.fixture(scope="session")
def schema_registry(shared):
    """The address of one real Schema Registry, which all tests share under their own subjects."""
    from deftstream.streams.errors import UnavailableError
    from tests import schema_registry

    with shared("shared-registry") as folder:
        try:
            return schema_registry.start(folder)
        except UnavailableError as error:
            lacking(f"Apicurio's registry is not in the cache: {error.__cause__}")


@pytest.hookimpl(tryfirst=True)
def pytest_sessionfinish(session):
    """Stops the shared servers. Under xdist, this process ends after those that used them."""
    gc.unfreeze()  # or extension modules report leaks at exit
    folder = session.config._tmp_path_factory.getbasetemp() / "shared-kafka"
    if folder.exists():
        from deftstream.streams.local_kafka import LocalBroker

        LocalBroker(folder).stop()
    if (folder := folder.with_name("shared-registry")).exists():
        from tests import schema_registry

        schema_registry.stop(folder)


@pytest.fixture
def stream():
    return f"test-{uuid.uuid4().hex[:8]}"


@pytest.fixture(scope="session")
def recording():
    from deftstream.streams.datasets import Simulation

    return Simulation(days=20, edges_per_day=300).record()


@pytest.fixture(scope="session")
def model(recording, shared):
    """A small DEFT-T, trained a little on `recording` by the first process that needs it."""
    return _fitted_once(recording, shared)


@pytest.fixture(scope="session")
def mule_rings():
    from tests import rings

    return rings.mule_rings()


@pytest.fixture(scope="session")
def two_stage_model(mule_rings, shared):
    return _fitted_once(mule_rings, shared)


def _fitted_once(recording, shared):
    from deftstream.pipeline.engine import Model
    from tests.support import config_for, fit

    config = config_for(recording)
    with shared(f"shared-model-{recording.name}") as folder:
        if not folder.exists():
            files = fit(recording, config).files()
            folder.mkdir()
            for name, data in files.items():
                (folder / name).write_bytes(data)
    files = {path.name: path.read_bytes() for path in folder.iterdir()}
    return replace(Model.load(files, "1", config), digest="")


@pytest.fixture(scope="session")
def eager_model(recording, model):
    """The same, but it alerts on one in twenty of the rows that it has not seen."""
    from tests.support import config_for, scores_of

    scored = scores_of(recording, config_for(recording), model).to_pylist()
    scores = sorted(each["score"] for each in scored if not each["in_sample"])
    point = replace(model.detector.operating_point, threshold=scores[len(scores) * 19 // 20])
    return replace(model, detector=replace(model.detector, operating_point=point))


@pytest.fixture(scope="session", autouse=True)
def mlflow_migrates_once(shared):
    """MLflow takes seconds to make a database. Each after the first is a copy of its empty one."""
    if "mlflow.tracking" not in sys.modules:  # no test that was collected uses it
        yield
        return
    from mlflow.store.db import utils

    initialise = utils._initialize_tables

    def copy(source, target):
        with closing(sqlite3.connect(source)) as old, closing(sqlite3.connect(target)) as new:
            old.backup(new)

    def initialise_or_copy(engine):
        with shared("shared-mlflow.db") as empty:
            if empty.exists():
                copy(empty, engine.url.database)
            else:
                initialise(engine)
                copy(engine.url.database, empty)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(utils, "_initialize_tables", initialise_or_copy)
        yield


@pytest.fixture(scope="session")
def mlflow_uri(tmp_path_factory):
    """A SQLite store, which tests share under their streams' names."""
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
