"""A server keeps its model, and one that should have a model and has none says so."""

import socket
from dataclasses import replace
from itertools import count

import msgspec
import pytest
from mlflow import MlflowClient

from deftstream.pipeline.config import Home
from deftstream.pipeline.lifecycle.registry import Registry
from deftstream.pipeline.services.operations import examine
from tests import probes
from tests.chaos.workers import wait_for
from tests.rig import ORIGIN
from tests.support import edge, register

LISTED = '[[rules]]\nname = "listed"\nwhen = "dst = \'bad\'"\naction = "block"\n'
_ids = count()


def decide(server, **fields):
    return server.decide(edge(f"e{next(_ids)}", ORIGIN, amount=5, **fields))


def wait_until_it_says(server, status, words):
    def says():
        found, text = server.readiness()
        return found == status and words in text

    wait_for(says, words, 180)


def assert_lacks_model(server, cause):
    wait_until_it_says(server, 503, cause)
    answer, samples = decide(server), probes.samples(server.address)
    assert (answer["action"], answer["score"]) == ("review", None)
    assert [each["code"] for each in answer["reasons"]] == ["server.no_model"]
    assert decide(server, dst="bad")["action"] == "block"
    assert (samples["deftstream_serve_ready"], samples["deftstream_serve_model_behind"]) == (0, 1)


def wait_for_status(site, state, words):
    def shows():
        finding = examine(site.home, site.config).get("servers")
        return finding and finding.state == state and words in finding.detail

    wait_for(shows, words, 60)


def set_champion(site, model):
    """As MLflow's own pages do, which try no model."""
    version, uri = register(Registry(site.home, site.config), model), site.config.storage.mlflow
    MlflowClient(uri, uri).set_registered_model_alias(site.config.stream.name, "champion", version)
    return version


@pytest.fixture
def unusable(model):
    """Champions that cannot decide, by the words that say why."""
    fingerprint = model.metadata.fingerprint | {"window.length": "1s"}
    card = msgspec.structs.replace(model.metadata, fingerprint=fingerprint)
    return {
        "has no arrival model": replace(model, arrival=None),
        "window.length was 1s": replace(model, metadata=card),
    }


def test_it_keeps_its_model_also_through_a_restart(site, model, unusable, tmp_path):
    version, server = site.promote(model), site.start().wait_until_ready()
    for cause, champion in unusable.items():
        set_champion(site, champion)
        wait_until_it_says(server, 200, cause)
        assert decide(server)["model"] == version
        assert probes.samples(server.address)["deftstream_serve_model_behind"] == 1
    wait_for_status(site, "warning", f"goes on with model version {version}")
    server.stop()
    assert "servers" not in examine(site.home, site.config)

    elsewhere = site.start(Home(tmp_path / "another machine")).wait_until_ready()
    assert decide(elsewhere)["model"] == version
    better = site.promote(model)
    wait_for(lambda: decide(elsewhere)["model"] == better, "the new model", 60)
    wait_for(lambda: elsewhere.readiness() == (200, "ready\n"), "no warning", 60)
    elsewhere.stop()

    site.configure(storage={"mlflow": ""})  # an empty registry, in the home
    assert decide(site.start().wait_until_ready())["model"] == version


def test_rules_decide_alone_only_until_there_is_a_champion(site, model, unusable):
    site.write_rules(LISTED)
    server = site.start().wait_until_ready()
    assert decide(server)["action"] == "allow"
    for cause, champion in unusable.items():
        set_champion(site, champion)
        assert_lacks_model(server, cause)
    wait_for_status(site, "down", "lacks its model")
    server.stop()

    for settings in ({"serve": {"rules_only": True}}, {"arrival": {"enabled": False}}):
        site.configure(**settings)
        answer = decide(server := site.start().wait_until_ready())
        assert (answer["action"], answer["stale"]) == ("allow", False)
        server.stop()

    site.configure()
    assert_lacks_model(server := site.start(), cause)
    version = site.promote(model)
    assert decide(server.wait_until_ready())["model"] == version


def test_it_is_not_ready_if_the_registry_is_away_or_is_the_wrong_one(site, monkeypatch):
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    site.write_rules(LISTED)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        site.configure(storage={"mlflow": f"http://127.0.0.1:{unused.getsockname()[1]}"})
        assert_lacks_model(server := site.start(), "MLflow has yet to say")
        server.stop()

    site.configure()
    site.rig.replay(range(1))
    site.rig.work()  # with a model that this registry has never had
    assert_lacks_model(site.start(), "has had a champion")


@pytest.mark.parametrize("required", [[], ["amount"]])
def test_a_request_without_a_field_that_training_always_had_is_not_allowed(site, model, required):
    site.configure(edges={"required": required})
    site.promote(model)
    server = site.start().wait_until_ready()
    status, answer = server.post(edge("no-amount", ORIGIN))
    if required:
        assert (status, answer["error"]) == (422, "missing_field")
    else:
        assert answer["action"] == "review" and answer["reasons"][-1]["code"] == "server.no_field"
        assert "lacks amount" in answer["reasons"][-1]["text"]
    assert "server.no_field" not in [each["code"] for each in decide(server)["reasons"]]
