"""A model that alerts on far too many rows, from the archive to the gate and the alarms."""

from dataclasses import replace

import numpy as np
import pytest

from deftstream.pipeline.lifecycle.monitoring import Monitor, scored_windows
from deftstream.pipeline.lifecycle.retraining.job import (
    JobRunner,
    challenger_under_test,
    conclude_shadow_test,
)
from deftstream.pipeline.maintenance import Backfill
from deftstream.pipeline.query import query
from deftstream.pipeline.sources import initialise
from deftstream.streams.windowing import NEVER
from tests.support import config_for, fit, policy_of, register, scores_of, until


@pytest.fixture(scope="module")
def better(world, model):
    """At the close it ranks far better than the shared `model`, whose arrival model it has."""
    config = config_for(world, train={"scorer": "trees", "split": "8/3"})
    return replace(fit(world, config), arrival=model.arrival)


@pytest.fixture(scope="module")
def flooding(world, better):
    """The same ranking, with a threshold that 60% of the rows reach."""
    config = config_for(world)
    scores = scores_of(until(world, config, 20), config, better)["score"].to_numpy()
    point = replace(better.detector.operating_point, threshold=float(np.quantile(scores, 0.4)))
    return replace(better, detector=replace(better.detector, operating_point=point))


def stream_until(loop, world, day, challenger=None):
    """Go on with the champion, as a worker would, and close all windows before `day`."""
    stream = Backfill(loop.archive, loop.config, loop.registry.champion(), alerts=True)
    if challenger:
        engine = stream.checkpointed.engine
        engine.challenger = engine.warmed(loop.registry.load(challenger), alerts=False)
    list(stream.run(until(world, loop.config, day), close_all=True))


def test_models_gate_refuses_a_flood_and_says_why(loop, world, better, flooding, cli, mlflow_uri):
    loop = loop(20)
    name = loop.config.stream.name
    cli.setenv({"DEFTSTREAM_STREAM__NAME": name, "DEFTSTREAM_STORAGE__MLFLOW": mlflow_uri})
    cli.setenv({"DEFTSTREAM_STORAGE__ARCHIVE": loop.home.archive_uri(loop.config)})
    initialise(type(loop.home)(cli.home), world)
    assert cli.json("models", "gate", register(loop.registry, better))["passed"]
    refusal = cli.run("models", "gate", register(loop.registry, flooding))
    assert (refusal.code, "gate.max_alert_factor allows" in refusal.out) == (1, True)
    tags = loop.registry.versions()[2].tags
    assert (tags["gate"], tags["gate.confidence"]) == ("refused", "1.0000")
    assert float(tags["gate.alert_rate"]) > 0.5 > float(tags["gate.max_alert_rate"])


@pytest.mark.parametrize(("name", "outcome"), [("better", "promoted"), ("flooding", "refused")])
def test_shadow_test_counts_the_alerts_that_a_challenger_would_raise(
    loop, world, request, name, outcome
):
    loop = loop(0, retrain={"shadow_windows": "4d"})
    loop.registry.challenge(version := register(loop.registry, request.getfixturevalue(name)))
    loop.registry.tag(version, {"shadow": "pending", "shadow.since": 0})
    stream_until(loop, world, 20, challenger=version)
    runner = JobRunner(loop.archive, loop.config, loop.registry)
    result = conclude_shadow_test(runner, challenger_under_test(loop.registry), 20)
    assert result.outcome == outcome
    assert ("gate.max_alert_factor" in result.detail) == (name == "flooding")
    assert float(loop.registry.versions()[1].tags["shadow.alert_rate"]) > 0


@pytest.mark.parametrize(("name", "alarms"), [("better", []), ("flooding", [20, 21])])
def test_promotion_by_hand_is_an_alarm_only_if_the_alerts_are_implausible(
    loop, world, model, request, name, alarms
):
    loop = loop(0)
    point = replace(model.detector.operating_point, threshold=2.0)
    blind = replace(model, detector=replace(model.detector, operating_point=point))
    for day, champion in ((20, blind), (22, request.getfixturevalue(name))):
        loop.registry.promote(register(loop.registry, champion))
        stream_until(loop, world, day)
    reports = Monitor(loop.archive, loop.config, lambda _: None, since=20).catch_up()
    found = [(alarm.window, alarm.signal) for each in reports for alarm in each.alarms]
    assert found == [(window, "alert_rate") for window in alarms]


@pytest.mark.parametrize("alerts", [True, False])
def test_monitoring_counts_the_alerts_that_were_raised_or_else_those_of_the_threshold(
    loop, world, better, alerts
):
    loop = loop(0)
    stream = Backfill(loop.archive, loop.config, better, alerts=alerts)
    stream.checkpointed.enforce(policy_of(loop.config, "amount > 100"))
    list(stream.run(until(world, loop.config, 13), close_all=True))
    commits = loop.archive.commits_from(loop.archive.last(), NEVER)
    counted = sum(w.alerts.sum() for each in commits for w in scored_windows(loop.archive, each))
    rule = "(amount > 100 OR score >= threshold)" if alerts else "score >= threshold"
    assert counted == len(query(loop.archive, f"FROM scores WHERE NOT in_sample AND {rule}")) > 0
