from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from deftstream.pipeline.lifecycle.evaluation import offline
from tests.support import config_for, recording_of, scores_of


def test_future_edges_and_labels_change_no_earlier_score(recording, model):
    config = config_for(recording)
    cut = config.spec.start(12)
    past = replace(
        recording,
        edges=recording.edges.filter(pc.field("time") < cut),
        labels=recording.labels.filter(pc.field("known_at") < cut),
    )
    whole = scores_of(recording, config, model)
    assert scores_of(past, config, model) == whole.filter(pc.field("window") < 12)


def test_order_of_the_rows_changes_no_score(recording, model):
    config, order = (
        config_for(recording),
        np.random.default_rng(0).permutation(len(recording.edges)),
    )
    shuffled = replace(
        recording, edges=recording.edges.take(order), labels=recording.labels.take(order)
    )
    assert scores_of(shuffled, config, model) == scores_of(recording, config, model)


def test_only_unseen_windows_alert(recording, model):
    scores = scores_of(recording, config_for(recording), model)
    assert scores["in_sample"] == pc.less(scores["window"], 6 + 3)
    high = np.asarray(scores["score"]) >= model.detector.threshold
    in_sample = np.asarray(scores["in_sample"])
    assert (high & in_sample).any()
    assert (high & ~in_sample).any()
    assert (np.asarray(scores["alert"]) == (high & ~in_sample)).all()


def test_window_with_only_labels_does_not_step_the_model(recording, model):
    config = config_for(recording)
    edges = [(str(day), "a", "b", config.spec.start(day), 1e30) for day in (0, 5)]
    stray = [("edge", "unknown", 1, config.spec.start(2))]
    outcomes = list(offline.score(recording_of(edges, stray), config, model))
    assert [each.summary is not None for each in outcomes] == [True, False, True]
    scores = pa.concat_tables(each.scores for each in outcomes)
    assert scores == scores_of(recording_of(edges), config, model)
    assert np.isfinite(scores["score"]).all()
