"""The contract that every scorer in `SCORERS` keeps, on both tasks."""

from copy import deepcopy
from dataclasses import astuple, replace

import numpy as np
import pytest
import torch

from deftstream.models.core import SCORERS, ModelError, OperatingPoint, pr_auc
from deftstream.models.scorers import Detector
from deftstream.models.scorers.deft import DeftScorer
from tests.models import synthetic


@pytest.fixture(scope="module", params=[(k, t) for k in SCORERS for t in ("edge", "node")], ids=str)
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


def test_scoring_is_repeatable_and_changes_neither_the_state_nor_the_window(job, detector, unseen):
    scorer, snapshot = detector.scorer, unseen.snapshot
    _, state = scorer.logits(snapshot, {})
    state_before, snapshot_before = deepcopy(state), deepcopy(snapshot)
    logits, _ = scorer.logits(snapshot, state)
    scorer.evolve(snapshot, state)
    scorer.contributions(snapshot.rows(job.task), detector.typical, state, 1)
    assert (logits.shape, logits.dtype) == (unseen.y.shape, np.float32)
    np.testing.assert_array_equal(scorer.logits(snapshot, state)[0], logits)
    torch.testing.assert_close(state, state_before, rtol=0, atol=0)
    np.testing.assert_equal(astuple(snapshot), astuple(snapshot_before))


def test_evolving_through_windows_gives_the_scores_that_scoring_them_does(job, detector, unseen):
    scorer, scored, evolved = detector.scorer, {}, {}
    for example in job.validation:
        _, scored = scorer.logits(example.snapshot, scored)
        evolved = scorer.evolve(example.snapshot, evolved)
    expected, _ = scorer.logits(unseen.snapshot, scored)
    np.testing.assert_allclose(scorer.logits(unseen.snapshot, evolved)[0], expected, atol=1e-4)


def test_a_rows_contributions_do_not_depend_on_the_other_rows(job, detector, unseen):
    _, state = detector.score(unseen.snapshot, {})
    rows = unseen.snapshot.rows(job.task)
    together = detector.scorer.contributions(rows, detector.typical, state, 1)
    alone = detector.scorer.contributions(rows[7:8], detector.typical, state, 1)
    assert np.isfinite(together).all()
    np.testing.assert_allclose(alone[0], together[7], atol=1e-4)


def test_fitting_from_a_network_leaves_that_network_alone(job, detector, tmp_path):
    before = files(detector, tmp_path / "before")
    Detector.fit(replace(job, start=detector.network, fit=replace(job.fit, epochs=1)))
    assert files(detector, tmp_path / "after") == before


def test_calibration_scores_each_shard_from_its_own_state(job):
    train, validation = synthetic.sharded(job.train), synthetic.sharded(job.validation)
    brief = replace(job.fit, epochs=3, refit=False)
    detector = Detector.fit(replace(job, train=train, validation=validation, fit=brief))
    labels, logits = synthetic.served_by_shard(detector.scorer, train, validation)
    expected, found = OperatingPoint.fit(labels, logits, job.fit.targets), detector.operating_point
    assert (found.slope, found.threshold) == pytest.approx((expected.slope, expected.threshold))


@pytest.mark.parametrize("refit", [False, True])
@pytest.mark.parametrize("scorer", SCORERS)
def test_chargebacks_and_verdicts_alone_give_a_sane_alert_rate_and_probabilities(scorer, refit):
    if "trees" in scorer:
        pytest.importorskip("xgboost")
    full = synthetic.rare_fraud_job(scorer=scorer, refit=refit)
    job = synthetic.partly_labelled(
        full, synthetic.LABEL_MIXES["chargebacks and a small random audit"]
    )
    detector = Detector.fit(job)
    labels, logits = synthetic.served_by_shard(detector.scorer, full.train, full.validation)
    scores = detector.operating_point.probabilities(logits)
    alerts = scores >= detector.threshold
    assert alerts.mean() == pytest.approx(labels.mean(), rel=0.3)
    assert alerts[labels == 1].mean() > 0.7
    assert scores.mean() == pytest.approx(labels.mean(), rel=0.25 if refit else 0.05)
    assert detector.operating_point.validation["presumed_licit"] == 1


def test_refitting_learns_what_only_validation_shows_and_keeps_the_figures_that_were_unseen(job):
    def with_new_fraud(example):
        rows = example.snapshot.rows(job.task)
        return replace(example, y=np.where(rows[:, 1] > np.quantile(rows[:, 1], 0.7), 1, example.y))

    rng = np.random.default_rng(3)
    *later, test = (with_new_fraud(synthetic.window(rng, job.task, 300, 500)) for _ in range(5))
    first, again = (
        Detector.fit(replace(job, validation=later, fit=replace(job.fit, epochs=50, refit=refit)))
        for refit in (False, True)
    )
    before, after = (pr_auc(test.y, each.score(test.snapshot, {})[0]) for each in (first, again))
    assert after > before
    assert replace(again.operating_point, bias=0) == replace(first.operating_point, bias=0)


def test_a_network_that_refitting_would_spoil_stays_as_it_was():
    job = synthetic.job("edge", scorer="deft")
    first = DeftScorer.fit(job)
    unstable = replace(job, fit=replace(job.fit, learning_rate=3.0))
    assert first.refit(unstable) is first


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
    assert loaded.operating_point == detector.operating_point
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


@pytest.mark.gpu
def test_gpu_trains():
    detector = Detector.fit(synthetic.job(device="cuda"))
    assert torch.cuda.max_memory_allocated() > 0 and detector.scorer.network.device.type == "cpu"
    assert detector.operating_point.validation["pr_auc"] > 0.8
