from dataclasses import replace

import numpy as np
import pytest
import torch

from deftstream.models.core import ModelError, pr_auc
from tests.models import synthetic

pytest.importorskip("xgboost")

from deftstream.models.scorers import ARRIVAL, BlendScorer, Detector


def slanted(rng, edges=400):
    """Its boundary is along no axis, which few trees cannot follow."""
    example = synthetic.window(rng, edges=edges)
    return replace(example, y=(example.snapshot.edge_attr.sum(1) > 1.5).astype(np.int8))


@pytest.fixture(scope="module")
def detector():
    rng, job = np.random.default_rng(0), synthetic.job()
    *train, validation = (slanted(rng) for _ in range(4))
    job = replace(job, fit=replace(job.fit, scorer=ARRIVAL))
    return Detector.fit(replace(job, train=train, validation=[validation]))


@pytest.fixture
def unseen():
    return slanted(np.random.default_rng(1), 1_000)


def test_the_network_gets_a_share_where_it_helps(detector, unseen):
    scorer, rows = detector.scorer, unseen.snapshot.rows("edge")
    alone = replace(scorer, perceptron=None)
    assert pr_auc(unseen.y, scorer.logits_of(rows)) > pr_auc(unseen.y, alone.logits_of(rows))
    added = scorer.contributions(rows[unseen.y == 1], detector.typical, {}, 1)
    assert np.mean(added.argmax(1) >= 10) > 0.95  # the edge's own columns


def test_the_kernel_is_the_network_and_gives_a_row_the_same_bits_alone(detector, unseen):
    network, rows = detector.scorer.perceptron, unseen.snapshot.rows("edge")
    rows[0] = [np.nan, 3e38, -3e38, *rows[0, 3:]]
    layers, x = network.layers, torch.as_tensor(rows)
    with torch.no_grad():
        expected = layers(torch.cat([layers.scaler(x), x[:, layers.flagged].isnan()], 1))
    np.testing.assert_allclose(network.logits(rows), expected, atol=1e-4)
    singly = [detector.scorer.logits_of(rows[n : n + 1])[0] for n in range(50)]
    assert singly == detector.scorer.logits_of(rows)[:50].tolist()


def test_it_is_stored_whole_and_refused_without_its_network(detector, unseen, tmp_path):
    detector.save(tmp_path)
    both = (
        each.score(unseen.snapshot, {})[0] for each in (detector, Detector.load(tmp_path, "cpu"))
    )
    np.testing.assert_array_equal(*both)
    (tmp_path / "perceptron.safetensors").unlink()
    with pytest.raises(ModelError, match="damaged"):
        Detector.load(tmp_path, "cpu")


def test_a_blend_asks_its_trees_only_about_rows_above_its_floor():
    blend = replace(BlendScorer.fit(synthetic.job()), floor=-1.5)
    snapshot = synthetic.window(np.random.default_rng(1), nodes=300, edges=500).snapshot
    deft, trees, both = (each.logits(snapshot, {})[0] for each in (blend.deft, blend.trees, blend))
    low, high = deft <= -1.5, deft >= -0.5
    assert low.any() and high.any()
    np.testing.assert_array_equal(both[low], deft[low])
    np.testing.assert_allclose(both[high], (deft + trees)[high] / 2, atol=1e-5)
