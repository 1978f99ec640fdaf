from dataclasses import replace

import numpy as np
import pytest

from deftstream.pipeline.engine import Engine, ServedModel, preview
from deftstream.streams.records import columns
from tests.support import config_for, fit, scores_of


@pytest.fixture
def windows(recording):
    return list(recording.windows(config_for(recording).spec))


def engine_after(config, model, windows):
    engine = Engine(config, ServedModel(model))
    for window in windows:
        engine.step(window)
    return engine


def test_previews_are_the_arrival_models_scores_and_change_nothing(recording, model, windows):
    config, unlabelled = config_for(recording), replace(recording, labels=recording.labels[:0])
    windows = list(unlabelled.windows(config.spec))
    engine = engine_after(config, model, windows[:10])
    at_arrival = scores_of(unlabelled, config, model.at_arrival())
    so_far = replace(windows[10], edges=windows[10].edges[:120])
    assert preview(engine, [so_far], {0: 3_100}) == at_arrival[3_100:3_120]
    assert len(preview(engine, [so_far], {0: 3_120, 1: 0})) == 0
    of_two = preview(engine, windows[10:12], {0: 3_100})
    assert of_two.select(["id", "window"]) == at_arrival[3_100:3_600].select(["id", "window"])
    assert of_two["score"].to_numpy() == pytest.approx(at_arrival["score"][3_100:3_600].to_numpy())
    assert engine.step(windows[10]).scores == scores_of(unlabelled, config, model)[3_000:3_300]


def test_without_an_arrival_model_a_preview_is_of_the_graph_so_far(recording, model, windows):
    engine = engine_after(config_for(recording), replace(model, arrival=None), windows[:10])
    so_far = replace(windows[10], edges=windows[10].edges[:120], labels=windows[10].labels[:0])
    assert preview(engine, [so_far], {0: 3_100}) == engine.step(so_far).scores[100:]


def test_node_task_previews_the_ends_of_the_new_edges(recording):
    accounts = recording.edges["dst"].unique()
    labels = columns.build(
        "labels",
        kind=["node"] * len(accounts),
        id=accounts,
        label=np.arange(len(accounts)) % 2,
        known_at=np.full(len(accounts), config_for(recording).spec.start(9)),
    )
    config = config_for(recording, stream={"task": "node"}, train={"epochs": 1})
    model, windows = fit(replace(recording, labels=labels), config), recording.windows(config.spec)
    window = next(windows)
    early = preview(engine_after(config, model, []), [window], {0: 298})
    ends = {row[end] for row in window.edges[298:].to_pylist() for end in ("src", "dst")}
    assert sorted(early["id"].to_pylist()) == sorted(ends)


def test_preview_of_an_oversized_window_sees_only_its_newest_edges(recording, model, windows):
    config = config_for(recording, window={"max_edges": 100})
    engine = engine_after(config, replace(model, arrival=None), [])
    early = preview(engine, windows[:1], {0: 150})
    assert early == engine.step(replace(windows[0], edges=windows[0].edges[200:])).scores
