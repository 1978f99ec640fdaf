"""One contract, for every scorer and both tasks."""

from typing import get_args

import numpy as np
import pytest
import torch

from deftstream.models.core.errors import ModelError
from deftstream.models.core.metrics import pr_auc
from deftstream.models.core.settings import ScorerName
from deftstream.models.scorers.detector import Detector
from tests.models import synthetic


@pytest.fixture(
    scope="module", params=[(k, t) for k in get_args(ScorerName) for t in ("edge", "node")], ids=str
)
def job(request):
    scorer, task = request.param
    if "trees" in scorer:
        pytest.importorskip("xgboost")
    return synthetic.job(task, scorer=scorer)


@pytest.fixture(scope="module")
def detector(job):
    return Detector.fit(job)


@pytest.fixture
def unseen(job):
    return synthetic.window(np.random.default_rng(1), job.task, nodes=300, edges=500)


def files(detector, folder):
    folder.mkdir()
    detector.save(folder)
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_the_feature_that_decides_contributes_most_to_an_alert(job, detector, unseen):
    scores, state = detector.score(unseen.snapshot, {})
    rows = unseen.snapshot.rows(job.task, np.flatnonzero(scores >= detector.threshold))
    contributions = detector.scorer.contributions(rows, detector.typical, state, 1)
    assert contributions.shape == rows.shape
    assert np.mean(contributions.argmax(1) == (5 if job.task == "edge" else 0)) > 0.9


def test_it_learns_and_its_scores_are_about_as_high_as_the_rate(detector, unseen):
    scores, _ = detector.score(unseen.snapshot, {})
    assert pr_auc(unseen.y, scores) > 0.8
    assert scores.mean() == pytest.approx(unseen.y.mean(), abs=0.08)


def test_same_window_and_state_give_equal_scores(detector, unseen):
    _, state = detector.score(unseen.snapshot, {})
    np.testing.assert_array_equal(*(detector.score(unseen.snapshot, state)[0] for _ in range(2)))


def test_same_seed_gives_the_same_files_and_another_does_not(job, detector, tmp_path):
    again, other = (
        Detector.fit(synthetic.job(job.task, scorer=job.fit.scorer, seed=n)) for n in (0, 1)
    )
    assert (
        files(again, tmp_path / "a")
        == files(detector, tmp_path / "b")
        != files(other, tmp_path / "c")
    )


def test_saved_as_text_and_safetensors_it_scores_the_same(detector, unseen, tmp_path):
    names = files(detector, tmp_path / "model")
    loaded = Detector.load(tmp_path / "model", "cpu")
    assert all(name.endswith((".json", ".safetensors")) for name in names)
    assert loaded.point == detector.point
    np.testing.assert_array_equal(
        *(each.score(unseen.snapshot, {})[0] for each in (loaded, detector))
    )


@pytest.mark.parametrize("kept", [0, 0.5])
def test_any_damaged_file_is_refused(detector, tmp_path, kept):
    for name, content in files(detector, folder := tmp_path / "model").items():
        (folder / name).write_bytes(content[: int(len(content) * kept)])
        with pytest.raises(ModelError, match="damaged"):
            Detector.load(folder, "cpu")
        (folder / name).write_bytes(content)


@pytest.mark.parametrize(("nodes", "edges"), [(0, 0), (1, 0), (1, 1), (2, 5_000)])
def test_extreme_window_gets_a_probability_for_each_row(job, detector, nodes, edges):
    example = synthetic.window(np.random.default_rng(2), job.task, nodes, edges)
    example.snapshot.x[:1] = [np.nan, 3e38, -3e38, 0, np.nan]
    scores, _ = detector.score(example.snapshot, {})
    assert scores.shape == example.y.shape
    assert ((scores >= 0) & (scores <= 1)).all()


@pytest.mark.gpu
def test_gpu_scores_as_the_cpu_does(detector, unseen, tmp_path):
    detector.save(tmp_path)
    on_gpu, states = Detector.load(tmp_path, "auto"), [{}, {}]
    for _ in range(5):
        results = [
            each.score(unseen.snapshot, s)
            for each, s in zip((detector, on_gpu), states, strict=True)
        ]
        scores, states = zip(*results, strict=True)
        np.testing.assert_allclose(*scores, atol=1e-4)
    assert all(each.device.type == "cuda" for each in states[1].values())


@pytest.mark.gpu
def test_gpu_trains():
    detector = Detector.fit(synthetic.job(device="cuda"))
    assert next(detector.scorer.network.parameters()).device == torch.device("cuda:0")
    assert detector.point.validation["pr_auc"] > 0.8
