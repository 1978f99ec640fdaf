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


def test_preview_of_whole_windows_is_their_final_score_and_changes_nothing(
    recording, model, windows
):
    engine = engine_after(config := config_for(recording), model, windows[:10])
    final = scores_of(recording, config, model)
    recent = [each.window for each in engine.samples["v2"]]
    assert preview(engine, windows[10:12], {0: 3_100}) == final[3_100:3_600]
    assert [each.window for each in engine.samples["v2"]] == recent
    assert engine.step(windows[10]).scores == final[3_000:3_300]


def test_preview_is_from_the_graph_so_far(recording, model, windows):
    engine = engine_after(config_for(recording), model, windows[:10])
    so_far = replace(windows[10], edges=windows[10].edges[:120])
    early = preview(engine, [so_far], {0: 3_100})
    assert len(preview(engine, [so_far], {0: 3_120, 1: 0})) == 0
    assert early == engine.fork().step(so_far).scores[100:]
    final = engine.step(windows[10]).scores[100:120]
    assert np.all(columns.array(early, "score") != columns.array(final, "score"))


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
    engine = engine_after(config_for(recording, window={"max_edges": 100}), model, [])
    early = preview(engine, windows[:1], {0: 150})
    assert early == engine.step(replace(windows[0], edges=windows[0].edges[200:])).scores
