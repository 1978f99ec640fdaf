"""A model that cannot be downloaded just now is waited for. A damaged one is passed over."""

import shutil
from contextlib import contextmanager
from pathlib import Path

import pytest

from deftstream.pipeline.archive import Trigger
from deftstream.pipeline.lifecycle.registry import Registry, watch_registry
from deftstream.pipeline.lifecycle.retraining import Trainer
from deftstream.pipeline.lifecycle.retraining.job import (
    JobRunner,
    challenger_under_test,
    conclude_shadow_test,
)
from deftstream.pipeline.sources import initialise
from deftstream.streams.errors import RegistryError
from tests.support import register

pytestmark = pytest.mark.slow

REQUEST = [Trigger("request", "A test.")]
UNAVAILABLE = "version 2 cannot be fetched"


def folder_of(loop, version):
    run_id = loop.registry.versions()[int(version) - 1].run_id
    [folder] = loop.home.folder.glob(f"mlflow/artifacts/{run_id}/artifacts/model")
    return folder


@contextmanager
def out_of_reach(loop, version):
    """MLflow's database answers, but the version's files are on a volume that is not mounted."""
    folder = folder_of(loop, version)
    moved = folder.rename(folder.with_name("unmounted"))
    yield
    moved.rename(folder)


def damage(loop, version):
    weights = folder_of(loop, version) / "deft.safetensors"
    weights.write_bytes(weights.read_bytes()[:1_000])


@pytest.fixture
def two_champions(loop, model):
    """Makes a stream whose champion, version 2, has replaced version 1."""

    def make(days, **sections):
        made = loop(days, **sections)
        made.registry.promote(register(made.registry, model))
        return made

    return make


def test_job_waits_for_the_champion_and_then_compares_with_it(two_champions):
    loop = two_champions(34, retrain={"start": "champion"}, drift={"alarms": False})
    (trainer := Trainer(loop.home, loop.config, loop.registry)).enqueue(REQUEST, {})
    with out_of_reach(loop, "2"), pytest.raises(RegistryError, match=UNAVAILABLE):
        trainer.step()
    assert loop.registry.aliases() == {"champion": "2"}
    [job] = trainer.step()
    assert loop.registry.versions()[int(job.version) - 1].tags["gate.champion"] == "2"


def test_job_fails_with_the_remedy_if_the_champion_stays_out_of_reach(two_champions):
    loop = two_champions(0)
    (trainer := Trainer(loop.home, loop.config, loop.registry)).enqueue(REQUEST, {})
    with out_of_reach(loop, "2"):
        for _ in range(2):
            with pytest.raises(RegistryError, match=UNAVAILABLE):
                trainer.step()
        [job] = trainer.step()
        assert (job.outcome, loop.registry.aliases()) == ("failed", {"champion": "2"})
        assert "models rollback" in job.detail
        assert loop.registry.roll_back() == ("2", "1")


@pytest.mark.parametrize(("damaged", "compared_with"), [("2", "1"), ("12", None)])
def test_damaged_champion_is_replaced_by_retraining(two_champions, damaged, compared_with):
    loop = two_champions(34, train={"scorer": "trees"})
    for version in damaged:
        damage(loop, version)
    job = Trainer(loop.home, loop.config, loop.registry).retrain(REQUEST)
    assert (job.outcome, loop.registry.aliases()) == ("promoted", {"champion": "3"})
    assert loop.registry.versions()[2].tags.get("gate.champion") == compared_with


@pytest.mark.parametrize("unavailable", ["2", "3"])
def test_shadow_test_waits_for_either_model_until_its_deadline(two_champions, model, unavailable):
    loop = two_champions(0, retrain={"shadow_windows": 3})
    loop.registry.challenge(version := register(loop.registry, model))
    loop.registry.tag(version, {"shadow": "pending", "shadow.since": 10})
    runner = JobRunner(loop.archive, loop.config, loop.registry)
    with out_of_reach(loop, unavailable):
        assert conclude_shadow_test(runner, challenger_under_test(loop.registry), 29) is None
        assert loop.registry.aliases() == {"champion": "2", "challenger": "3"}
        result = conclude_shadow_test(runner, challenger_under_test(loop.registry), 30)
    assert f"version {unavailable} cannot be fetched" in result.detail
    assert (result.outcome, loop.registry.aliases()) == ("failed", {"champion": "2"})


def test_rollback_does_not_skip_a_champion_that_is_out_of_reach(two_champions, model):
    loop = two_champions(0)
    loop.registry.promote(register(loop.registry, model))
    with out_of_reach(loop, "2"), pytest.raises(RegistryError, match=UNAVAILABLE):
        loop.registry.roll_back()
    assert loop.registry.roll_back() == ("3", "2")


def test_models_gate_records_nothing_without_the_champion(two_champions, world, cli, mlflow_uri):
    loop = two_champions(0)
    name = loop.config.stream.name
    cli.setenv({"DEFTSTREAM_STREAM__NAME": name, "DEFTSTREAM_STORAGE__MLFLOW": mlflow_uri})
    initialise(type(loop.home)(cli.home), world)
    with out_of_reach(loop, "2"):
        assert UNAVAILABLE in cli.refusal("models", "gate", "1")
    assert "gate" not in loop.registry.versions()[0].tags


def test_worker_neither_refuses_the_champion_nor_starts_with_an_older_one(two_champions):
    loop = two_champions(0)
    with (
        out_of_reach(loop, "2"),
        pytest.raises(RegistryError, match=UNAVAILABLE),
        watch_registry(loop.home, loop.config),
    ):
        pass
    assert "refused" not in loop.registry.versions()[1].tags


@pytest.mark.parametrize("cuts", [[1_000], [1_000, 2_000]])
def test_download_that_is_cut_short_is_not_damage(two_champions, monkeypatch, cuts):
    loop, download, left = two_champions(0), Registry._download, list(cuts)

    def cut_short(self, uri, scratch):
        folder = shutil.copytree(download(self, uri, scratch), Path(scratch, "copy"))
        weights = folder / "deft.safetensors"
        if left:
            weights.write_bytes(weights.read_bytes()[: left.pop()])
        return folder

    monkeypatch.setattr(Registry, "_download", cut_short)
    if len(cuts) == 2:
        with pytest.raises(RegistryError, match=UNAVAILABLE):
            loop.registry.serving()
    assert loop.registry.serving().version == "2"


def test_full_disk_is_not_damage(two_champions, monkeypatch):
    def full(self, data):
        raise OSError(28, "No space left on device")

    loop = two_champions(0)
    monkeypatch.setattr(Path, "write_bytes", full)
    with pytest.raises(RegistryError, match="No space left"):
        loop.registry.serving()
