from dataclasses import replace

import numpy as np
import pyarrow.compute as pc
import pytest

from deftstream.models.core import UNLABELLED, ModelError
from deftstream.pipeline.lifecycle.training import RecordedTrainingSource, prepare
from deftstream.streams.datasets.catalog import DATASETS
from deftstream.streams.errors import ConfigError
from tests.support import STEPS, config_for, config_of, fit, recording_of

pytestmark = pytest.mark.slow


def flipped(recording, rows):
    labels = pc.if_else(rows, pc.subtract(1, recording.labels["label"]), recording.labels["label"])
    return replace(recording, labels=recording.labels.set_column(2, "label", labels.cast("int8")))


def test_flipping_every_test_label_changes_no_byte_of_the_model(recording, model):
    config = config_for(recording)
    in_test = pc.greater_equal(recording.edges["time"], config.spec.start(9))
    again = fit(flipped(recording, in_test), config)
    assert again.files() == model.files()


def test_labels_known_after_the_first_test_window_are_not_used(recording, model):
    config, known_at = config_for(recording), recording.labels["known_at"]
    first = model.files()
    late = fit(flipped(recording, pc.greater_equal(known_at, config.spec.start(10))), config)
    timely = fit(flipped(recording, pc.greater_equal(known_at, config.spec.start(9))), config)
    assert late.files() == first != timely.files()


def test_node_counts_only_until_its_label_has_been_applied(tmp_path):
    config = config_of(STEPS, stream={"task": "node"}, train={"split": "2/2"})
    recording = recording_of(
        nodes=[("a", step, []) for step in range(4)], labels=[("node", "a", 1, 2)]
    )
    examples = prepare(RecordedTrainingSource(recording, config.spec), config, tmp_path)
    assert [each.y.item() for each in (*examples.train, *examples.validation)] == [
        1,
        1,
        UNLABELLED,
        UNLABELLED,
    ]
    assert not any(each.missing.any() for each in examples.validation)


@pytest.fixture(scope="module")
def reported(recording):
    """With labels only for the frauds, and for the largest payments, which a rule has flagged."""
    amounts = recording.edges["amount"].to_numpy()
    known = (recording.labels["label"].to_numpy() == 1) | (amounts > np.quantile(amounts, 0.95))
    return replace(recording, labels=recording.labels.filter(known))


@pytest.mark.parametrize("mature_after", [0, "2d"])
def test_chargebacks_and_verdicts_give_the_model_that_presuming_licit_gives(reported, mature_after):
    def detector(unlabelled):
        labels = {"unlabelled": unlabelled, "mature_after": mature_after}
        return fit(reported, config_for(reported, labels=labels, train={"split": "6/5"})).detector

    default, presuming = detector("unknown").operating_point, detector("licit").operating_point
    assert replace(default, validation={}) == replace(presuming, validation={})
    assert (default.validation["presumed_licit"], presuming.validation["presumed_licit"]) == (1, 1)
    assert default.validation["labelled_share"] < 0.1
    assert default.validation["alert_rate"] < 0.1


@pytest.mark.parametrize("command", [["train"], ["evaluate", "--baselines", "constant"]])
def test_user_is_told_of_biased_labels(cli, monkeypatch, mlflow_uri, stream, reported, command):
    cli.setenv({"DEFTSTREAM_STORAGE__MLFLOW": mlflow_uri, "DEFTSTREAM_STREAM__NAME": stream})
    cli.setenv({"DEFTSTREAM_TREES__ROUNDS": "5"})
    monkeypatch.setitem(DATASETS, "simulated", lambda: reported)
    result = cli.run(*command, "simulated", "--scorer", "trees", "--split", "6/7")
    assert result.code == 0, result.err
    assert "Frauds take up to about 3d to be reported" in result.err
    assert result.err.count("rows are presumed licit") == 1


def test_split_that_is_too_long_is_refused(recording):
    with pytest.raises(ConfigError, match="needs 21 windows, but simulated spans 20"):
        fit(recording, config_for(recording, train={"split": "20/1"}))


def test_one_class_is_refused(recording):
    licit = replace(recording, labels=recording.labels.filter(pc.field("label") == 0))
    with pytest.raises(ModelError, match="training windows hold 0 illicit"):
        fit(licit, config_for(recording))
