"""A mistake gets one message that names it, and exit code 2."""

import socket

import pytest


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["init", "bitcoin"], "'bitcoin' is not a known source"),
        (["init", "simulated", "--window", "2h"], "exists, with other settings"),
        (["init", "simulated", "--window", "soon"], "window.length: 'soon' is not a duration"),
        (["train", "simulated", "--split", "70"], "train.split: '70'"),
        (["train", "simulated", "--seed", "-1"], "seed must be between"),
        (["train"], "holds no windows yet"),
        (["score", "simulated", "--out", "scores.xlsx"], "must end in one of"),
        (["score", "simulated", "--out", "nowhere/scores.csv"], "a folder that exists"),
        (["replay", "simulated"], "Run `deftstream up`"),
        (["replay", "simulated", "--windows", "9:3"], "within 0:80"),
        (["replay", "simulated", "--speed", "0"], "--speed must be a positive"),
        (["worker"], "Run `deftstream up`"),
        (["worker", "--from", "yesterday"], "earliest, latest or a time"),
        (["tail", "score"], "Choose one of: scores"),
        (["query", "FROM score"], "The tables are: edges"),
        (["query", "SELECT window FROM scores"], 'need quotes: "window"'),
        (["verify"], "holds no scored windows"),
        (["verify", "--windows", "last"], "must be A:B"),
        (["backfill", "simulated", "--shard", "1"], "--shard is needed with"),
        (["replay", "simulated", "--shard", "1"], "--shard is needed with"),
        (["train", "simulated", "--shard", "1"], "takes no SOURCE"),
        (["retrain"], "Run `deftstream up`"),
        (["trainer"], "Run `deftstream up`"),
        (["demo"], "holds work of yours"),
    ],
)
def test_mistake_in_an_initialised_home(cli, arguments, message):
    cli.json("init", "simulated")
    assert message in cli.refusal(*arguments)


@pytest.mark.parametrize("command", ["worker", "trainer"])
def test_a_gpu_that_is_not_there_stops_a_service_as_it_starts(cli, command):
    cli.json("init", "simulated")
    cli.setenv({"DEFTSTREAM_RUNTIME__DEVICE": "cuda:99", "DEFTSTREAM_METRICS__LISTEN": "off"})
    cli.setenv({"DEFTSTREAM_KAFKA__BOOTSTRAP": "127.0.0.1:1"})  # it never gets as far as that
    assert 'device is set to "cuda:99"' in cli.refusal(command)


def test_a_sharded_stream_takes_each_source_and_training_a_shard_at_a_time(cli):
    cli.setenv({"DEFTSTREAM_WINDOW__SHARDING": "partition", "DEFTSTREAM_KAFKA__PARTITIONS": "4"})
    for command in ("backfill", "replay"):
        assert "--shard is needed with" in cli.refusal(command, "simulated")
        assert "No worker would read shard 4" in cli.refusal(command, "simulated", "--shard", "4")
    for shard in (1, 2):
        (cli.home / "archive" / f"shard-{shard}").mkdir(parents=True)
    for flags in ([], ["--shard", "3"]):
        assert "the archive has: 1, 2. Name one" in cli.refusal("train", *flags)


def test_no_champion(cli):
    assert "has no champion model" in cli.refusal("score", "simulated", "--out", "scores.csv")


def test_no_home(cli):
    assert "There is no home at" in cli.refusal("query", "FROM scores")
    assert not cli.home.exists()


def test_home_that_cannot_be_made(cli, tmp_path):
    (tmp_path / "file").touch()
    cli.home = tmp_path / "file" / "home"
    assert "Not a directory" in cli.refusal("init", "simulated")


def test_broken_config(cli):
    cli.json("init", "simulated")
    (cli.home / "deftstream.toml").write_text("[window\n")
    assert "deftstream.toml is not valid TOML" in cli.refusal("up")


def test_home_of_another_dataset(cli):
    cli.json("init", "simulated")
    cli.setenv({"DEFTSTREAM_STREAM__SOURCE": "elliptic"})
    assert "is the home of elliptic" in cli.refusal("train", "simulated")


def test_replay_into_a_users_topic(cli):
    cli.setenv({"DEFTSTREAM_TOPICS__EDGES": "payments"})
    assert "payments is a topic of your own" in cli.refusal("replay", "simulated")


def test_device_that_is_not_there(cli):
    cli.setenv({"DEFTSTREAM_RUNTIME__DEVICE": "cuda:63"})
    assert 'The device is set to "cuda:63"' in cli.refusal("train", "simulated")


def test_broker_that_does_not_answer(cli, monkeypatch):
    monkeypatch.setattr("deftstream.streams.kafka.cluster._CONNECT_TIMEOUT_MS", 500)
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{reserved.getsockname()[1]}"
        cli.setenv({"DEFTSTREAM_KAFKA__BOOTSTRAP": address})
        assert f"No Kafka broker answers at {address}" in cli.refusal("tail", "scores")
