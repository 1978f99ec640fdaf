"""What each part of the second stage adds. Run with `--chaos -s` for the docs' table.

Quick trees are the first stage, and the figures are of the validation windows.
"""

from dataclasses import replace

import numpy as np
import pytest

from deftstream.models.core import correct_labels
from deftstream.models.deft import LAYER
from deftstream.models.scorers import (
    BlendedCorrector,
    DeftCorrector,
    Detector,
    SummedScoresCorrector,
)
from deftstream.pipeline.cli.options import open_with_source
from deftstream.pipeline.lifecycle.training import (
    RecordedTrainingSource,
    SecondStageTraining,
    job_for,
    prepare,
    with_delay_of,
)

SETTINGS = {
    "window": {"length": "1d"},
    "labels": {"file": {"delay": "14d"}},
    "train": {"split": "70/34", "scorer": "trees", "refit": False},
    "trees": {"rounds": 150, "learning_rate": 0.1},
    "arrival": {"enabled": False},
}
LAYERS = {
    "evolving wavelets": LAYER,
    "static wavelets": replace(LAYER, spectral="static"),
    "message passing alone": replace(LAYER, spectral="off"),
    "no graph layer": None,
}
SEEDS = 3


@pytest.mark.long
def test_the_second_stage_adds_to_the_first_and_beats_summed_scores(dataset, tmp_path):
    file = str(dataset("amlgentex") / "transactions.parquet")
    _, recording, config = open_with_source(tmp_path, file, SETTINGS)
    source = RecordedTrainingSource(recording, config.spec)
    examples = prepare(source, config := with_delay_of(source, config), tmp_path)
    job = correct_labels(
        job_for(examples.train, examples.validation, examples.validated, config)
    ).job
    detector, training = Detector.fit(job), SecondStageTraining(job, examples.evidence, config)
    first = [detector.score(each.snapshot, {})[0] for each in job.validation]

    def figures(name, seed):
        if name in LAYERS:
            corrector = DeftCorrector.fit(training.lessons, seed, LAYERS[name])
        else:
            kind = SummedScoresCorrector if name == "summed scores" else BlendedCorrector
            corrector = kind.fit(training.lessons, seed)
        point, stage = training.calibrated(corrector, detector.operating_point, first)
        return point.validation["pr_auc"], stage.operating_point.validation["pr_auc"]

    alone, means = detector.operating_point.validation["pr_auc"], {}
    print(f"\nthe first stage: {alone:.3f}")
    for name in (*LAYERS, "summed scores", "the default"):
        found = np.array([figures(name, seed) for seed in range(SEEDS)])
        means[name], spread = found.mean(0), found.std(0, ddof=1)
        print(f"{name}: at close and highest {means[name].round(3)} ± {spread.round(3)}")
    assert means["the default"][0] > alone + 0.03
    assert means["the default"][1] > means["summed scores"][1]
