import numpy as np
import pytest

from deftstream.models.core import pr_auc
from deftstream.streams.datasets import Simulation
from deftstream.streams.records import DAY
from tests.support import config_of, fit, scores_of


def test_seed_decides_the_stream():
    first, again, other = (Simulation(seed, days=4).record() for seed in (1, 1, 2))
    assert (first.edges, first.labels) == (again.edges, again.labels)
    assert first.edges != other.edges


def test_labels_are_rare_and_come_days_late(recording):
    delay = recording.labels["known_at"].to_numpy() - recording.edges["time"].to_numpy()
    assert delay.min() >= DAY
    assert 0.02 < recording.labels["label"].to_numpy().mean() < 0.08


@pytest.mark.long
def test_change_halfway_costs_a_frozen_model_a_fifth_of_pr_auc():
    simulation = Simulation()
    recording = simulation.record()
    config = config_of(recording.preset, train={"epochs": 8})
    scores = scores_of(recording, config, fit(recording, config))
    labels = recording.labels["label"].to_numpy()[scores["id"].to_numpy().astype(int) - 1]
    changed = scores["window"].to_numpy() >= simulation.change_day
    unseen = ~np.asarray(scores["in_sample"])
    before, after = (
        pr_auc(labels[part], scores["score"].to_numpy()[part])
        for part in (unseen & ~changed, changed)
    )
    assert before - after >= 0.2
