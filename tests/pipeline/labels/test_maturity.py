"""The warning that `labels.mature_after` is longer than `history.label_horizon`."""

import json

import pytest

from deftstream.pipeline.config import Home
from deftstream.pipeline.labels import horizon_warning
from deftstream.pipeline.sources import initialise
from tests.support import config_of


@pytest.mark.parametrize(
    ("task", "length", "mature_after", "warns"),
    [
        ("edge", "1d", "180d", False),
        ("edge", "1d", "181d", True),
        ("edge", "7d", "182d", False),  # both are 26 windows
        ("node", "1d", "270d", False),
    ],
)
def test_only_labels_that_would_miss_history_are_warned_of(task, length, mature_after, warns):
    config = config_of(
        stream={"task": task}, window={"length": length}, labels={"mature_after": mature_after}
    )
    assert bool(horizon_warning(config)) == warns


def test_the_commands_name_both_settings(cli, recording, cluster, stream, mlflow_uri):
    settings = {
        "stream": {"name": stream},
        "kafka": {"bootstrap": cluster.bootstrap},
        "storage": {"mlflow": mlflow_uri},
        "labels": {"mature_after": "3d"},
        "history": {"label_horizon": "2d"},
    }
    initialise(Home(cli.home), recording, settings)
    expected = "labels.mature_after (3d) is longer than history.label_horizon (2d)"
    for command in (
        ["train", "simulated", "--split", "1/1"],
        ["worker", "--until-idle"],
        ["trainer", "--until-idle"],
    ):
        assert expected in " ".join(cli.run(*command).err.split()), command
    assert expected in json.loads(cli.run("status", "--json").out)["parts"]["labels"]["detail"]
