"""A stream with links and aggregates keeps its guarantees, and takes a new aggregate as it runs."""

import asyncio
import re
from dataclasses import replace

import pyarrow.compute as pc
import pytest

from deftstream.models.core import ModelError
from deftstream.pipeline.checkpoints import snapshots
from deftstream.pipeline.engine import ActiveModels, Model
from deftstream.pipeline.maintenance import Backfill
from deftstream.pipeline.query import query
from deftstream.streams.datasets import CardRings
from tests.pipeline.checkpoints.steps import TREES, differences, fill, step
from tests.rig import Rig
from tests.support import aggregate, config_for, fit, reloaded, scores_of, stream_into

pytestmark = pytest.mark.slow

CARDS = aggregate("cards", "device", "distinct", "src", "2d")
OTHERS = [
    aggregate("payments", "device", "count", "", "20d"),
    aggregate("spent", "src", "sum", "amount", "7d"),
    aggregate("usual", ["dst", "ip"], "mean", "amount", "36h"),
    aggregate("most", "dst", "max", "amount", "3d"),
]


@pytest.fixture(scope="module")
def recording():
    """Rings that are labelled at once, so that few days are enough to learn from."""
    rings = CardRings(days=20, edges_per_day=800).record()
    labels = rings.labels.set_column(3, "known_at", rings.edges["time"])
    return replace(rings, labels=labels, preset=rings.preset | {"train": {"split": "10/4"}})


@pytest.fixture(scope="module")
def models(recording):
    """They are loaded under a config with no aggregates, which is the one that the tests use."""

    def trained(version, aggregates):
        config = config_for(recording, aggregates=aggregates, **TREES)
        return Model.load(fit(recording, config).files(), version, config_for(recording))

    return {"1": trained("1", OTHERS), "2": trained("2", [*OTHERS, CARDS])}


def assert_as_offline(archive, table, recording, model, windows):
    offline = scores_of(recording, config_for(recording), model)
    chosen = f'"window" BETWEEN {windows[0]} AND {windows[-1]}'
    stored = query(archive, f"SELECT score FROM {table} WHERE {chosen} ORDER BY time, id")
    assert stored["score"] == offline.filter(pc.field("window").isin(windows))["score"]


@pytest.mark.parametrize("snapshot_every", [5, 1_000])
def test_restarts_give_the_offline_scores_and_verify(
    archive, config, models, recording, monkeypatch, snapshot_every
):
    monkeypatch.setattr(snapshots, "SNAPSHOT_EVERY_STEPS", snapshot_every)
    span = config.spec.length * 3 // 2  # so every other restart finds an open window
    for start in range(config.spec.start(0), config.spec.start(9), span):
        archive.publish(step(archive, config, models["2"], recording, start, start + span))
    assert (archive.last().snapshot is None) == (snapshot_every == 1_000)
    assert_as_offline(archive, "scores", recording, models["2"], range(9))
    assert differences(archive, config, models) == []


def test_model_scores_the_same_whatever_the_config_later_says(config, models, recording):
    changed = config_for(recording, aggregates=[CARDS | {"by": "ip", "over": "1h"}])
    model = Model.load(models["2"].files(), "2", changed)
    assert scores_of(recording, changed, model) == scores_of(recording, config, models["2"])


def test_model_with_an_unknown_function_is_refused(config, models):
    files = models["2"].files()
    files["card.json"] = files["card.json"].replace(b"=distinct-", b"=median-")
    with pytest.raises(ModelError, match="upgrade deftstream"):
        Model.load(files, "2", config)


def test_challenger_with_a_new_aggregate_shadows_and_is_promoted(
    archive, config, models, recording
):
    stream = Backfill(archive, config, models["1"], alerts=True, windows_at_once=1)
    checkpointed, engine = stream.checkpointed, stream.checkpointed.engine
    for pending in stream.run(recording, close_all=True):
        closed = [each.window.index for each in pending.results]
        if 7 in closed:
            checkpointed.prepare_for(models["2"])
            engine.challenger = engine.warmed(models["2"], alerts=False)
        elif 11 in closed:
            checkpointed.serve(engine.warmed(models["2"]))
            engine.challenger = None
    assert_as_offline(archive, "scores", recording, models["1"], range(12))
    assert_as_offline(archive, "shadow_scores", recording, models["2"], range(8, 12))
    assert_as_offline(archive, "scores", recording, models["2"], range(12, 20))
    assert differences(archive, config, models) == []


def test_aggregate_that_retention_cut_short_says_so_and_verifies(
    archive, models, recording, caplog
):
    config = config_for(recording, storage={"retention": "2d"})
    fill(archive, config, models["1"], recording, range(6))
    fill(archive, config, models["2"], recording, range(6, 9))
    assert re.search("'aggregate-distinct-src.*', which begins only at window", caplog.text)
    assert differences(archive, config, models) == []


def test_alerts_name_the_aggregate(archive, recording):
    """The paper's features know nothing of links, so only the aggregate shows a ring."""
    config = config_for(recording, history={"features": "paper"}, aggregates=[CARDS], **TREES)
    alerts = stream_into(archive, recording, config, reloaded(fit(recording, config), config))
    reasons = [each for alert in alerts for each in alert["reasons"]]
    texts = [each["text"] for each in reasons if each["code"] == "edge.aggregate.cards"]
    sentence = r"\d+ distinct payers used this device in 2 days \(typical: 1\)"
    assert texts and all(re.fullmatch(sentence, each) for each in texts)


def test_challenger_with_a_new_aggregate_joins_a_running_worker(
    cluster, stream, models, recording, tmp_path
):
    rig = Rig(cluster, stream, recording, models["1"], tmp_path / "archive")
    rig.active_models = active = ActiveModels(models["1"])

    async def scenario(running):
        await asyncio.to_thread(rig.replay, range(4))
        await rig.commits(running, lambda commit: commit.progress.first_open == 4)
        active.challenger = models["2"]
        await asyncio.to_thread(rig.replay, range(4, 5))
        await rig.commits(running, lambda commit: "distinct" in " ".join(commit.components))
        await asyncio.to_thread(rig.replay, range(5, 8))
        await rig.commits(running, lambda commit: commit.progress.first_open == 8)

    rig.work_during(scenario)
    assert_as_offline(rig.archive, "scores", recording, models["1"], range(8))
    assert_as_offline(rig.archive, "shadow_scores", recording, models["2"], range(6, 8))
