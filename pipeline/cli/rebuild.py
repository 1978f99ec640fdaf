"""The `rebuild` command."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ...streams.errors import ConfigError
from .options import DEFAULT_HOME, HomeOption, JsonOption, open_home, open_initialised
from .terminal import progress, show

if TYPE_CHECKING:
    from ..config.config import Config
    from ..config.home import Home


def rebuild(
    source: Annotated[Path, typer.Option("--from", metavar="HOME", help="The old home.")],
    window: Annotated[
        str | None,
        typer.Option(metavar="LENGTH", help="For a home with no config: the old one's, with this."),
    ] = None,
    home_dir: HomeOption = DEFAULT_HOME,
    as_json: JsonOption = False,
) -> None:
    """Fill a new home, with other windows or features, from an old one's archive."""
    old_home, old = open_initialised(source)
    if (home := open_home(home_dir)).folder.resolve() == old_home.folder.resolve():
        raise ConfigError("--from must name another home than --home, which is the new one.")
    if home.config_file.exists() == bool(window):
        raise ConfigError(
            f"Either give --window, or put a config in {home.folder}, such as a changed copy of "
            f"{old_home.config_file}."
        )
    if window:
        _copy_config(old_home, home, window)
    config = home.config()

    from ..archive.archive import Archive
    from ..registry.registry import Registry
    from ..runtime.rebuild import Rebuild

    model = Registry(home, config).serving() if home.has_registry(config) else None
    archives = (
        Archive(old_home.archive_uri(old), old.axis),
        Archive(home.archive_uri(config), config.axis),
    )
    job = Rebuild(archives[0], old, archives[1], config, model)
    with progress("Reading commits") as advance:
        for done, total in job.run():
            advance(done, total)
    counts = {name: job.counts[name] for name in ("edges", "nodes", "labels", "windows")}
    notes = job.notes + _left_to_do(old_home, old, home, config)
    if model is None:
        command = shlex.join(["deftstream", "train", "--promote", "--home", str(home_dir)])
        notes.append(f"Next, make a model for the new settings: {command}")
    text = f"Rebuilt: {', '.join(f'{name} {count:,}' for name, count in counts.items())}."
    show(counts | {"notes": notes}, as_json, "\n".join([text, *notes]))


def _copy_config(old: "Home", new: "Home", window: str) -> None:
    from ..config.reading import merge, read_file

    settings, _ = read_file(old.config_file)
    settings.get("storage", {}).pop("archive", None)
    settings.get("train", {}).pop("split", None)  # it counts windows of the old length
    new.write_config(merge(settings, {"window": {"length": window}}))


def _left_to_do(old_home: "Home", old: "Config", home: "Home", config: "Config") -> list[str]:
    from ..runtime.brokers import local_broker

    notes = []
    if old_home.rules_file(old).exists() and not home.rules_file(config).exists():
        notes.append(f"Copy {old_home.rules_file(old)} and its lists, if the rules are to go on.")
    if not config.kafka.bootstrap and (
        address := old.kafka.bootstrap or local_broker(old_home).bootstrap
    ):
        notes.append(
            f'The old stream\'s topics are on another broker: set kafka.bootstrap to "{address}".'
        )
    return notes
