from dataclasses import dataclass

import pytest

from deftstream.pipeline.archive import Archive
from deftstream.pipeline.config import Config, Home, merge
from deftstream.pipeline.lifecycle.registry import Registry
from deftstream.streams.datasets import Simulation
from tests.support import backfill, config_for, register, until

QUICK = {"train": {"epochs": 4, "learning_rate": 0.01}, "retrain": {"windows": 20}}


@pytest.fixture(scope="session")
def world():
    """Its launderers keep to their ways until day 40."""
    return Simulation(days=80, edges_per_day=400).record()


@dataclass
class Loop:
    """A stream with all that a trainer needs."""

    home: Home
    config: Config
    registry: Registry
    archive: Archive


@pytest.fixture
def loop(tmp_path, world, model, stream, mlflow_uri):
    """Makes a stream whose champion, `model`, has scored the first so many days of `world`."""

    def make(days, **sections):
        home = Home(tmp_path)
        own = {"stream": {"name": stream}, "storage": {"mlflow": mlflow_uri}}
        config = config_for(world, **merge(QUICK, own, sections))
        registry, archive = Registry(home, config), Archive(home.archive_uri(config), config.axis)
        registry.promote(register(registry, model))
        if days:
            backfill(
                archive, until(world, config, days), config, registry.champion(), close_all=True
            )
        return Loop(home, config, registry, archive)

    return make
