"""Training and the gate meet a window that is past `window.max_edges` as the worker does."""

from itertools import chain

import numpy as np
import pytest

from deftstream.models.core import score_sequence
from deftstream.pipeline.archive import Archive
from deftstream.pipeline.lifecycle.retraining import RetrainingDataset
from deftstream.pipeline.lifecycle.training import RecordedTrainingSource, prepare
from tests.support import backfill, by_account, config_for, fit, scores_of


@pytest.fixture(scope="module", params=["edge", "node"])
def in_parts(request, recording):
    """A source, a config that cuts its windows into three, a model, and the engine's scores."""
    source = recording if request.param == "edge" else by_account(recording)
    sections = {"stream": {"task": request.param}, "train": {"epochs": 1}}
    config = config_for(source, **sections, window={"max_edges": 120})
    model = fit(source, config)
    return source, config, model, scores_of(source, config, model)


def test_training_examples_score_as_the_engine_does(in_parts, tmp_path):
    source, config, model, served = in_parts
    examples = prepare(RecordedTrainingSource(source, config.spec), config, tmp_path, test=True)
    assert max(each.snapshot.edge_index.shape[1] for each in examples.train) <= 120
    scored = score_sequence(
        model.detector.scorer, chain(examples.train, examples.validation, examples.test)
    )
    logits = np.concatenate([logits[each.scored] for each, logits, _ in scored])
    scores = model.detector.operating_point.probabilities(logits)
    np.testing.assert_allclose(np.sort(scores), np.sort(served["score"]), rtol=1e-4)


def test_the_gate_scores_as_the_engine_does(in_parts, tmp_path):
    source, config, model, served = in_parts
    archive = Archive(str(tmp_path / "archive"), config.axis)
    backfill(archive, source, config, model, close_all=True)
    (tmp_path / "examples").mkdir()
    rows = RetrainingDataset(archive, config, tmp_path / "examples").score(model, range(5, 9))
    expected = [each["score"] for each in served.to_pylist() if 5 <= each["window"] < 9]
    scores = np.concatenate([rows.scores, rows.missing_scores])
    assert len(scores) + len(rows.withheld_alerts) == len(expected)
    assert np.isclose(scores[:, None], expected, rtol=1e-5, atol=0).any(1).all()


def test_an_arrival_model_has_the_same_rows_whatever_the_parts(recording, tmp_path):
    def rows(max_edges):
        config = config_for(recording, window={"max_edges": max_edges})
        (folder := tmp_path / str(max_edges)).mkdir()
        examples = prepare(RecordedTrainingSource(recording, config.spec), config, folder)
        for window, arrival in zip(examples.train, examples.arrival.train, strict=True):
            np.testing.assert_array_equal(window.y, arrival.y)
        return np.concatenate([each.snapshot.rows("edge") for each in examples.arrival.train])

    np.testing.assert_array_equal(rows(120), rows(1_000))
