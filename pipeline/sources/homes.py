"""Sets a home up for a source, and checks that a home's config suits the source to be read."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING

from ...streams.datasets import Recording
from ...streams.errors import ConfigError
from ..config import Config, Home, Settings, merge, to_config

if TYPE_CHECKING:
    from .guessing import Guess

log = logging.getLogger(__name__)


def initialise(
    home: Home, recording: Recording, overrides: Settings | None = None, *, replace: bool = False
) -> Settings:
    """Write the config file for a dataset, and return the settings that were chosen for it."""
    chosen = merge({"stream": {"source": recording.name}}, recording.preset)
    if merge(overrides or {}).get("window"):
        chosen.get("train", {}).pop("split", None)  # it counts windows of the preset's length
    chosen = merge(chosen, overrides or {})
    home.write_config(chosen, replace=replace)
    return chosen


def config_for_dataset(
    home: Home, recording: Recording, overrides: Settings | None = None
) -> Config:
    """The config under which a dataset is to be read. An empty home is initialised first."""
    if not home.config_file.exists():
        initialise(home, recording)
        log.info("Wrote %s for %s", home.config_file, recording.name)
    config = home.config(overrides)
    owner = config.stream.source or (config.edges.file.src and "your own files")
    _require_vacant(home, owner if owner != recording.name else "", recording.name)
    preset = to_config(merge(recording.preset), recording.name)
    for key, agrees in {
        "edges.message.time_unit": config.axis.stepped == preset.axis.stepped,
        "edges.links": config.edges.links == preset.edges.links,
        "edges.features": config.edge_features == preset.edge_features,
        "nodes.features": config.node_features == preset.node_features or not len(recording.nodes),
    }.items():
        if not agrees:
            raise ConfigError(
                f"{home.config_file}: {key} does not fit the files of {recording.name}. Use "
                f"another --home, or `deftstream init {recording.name} --force`."
            )
    return config


def config_for_file(home: Home, path: Path, overrides: Settings | None = None) -> Config:
    """The config under which a user's file is to be read. An empty home gets a guessed one."""
    if guessed := _guess_if_empty(home, path, overrides):
        home.write_config(guessed.settings)
        log.info("Wrote %s for %s. Check its guesses.", home.config_file, path)
        for note in guessed.notes:
            log.info("%s", note)
    config = home.config(overrides)
    _require_vacant(home, config.stream.source, path.name)
    file = config.edges.file
    if not (file.src and file.dst and file.time):
        raise ConfigError(
            f"{home.config_file} does not say how to read {path}. Set src, dst and time under "
            f"[edges.file], or replace it with `deftstream init {path} --force`."
        )
    if file.time_unit == "step" and not config.axis.stepped:
        raise ConfigError('edges.file.time_unit is "step", so edges.message.time_unit must be.')
    return config


def config_to_try(home: Home, path: Path, overrides: Settings) -> tuple[Config, list[str]]:
    """`config_for_file`, but an empty home stays so. With it come the notes on any guesses."""
    if guessed := _guess_if_empty(home, path, overrides):
        note = f"{home.folder} has no config, so this is how `deftstream init` would read it."
        return to_config(guessed.settings, "The command line"), [note, *guessed.notes]
    return config_for_file(home, path, overrides), []


def _guess_if_empty(home: Home, path: Path, overrides: Settings | None) -> "Guess | None":
    if home.config_file.exists() or home.config().edges.file.src:
        return None
    from .guessing import guess  # which imports DuckDB
    from .hints import Hints

    labels = merge(overrides or {}).get("labels", {}).get("file", {})
    try:
        return guess(path, Hints(labels=labels, normalise_ids=home.normalises_ids))
    except ConfigError as error:
        raise ConfigError(f"{error} Such flags go to `deftstream init {path}`.") from error


def _require_vacant(home: Home, owner: str, newcomer: str) -> None:
    if owner:
        raise ConfigError(
            f"{home.folder} is the home of {owner}, and a home holds one stream. "
            f"Give {newcomer} another with --home."
        )
