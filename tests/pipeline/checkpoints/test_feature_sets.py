"""Models of different feature sets on one stream. The paper's set keeps no state for pairs."""

import asyncio
from dataclasses import replace
from itertools import islice

import pyarrow.compute as pc
import pytest

from deftstream.models.core import ModelError
from deftstream.pipeline.checkpoints import snapshots
from deftstream.pipeline.config import merge
from deftstream.pipeline.engine import ActiveModels, Engine, Model, ServedModel
from deftstream.pipeline.features import FeatureSetV1, FeatureSetV2, PaperFeatures
from deftstream.pipeline.lifecycle.retraining import RetrainingDataset
from deftstream.pipeline.query import query
from deftstream.streams.records import columns
from tests.pipeline.checkpoints.steps import TREES, differences, fill
from tests.support import config_for, fit, scores_of

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def models(recording):
    def trained(version, features):
        config = config_for(recording, history={"features": features}, **TREES)
        return Model.load(fit(recording, config).files(), version, config_for(recording))

    return {"1": trained("1", "paper"), "2": trained("2", "v1"), "3": trained("3", "v2")}


@pytest.mark.parametrize("snapshot_every", [4, 1_000])
@pytest.mark.parametrize(("new", "id", "component"), [("2", "v1", "pairs"), ("3", "v2", "memory")])
def test_state_that_a_new_champion_needs_is_rebuilt_from_the_archive(
    archive, config, models, recording, monkeypatch, snapshot_every, new, id, component
):
    monkeypatch.setattr(snapshots, "SNAPSHOT_EVERY_STEPS", snapshot_every)
    assert fill(archive, config, models["1"], recording, range(6)).components == ("accounts",)
    last = fill(archive, config, models[new], recording, range(6, 9))
    assert (last.components, last.scoring.feature_set) == (("accounts", component), id)
    expected = scores_of(recording, config, models[new]).filter(pc.field("window").isin([6, 7, 8]))
    stored = query(archive, f"SELECT score FROM scores WHERE model = '{new}' ORDER BY time, id")
    assert stored["score"] == expected["score"]
    assert differences(archive, config, models) == []


@pytest.mark.parametrize(("new", "component"), [("2", "pairs"), ("3", "memory")])
def test_state_that_retention_cut_short_says_so_and_still_verifies(
    archive, models, recording, caplog, new, component
):
    config = config_for(recording, storage={"retention": "4d"})
    base = fill(archive, config, models["1"], recording, range(8)).base
    for window in range(8, 16):
        last = fill(archive, config, models[new], recording, [window])
        assert differences(archive, config, models) == []
    assert f"'{component}', which begins only at window {base.first_open}" in caplog.text
    assert last.base.first_open > 8
    assert last.base.complete_from[component] == base.first_open > 0


def test_each_set_in_use_is_computed_once_a_window(config, models, model, recording, monkeypatch):
    computed = []
    for kind in (FeatureSetV1, FeatureSetV2, PaperFeatures):
        compute = kind.compute
        monkeypatch.setattr(
            kind, "compute", lambda s, c, f=compute: computed.append(s.id) or f(s, c)
        )
    engine, windows = Engine(config, ServedModel(model)), recording.windows(config.spec)
    for challenger in models.values():
        engine.challenger = ServedModel(challenger, alerts=False)
        engine.step(next(windows))
    assert computed == ["v3", "paper", "v3", "v1", "v3", "v2"]


def test_samples_of_a_set_that_is_out_of_use_age_out(config, models, recording):
    engine, windows = Engine(config, ServedModel(models["2"])), recording.windows(config.spec)
    engine.challenger = ServedModel(models["1"], alerts=False)
    for n, window in enumerate(islice(windows, 6)):
        engine.step(window)
        engine.challenger = engine.challenger if n < 2 else None
        assert ("paper" in engine.samples) == (n < 5)


def test_the_gate_scores_each_model_with_its_own_set(archive, config, models, recording, tmp_path):
    fill(archive, config, models["1"], recording, range(14))
    dataset = RetrainingDataset(archive, config, tmp_path)
    for model in models.values():
        expected = scores_of(recording, config, model).filter(pc.field("window").isin([9, 10]))
        assert dataset.score(model, range(9, 11)).scores.tolist() == expected["score"].to_pylist()


def test_a_set_2_challenger_shadows_a_set_1_champion_and_takes_over_with_no_restart(rig, models):
    rig.active_models = active = ActiveModels(models["2"])

    async def replay(running, windows, until=None):
        await asyncio.to_thread(rig.replay, windows)
        await rig.commits(running, until or (lambda c: c.progress.first_open == windows.stop))

    async def scenario(running):
        await replay(running, range(8))
        active.challenger = models["3"]
        await replay(running, range(8, 9), lambda commit: "memory" in commit.components)
        await replay(running, range(9, 12))
        active.champion, active.challenger = models["3"], None
        await replay(running, range(12, 15))

    rig.work_during(scenario)
    expected = scores_of(rig.recording, rig.config, models["3"])
    for table, windows in (("shadow_scores", (10, 11)), ("scores", (13, 14))):
        sql = f'SELECT score FROM {table} WHERE "window" IN {windows} ORDER BY time, id'
        wanted = expected.filter(pc.field("window").isin(windows))
        assert query(rig.archive, sql)["score"] == wanted["score"]
    assert differences(rig.archive, rig.config, models) == []


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (b'"v1"', b'"v9"', "needs the feature set 'v9'; upgrade"),
        (b'"out_degree"', b'"outdegree"', "not those of the feature set 'v1'"),
    ],
)
def test_model_whose_features_are_unknown_is_refused(config, models, old, new, cause):
    files = models["2"].files()
    with pytest.raises(ModelError, match=cause):
        Model.load(files | {"card.json": files["card.json"].replace(old, new)}, "2", config)


def test_a_set_3_model_is_promoted_over_one_of_set_2_and_rolled_back_with_no_restart(rig):
    edges = rig.recording.edges
    channels = columns.by_row([pc.utf8_slice_codeunits(edges["dst"], -1).combine_chunks()])
    rig.recording = replace(
        rig.recording,
        edges=edges.set_column(edges.column_names.index("categories"), "categories", channels),
        preset=merge(rig.recording.preset, {"edges": {"categories": ["channel"]}}),
    )
    rig.configure()

    def trained(id):
        config = config_for(rig.recording, history={"features": id}, **TREES)
        return Model.load(fit(rig.recording, config).files(), id[1], rig.config)

    models = {id[1]: trained(id) for id in ("v2", "v3")}
    rig.active_models = active = ActiveModels(models["2"])

    async def scenario(running):
        for version, windows in (("2", range(8)), ("3", range(8, 13)), ("2", range(13, 17))):
            active.champion = models[version]
            for n in windows:
                await asyncio.to_thread(rig.replay, range(n, n + 1))
                await rig.commits(running, lambda last, n=n: last.progress.first_open > n)

    rig.work_during(scenario)
    for version, window in (("3", 12), ("2", 16)):
        expected = scores_of(rig.recording, rig.config, models[version])
        stored = query(rig.archive, f'FROM scores WHERE "window" = {window} ORDER BY time, id')
        assert stored["score"] == expected.filter(pc.field("window") == window)["score"]
    assert differences(rig.archive, rig.config, models) == []
