from pathlib import Path

import pytest

from deftstream.pipeline.config import Home
from deftstream.pipeline.lifecycle.registry import Registry
from deftstream.pipeline.lifecycle.retraining import backtest
from deftstream.streams.datasets import Simulation
from tests.support import config_for


@pytest.mark.long
def test_retraining_beats_the_frozen_model_and_leaves_no_model_behind(tmp_path):
    world = Simulation(days=48, edges_per_day=600).record()
    train = {"epochs": 6, "learning_rate": 0.01}
    retrain = {"windows": 14, "start": "champion", "follow_up_every": 8, "promote": "manual"}
    config = config_for(world, train=train, retrain=retrain)
    registry = Registry(Home(tmp_path), config)
    result = backtest(world, config, registry, seeds=1)

    [seed] = result.seeds
    assert world.preset["train"]["split"] == result.split
    assert 24 <= seed.alarms[0].window < seed.jobs[0].window
    assert "promoted" in [job.outcome for job in seed.jobs]
    frozen, retrained = result.last_quarter.frozen, result.last_quarter.retrained
    assert retrained > 2 * frozen
    assert result.won_back == (retrained - frozen) / (result.validation - frozen)
    assert Path(result.plot.removeprefix("file://")).read_bytes().startswith(b"\x89PNG")
    assert (registry.versions(), (tmp_path / "archive").exists()) == ([], False)
