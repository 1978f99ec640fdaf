"""What an operator sees of real workers and a real trainer."""

import json
import re
from signal import SIGCONT, SIGSTOP, SIGTERM

import pytest

from deftstream.pipeline.services.operations import status
from deftstream.streams.kafka import Cluster
from deftstream.streams.local_kafka import LocalBroker
from tests import plain_client
from tests.chaos.workers import wait_for
from tests.probes import get, samples

ANY_PORT = {"listen": "127.0.0.1:0"}


def address_of(worker):
    worker.says("Metrics are at")
    return re.search(r"(http://\S+)/metrics", worker.log)[1]


@pytest.mark.long
def test_metrics_probes_logs_and_status_tell_what_the_topics_do(trial, home, monkeypatch):
    def parts():
        return status.examine(home, trial.config)

    trial = trial(slices=8, metrics=ANY_PORT)
    trial.environment["DEFTSTREAM_LOG_FORMAT"] = "json"
    trial.feed()
    assert "None is running" in parts()["worker"].detail
    worker, trainer = trial.start(), trial.start(command="trainer")
    worker.says("Scoring shard")
    standby, address = trial.start(), address_of(worker)
    standby.says("Standing by")
    wait_for(lambda: get(address_of(standby), "/readyz") == (200, "standby\n"), "a ready standby")
    assert not any("lag" in key[0] for key in samples(address_of(standby)))

    trainer.says("Watching the archive")
    wait_for(
        lambda: parts()["worker"].detail == "Running: 2. Offsets of edges past the last commit: 0.",
        parts,
    )
    wait_for(lambda: ("deftstream_watermark", "0") in samples(address), "a poll")
    found, windows = samples(address), trial.read("windows")
    assert get(address, "/readyz") == (200, "scoring\n")
    for name in ("edges", "late", "duplicates", "scores", "alerts"):
        assert found[f"deftstream_{name}_total"] == sum(each[name] for each in windows)
    rejected = [value for key, value in found.items() if key[0] == "deftstream_rejected_total"]
    assert sum(rejected) == len(trial.read("rejected")) > 0
    assert {value for key, value in found.items() if key[0] == "deftstream_lag_records"} == {0}
    assert found["deftstream_model_version", "champion", "0"] == int(trial.model.version)
    assert found["deftstream_stage_seconds_count", "model"] == len(windows)
    closed = trial.config.spec.start(windows[-1]["window"] + 1)
    assert found["deftstream_watermark", "0"] * 1e6 >= closed
    states = {name: each.state for name, each in parts().items()}
    assert states == dict.fromkeys(states, "ok") | {"topics": "warning"}  # for the rejected

    for each in (standby, worker):
        each.signal(SIGSTOP)
    plain_client.send(trial.cluster.bootstrap, trial.topics.edges, [b"unread"])
    monkeypatch.setattr(status, "_BEHIND_S", 0)
    assert parts()["worker"].state != "ok"

    for each in (standby, worker, trainer):
        each.signal(SIGCONT)
        each.signal(SIGTERM)
        assert each.wait() == 0, each.log
    logged = [json.loads(line) for line in worker.log.splitlines() if "Committed: " not in line]
    assert {each["level"] for each in logged} == {"info", "warning"}
    assert parts()["trainer"].state == "warning"


@pytest.mark.long
def test_worker_without_its_broker_is_alive_but_not_ready(trial, tmp_path, request):
    broker = LocalBroker(tmp_path / "kafka")
    request.addfinalizer(broker.stop)
    trial = trial(slices=4, cluster=Cluster(broker.start()), metrics=ANY_PORT)
    address = address_of(trial.start())
    wait_for(lambda: get(address, "/readyz")[0] == 200, "readiness")
    broker._process().kill()
    wait_for(lambda: get(address, "/readyz")[0] == 503, "the end of readiness", 30)
    assert get(address, "/healthz")[0] == 200
    broker.start()
    wait_for(lambda: get(address, "/readyz")[0] == 200, "readiness again")
