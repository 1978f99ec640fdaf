from dataclasses import replace

import numpy as np
import pytest

from deftstream.models.core import UNLABELLED, ModelError, correct_labels
from tests.models import synthetic
from tests.models.synthetic import LABEL_MIXES, partly_labelled, rare_fraud_job

FULL = rare_fraud_job()


def labels_of(examples):
    return np.concatenate([each.y for each in examples])


def common_fraud(seed, task):
    """A window in which a fifth is illicit, which is suspect in labels that are few."""
    return synthetic.window(np.random.default_rng(seed), task, nodes=500, edges=500)


def assert_left_alone(job, caplog):
    corrected = correct_labels(job)
    assert corrected.job is job
    assert not corrected.presumed_licit
    assert not caplog.records


@pytest.mark.parametrize("mix", LABEL_MIXES)
def test_biased_labels_are_completed_and_one_warning_says_so(mix, caplog):
    job = partly_labelled(FULL, LABEL_MIXES[mix])
    corrected = correct_labels(job)
    for part in ("train", "validation"):
        given, used = (labels_of(getattr(each, part)) for each in (job, corrected.job))
        np.testing.assert_array_equal(used, given == 1)
    share = np.mean(labels_of(job.validation) != UNLABELLED)
    assert corrected.figures == {"labelled_share": share, "presumed_licit": 1}
    [warning] = caplog.messages
    assert "presumed licit, in this fit and in the model's figures" in warning


@pytest.mark.parametrize(
    "is_labelled",
    [
        lambda x, y, chance: chance <= 1,
        lambda x, y, chance: chance < 0.05,
        lambda x, y, chance: chance < 0.3,
        lambda x, y, chance: (x[:, 0] > 1) | (chance < 0.08),  # as in Elliptic
    ],
    ids=[
        "all",
        "a small random sample",
        "a large one",
        "a fifth, richer in fraud",
    ],
)
def test_labels_that_stand_for_the_rest_are_left_alone(is_labelled, caplog):
    assert_left_alone(partly_labelled(FULL, is_labelled), caplog)


def test_one_segments_labels_with_an_ordinary_base_rate_are_kept_with_a_warning(caplog):
    job = partly_labelled(FULL, lambda x, y, chance: x[:, 1] > 1.5)
    assert correct_labels(job).job is job
    [warning] = caplog.messages
    assert "unlike the rest" in warning and 'labels.unlabelled = "licit"' in warning


def test_validation_labels_that_are_merely_late_are_left_alone(caplog):
    full = replace(synthetic.job("node"), validation=[common_fraud(n, "node") for n in range(4)])
    earliest = partly_labelled(full, lambda x, y, chance: x[:, 1] > np.quantile(x[:, 1], 0.95))
    assert_left_alone(replace(full, validation=earliest.validation), caplog)


def test_drift_between_windows_with_more_and_fewer_labels_is_no_bias(caplog):
    full = replace(synthetic.job(), train=[common_fraud(n, "edge") for n in range(10)])
    dense, sparse = (partly_labelled(full, lambda x, y, c, s=s: c < s) for s in (0.3, 0.01))
    drifted = [
        replace(each, snapshot=replace(each.snapshot, edge_attr=each.snapshot.edge_attr + 5))
        for each in dense.train[:2]
    ]
    assert_left_alone(replace(full, train=[*drifted, *sparse.train[2:]]), caplog)


def test_random_accounts_that_recur_in_every_window_are_no_bias(caplog):
    full = replace(FULL, train=[common_fraud(0, "node")])
    [window] = partly_labelled(full, lambda x, y, chance: chance < 0.08).train
    assert_left_alone(replace(FULL, train=[window] * 10, validation=[window] * 4), caplog)


def test_verdicts_after_a_fully_labelled_past_are_completed_in_validation_only(caplog):
    live = partly_labelled(FULL, LABEL_MIXES["chargebacks and verdicts"])
    corrected = correct_labels(replace(FULL, validation=live.validation))
    assert corrected.job.train is FULL.train
    assert UNLABELLED not in labels_of(corrected.job.validation)
    assert "of the validation rows" in caplog.text


def test_withheld_rows_are_neither_counted_nor_presumed_licit():
    job = partly_labelled(FULL, LABEL_MIXES["chargebacks and verdicts"])
    *mature, last = job.validation
    immature = replace(
        last, y=np.full_like(last.y, UNLABELLED), withheld=np.ones_like(last.y, bool)
    )
    corrected = correct_labels(replace(job, validation=[*mature, immature]))
    assert (corrected.job.validation[-1].y == UNLABELLED).all()
    assert corrected.labelled_share == np.mean(labels_of(mature) != UNLABELLED)


def test_no_presumption_makes_up_for_validation_with_no_fraud():
    job = partly_labelled(FULL, LABEL_MIXES["chargebacks and verdicts"])
    cleared = partly_labelled(FULL, lambda x, y, chance: ~y & (chance < 0.01))
    with pytest.raises(ModelError, match="validation windows hold 0 illicit"):
        correct_labels(replace(job, validation=cleared.validation))


def test_more_than_two_classes_are_left_alone(caplog):
    job = partly_labelled(synthetic.job("node", classes=3), lambda x, y, chance: x[:, 1] > 1)
    assert_left_alone(job, caplog)
