"""Gives MLflow's own files to the model versions that were registered without them."""

import logging

from ...models.core import ModelError
from ...streams.errors import ConfigError
from ..config import Config, Home
from ..lifecycle.registry import Registry

log = logging.getLogger(__name__)


def add_flavours(home: Home, config: Config) -> list[str]:
    """Make an MLflow model of each version that is not one, and return those versions."""
    registry, added = Registry(home, config), []
    for each in registry.versions():
        if each.run_id and not registry.has_flavour(each.run_id):
            try:
                registry.load(each.version)
            except (ConfigError, ModelError) as error:
                log.warning("Passing over a version that cannot be loaded. %s", error)
                continue
            registry.store_flavour(each.run_id, each.version)
            added.append(each.version)
    return added
