import gc
import weakref
from collections.abc import Sequence
from dataclasses import astuple, replace

import numpy as np
import pytest
import torch

from deftstream.models.core import (
    DiskDataset,
    Example,
    GraphSnapshot,
    fitting,
    pr_auc,
    score_sequence,
)
from deftstream.models.deft import Classifier, DeftEncoder, Graph
from deftstream.models.scorers import DeftScorer, NoGraphEncoder
from tests.models import networks, synthetic


@pytest.fixture(scope="module")
def scorer():
    return DeftScorer.fit(synthetic.job())


def windows(seed, count, **sizes):
    rng = np.random.default_rng(seed)
    return [synthetic.window(rng, **sizes) for _ in range(count)]


def test_training_stops_early_and_keeps_the_best_validation_epoch():
    epochs, job = [], synthetic.job(epochs=60, patience=3)
    rng = np.random.default_rng(0)
    noise = [Example(each.snapshot, rng.permutation(each.y)) for each in job.validation]
    fitted = DeftScorer.fit(replace(job, validation=noise, on_epoch=epochs.append))
    best = max(epochs, key=lambda epoch: epoch.validation)
    assert len(epochs) == best.number + 3 < 60
    served = list(score_sequence(fitted, [*job.train, *noise]))[len(job.train) :]
    labels, logits = map(np.concatenate, zip(*((e.y, x) for e, x, _ in served), strict=True))
    assert pr_auc(labels, logits) == pytest.approx(best.validation, abs=1e-4)


@pytest.mark.parametrize("shards", [[0] * 10, [0] * 5 + [1] * 5, [0, 1, 2, 0, 0] * 2], ids=str)
@pytest.mark.parametrize("unroll", [1, 2, 5])
def test_each_training_step_meets_the_state_that_serving_would(scorer, monkeypatch, unroll, shards):
    monkeypatch.setattr(fitting, "_SHUFFLE_BLOCK", 4)
    monkeypatch.setattr(scorer.network, "settings", replace(synthetic.SMALL, feature_dropout=0))
    train = [replace(each, shard=n) for each, n in zip(windows(0, 10), shards, strict=True)]
    met = {}

    def note(self, example, state):
        met[id(example)] = state.get("0.spatial")
        return None, state

    monkeypatch.setattr(Classifier, "loss", note)
    list(fitting._losses(scorer.network, train, unroll))
    scorer.network.eval()
    for shard in set(shards):
        own = [each for each in train if each.shard == shard]
        assert met[id(own[0])] is None
        for example, (_, _, state) in zip(own[1:], score_sequence(scorer, own), strict=False):
            torch.testing.assert_close(met[id(example)], state["0.spatial"])


def test_each_shards_validation_follows_its_own_training_windows():
    job = synthetic.job()
    network, rng = networks.network(synthetic.SMALL), np.random.default_rng(0)
    noise = [Example(each.snapshot, rng.permutation(each.y)) for each in job.validation]
    train, validation, epochs = synthetic.sharded(job.train), synthetic.sharded(noise), []
    fitting.fit(network, train, validation, replace(job.fit, epochs=1), epochs.append)
    labels, logits = synthetic.served_by_shard(DeftScorer(network), train, validation)
    assert epochs[0].validation == pytest.approx(pr_auc(labels, logits), abs=1e-6)


def test_disk_dataset_keeps_every_field(tmp_path):
    dataset, examples = DiskDataset(Example, tmp_path), synthetic.sharded(windows(0, 2))
    examples[0] = replace(examples[0], withheld=examples[0].y == 0)
    for example in examples:
        dataset.append(example)
    np.testing.assert_equal(list(map(astuple, dataset)), list(map(astuple, examples)))


def test_training_holds_only_a_few_windows_of_a_disk_dataset(tmp_path):
    dataset, alive, most = DiskDataset(Example, tmp_path), weakref.WeakValueDictionary(), []
    for example in windows(0, 30):
        dataset.append(example)

    class Watched(Sequence):
        def __init__(self, examples):
            self.examples = examples

        def __len__(self):
            return len(self.examples)

        def __getitem__(self, index):
            if isinstance(index, slice):
                return Watched(self.examples[index])
            example = self.examples[index]
            alive[len(most)] = example.snapshot.x
            most.append(len(alive))
            return example

    gc.collect()
    DeftScorer.fit(
        replace(
            synthetic.job(epochs=2), train=Watched(dataset[:24]), validation=Watched(dataset[24:])
        )
    )
    assert len(most) > 100
    assert max(most) <= 4


def test_same_window_after_two_histories_has_other_weights_filters_and_scores(scorer):
    [window] = windows(9, 1)
    (_, logits, state), (_, other_logits, other_state) = (
        list(score_sequence(scorer, [*windows(seed, 3), window]))[-1] for seed in (1, 2)
    )
    assert np.abs(logits - other_logits).max() > 1e-3
    for name in ("0.spatial", "0.spectral", "0.filters"):
        assert (state[name] - other_state[name]).abs().max() > 1e-4


@pytest.mark.long
def test_scores_are_finite_and_stable_after_10_000_windows(scorer):
    cycle, last = windows(3, 20, nodes=12, edges=20), {}
    for n, (_, logits, state) in enumerate(score_sequence(scorer, cycle * 500)):
        assert np.isfinite(logits).all()
        if n in (199, 9_999):
            last[n] = logits, state["0.spatial"]
    np.testing.assert_allclose(last[9_999][0], last[199][0], atol=1e-3)
    assert last[9_999][1].abs().max() <= 1
    assert torch.linalg.matrix_rank(last[9_999][1]) > 6


def test_three_classes_are_told_apart():
    fitted = DeftScorer.fit(synthetic.job("node", classes=3, epochs=15))
    [unseen] = windows(1, 1, task="node", nodes=300, classes=3)
    assert np.mean(fitted.logits(unseen.snapshot, {})[0].argmax(1) == unseen.y) > 0.75


def heterophilic(rng, pairs=60):
    """Every edge joins the two classes: the end with the greater value is illicit.

    A node's own value says next to nothing, and the two ends have the same mean.
    """
    level, sign = rng.uniform(-1, 1, pairs), np.tile([1, -1], pairs)
    x = (level.repeat(2) + 0.1 * sign)[:, None].astype(np.float32)
    edge_index = np.arange(2 * pairs).reshape(-1, 2).T.copy()
    return Example(
        GraphSnapshot(x, edge_index, np.empty((pairs, 0), np.float32)), (sign > 0).astype(np.int8)
    )


class LowPass(torch.nn.Module):
    """A two-layer GCN."""

    reads_memory = False
    input_layer = property(lambda self: self.layers[0])

    def __init__(self, features, settings):
        super().__init__()
        self.layers = torch.nn.ModuleList(
            torch.nn.Linear(n, settings.hidden) for n in (features, settings.hidden)
        )

    def forward(self, x, edge_index, state, gap):
        for layer in self.layers:
            x = layer(Graph(edge_index, len(x)).propagate(x)).relu()
        return x, state

    def evolve(self, x, edge_index, state, gap):
        return state


@pytest.mark.long
def test_heterophilic_task_is_learnt_by_deft_and_not_by_a_low_pass_network():
    rng = np.random.default_rng(0)
    *train, validation, test = (heterophilic(rng) for _ in range(14))

    def quality(encoder=DeftEncoder, **deft):
        job = synthetic.job("node", deft=replace(synthetic.SMALL, **deft), epochs=25, patience=25)
        fitted = DeftScorer.fit(replace(job, train=train, validation=[validation]), encoder)
        return pr_auc(test.y, fitted.logits(test.snapshot, {})[0])

    assert quality() > 0.95
    assert quality(spatial=False, aggregator="mlp") > 0.95  # by its wavelets alone
    assert quality(NoGraphEncoder) < 0.7
    assert quality(LowPass) < 0.7


def test_sparsity_silences_the_features_that_tell_nothing():
    def noise_over_signal(sparsity):
        job = synthetic.job(deft=replace(synthetic.SMALL, sparsity=sparsity), patience=8)
        norms = DeftScorer.fit(job).network.encoder.input_layer.weight.norm(dim=0)
        return (norms[1:].mean() / norms[0]).item()

    assert noise_over_signal(1) < noise_over_signal(0) / 2
