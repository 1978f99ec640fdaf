"""What is wrong with the machine or with MLflow's own set-up is never blamed on a model."""

import sqlite3
from contextlib import closing
from dataclasses import replace

import pytest
import torch
from alembic import command
from mlflow import MlflowClient
from mlflow.store.db.utils import _get_alembic_config

from deftstream.models.core import DeviceError, devices
from deftstream.pipeline.config import Home
from deftstream.pipeline.lifecycle.registry import REFUSED, Registry, watch_registry
from deftstream.streams.errors import RegistryError
from tests.support import config_for, scores_of


@pytest.fixture(scope="module")
def home(tmp_path_factory, recording, model):
    registry = Registry(home := Home(tmp_path_factory.mktemp("home")), config_for(recording))
    for _ in range(2):
        with registry.run("test", {}) as run:
            registry.promote(registry.register(run, model, {}))
    return home


@pytest.mark.skipif(torch.cuda.is_available(), reason="this GPU works")
def test_a_gpu_that_fails_under_the_champion(home, recording, model, monkeypatch, caplog):
    config = config_for(recording, runtime={"device": "auto"})
    expected = scores_of(recording, config, model)["score"]
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(devices, "_trial_error", lambda _: None)  # it fails only under a model
    monkeypatch.setattr(devices, "_failed", set())
    insisting = replace(config, runtime=replace(config.runtime, device="cuda"))
    with pytest.raises(DeviceError, match="cannot be used"), watch_registry(home, insisting):
        pass
    with watch_registry(home, config) as models:
        assert models.champion.version == "2"
        assert scores_of(recording, config, models.champion)["score"] == expected
    assert "goes on with the CPU" in caplog.text
    assert not any(REFUSED in each.tags for each in Registry(home, config).versions())


def copy_of(home, folder):
    (folder / "mlflow").mkdir()
    with (
        closing(sqlite3.connect(home.mlflow_folder / "mlflow.db")) as old,
        closing(sqlite3.connect(database := folder / "mlflow/mlflow.db")) as new,
    ):
        old.backup(new)
    return database


def test_the_database_of_an_older_mlflow_is_saved_and_migrated(home, recording, tmp_path):
    database = copy_of(home, tmp_path)
    command.downgrade(_get_alembic_config(f"sqlite:///{database}"), "-1")
    registry = Registry(Home(tmp_path), config_for(recording))
    assert registry.champion().version == "2"
    registry.promote("1")
    assert registry.champion().version == "1"
    [backup] = database.parent.glob("mlflow.db.*.backup")
    with pytest.raises(RegistryError, match="mlflow db upgrade"):
        Registry(Home(tmp_path), config_for(recording, storage={"mlflow": f"sqlite:///{backup}"}))


def test_the_homes_registry_reads_as_it_does_through_mlflow(home, recording, tmp_path):
    uri = f"sqlite:///{copy_of(home, tmp_path)}"
    own, mlflows = (
        Registry(Home(tmp_path), config_for(recording, storage={"mlflow": each}))
        for each in ("", uri)
    )
    mlflows.challenge("1")
    mlflows.tag("1", {"note": "it's ok"})
    for count in (2, 1):
        assert len(own.versions()) == count
        assert (own.versions(), own.lineage()) == (mlflows.versions(), mlflows.lineage())
        assert own.aliases() == mlflows.aliases()
        if count == 2:
            MlflowClient(uri, uri).delete_model_version(own._name, "1")


def test_the_database_of_a_later_mlflow_is_left_as_it_is(home, recording, tmp_path):
    with closing(sqlite3.connect(database := copy_of(home, tmp_path))) as connection, connection:
        connection.execute("UPDATE alembic_version SET version_num = 'future'")
    before = database.read_bytes()
    with pytest.raises(RegistryError, match="If a later MLflow has written it"):
        Registry(Home(tmp_path), config_for(recording)).promote("1")
    assert database.read_bytes() == before
