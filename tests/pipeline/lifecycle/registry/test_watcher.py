"""Against a real `mlflow server`, whose aliases are moved as its own pages move them."""

import os
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from urllib.request import urlopen

import msgspec
import pytest
from mlflow import MlflowClient

from deftstream.pipeline.config import Home
from deftstream.pipeline.lifecycle.registry import Registry, watch_registry
from deftstream.streams.errors import ConfigError, RegistryError
from tests.chaos.workers import wait_for
from tests.support import config_for, register


@pytest.fixture
def server(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    uri, folder = f"http://127.0.0.1:{port}", tmp_path / "server"
    folder.mkdir()
    MlflowClient(store := f"sqlite:///{folder}/mlflow.db")  # which is quicker here than there
    command = [sys.executable, "-m", "mlflow", "server", "--host", "127.0.0.1", "--port", str(port)]
    command += ["--workers", "1", "--backend-store-uri", store]
    environment = os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    with (folder / "log").open("w") as log:
        process = subprocess.Popen(
            command, cwd=folder, env=environment, stdout=log, stderr=log, start_new_session=True
        )

    def answers():
        assert process.poll() is None, (folder / "log").read_text()
        with suppress(OSError), urlopen(f"{uri}/health", timeout=5):
            return True

    def stop():
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)  # its own workers are in its group
            process.wait()

    try:
        wait_for(answers, "MLflow", 180)
        yield uri, folder, stop
    finally:
        stop()


def test_worker_follows_refuses_rolls_back_and_outlives_the_server(
    server, recording, model, tmp_path, caplog, monkeypatch
):
    uri, folder, stop_server = server
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    sections = {"storage": {"mlflow": uri}, "runtime": {"follow_every": "50ms"}}
    home, config = Home(tmp_path / "home"), config_for(recording, **sections)
    registry, client = Registry(home, config), MlflowClient(uri, uri)
    for _ in range(3):
        register(registry, model)
    [damaged, *_] = sorted(folder.glob("**/deft.safetensors"), key=os.path.getmtime, reverse=True)
    damaged.write_bytes(damaged.read_bytes()[:-1] + b"?")
    fingerprint = model.metadata.fingerprint | {"window.length": "1s"}
    card = msgspec.structs.replace(model.metadata, fingerprint=fingerprint)
    assert register(registry, type(model)(model.detector, card)) == "4"

    def move(alias, version):
        client.set_registered_model_alias("deftstream", alias, version)

    def serves(active_models, alias, version):
        wait_for(
            lambda: getattr(getattr(active_models, alias), "version", None) == version, version, 20
        )

    with watch_registry(home, config) as active_models:
        assert active_models.champion is None
        registry.tag("2", {"refused": "Its files were out of reach."})
        for version in "12":
            move("champion", version)
            serves(active_models, "champion", version)
        assert "refused" not in registry.versions()[1].tags
        move("challenger", "1")
        serves(active_models, "challenger", "1")
        registry.challenge(None)
        serves(active_models, "challenger", None)

        for version, reason in (("3", "files are damaged"), ("4", "window.length was 1s")):
            move("champion", version)
            wait_for(lambda: "refused" in registry.versions()[int(version) - 1].tags, reason, 20)  # noqa: B023
            assert reason in caplog.text
            assert active_models.champion.version == "2"
        with watch_registry(Home(tmp_path / "another machine"), config) as fresh:
            assert fresh.champion.version == "2"

        assert [registry.roll_back(), registry.roll_back()] == [("4", "2"), ("2", "1")]
        serves(active_models, "champion", "1")
        with pytest.raises(ConfigError, match="no earlier champion"):
            registry.roll_back()

        stop_server()
        wait_for(lambda: "The models stay as they are" in caplog.text, "a warning", 20)
        digest = active_models.champion.digest

    with watch_registry(home, config) as restarted:
        assert (restarted.champion.version, restarted.champion.digest) == ("1", digest)
    with (
        pytest.raises(RegistryError, match="MLflow failed"),
        watch_registry(Home(tmp_path), config),
    ):
        pass


@pytest.mark.long
def test_a_name_that_the_server_does_not_allow_is_named_as_the_cause(server, recording, tmp_path):
    config = config_for(recording, storage={"mlflow": server[0].replace("127.0.0.1", "127.1")})
    with pytest.raises(RegistryError, match="--allowed-hosts"):
        Registry(Home(tmp_path), config).aliases()
