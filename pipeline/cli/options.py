"""The arguments that several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from ...models.settings import ScorerName
from ...streams.errors import ConfigError

if TYPE_CHECKING:
    from ...streams.sources.recording import Recording
    from ..config.config import Config
    from ..config.reading import Settings
    from ..home import Home

DEFAULT_HOME = Path(".deftstream")
SOURCES = (
    "A dataset: bitcoin-otc, bitcoin-alpha, elliptic, fraud-handbook, reddit, simulated; "
    "or, for evaluate, uci, as-733, sbm, brain."
)

HomeOption = Annotated[
    Path,
    typer.Option(
        "--home",
        envvar="DEFTSTREAM_HOME",
        metavar="DIR",
        file_okay=False,
        help="The stream's folder.",
    ),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print one JSON document.")]
Source = Annotated[str, typer.Argument(metavar="SOURCE", help=SOURCES)]

SplitOption = Annotated[
    str | None,
    typer.Option(metavar="A/B", help="Train on the first A windows, validate on the next B."),
]
ScorerOption = Annotated[ScorerName | None, typer.Option(help="The kind of model.")]
FeaturesOption = Annotated[
    Literal["history", "paper"] | None,
    typer.Option(help="With paper, only degrees or the dataset's own features."),
]


def open_home(folder: Path) -> "Home":
    from ..home import Home

    return Home(folder.expanduser())


def open_with_source(
    folder: Path, source: str, overrides: "Settings | None" = None
) -> "tuple[Home, Recording, Config]":
    from ...streams.sources.catalog import open_source

    home, recording = open_home(folder), open_source(source)
    return home, recording, home.config_for(recording, overrides)


def open_initialised(folder: Path, overrides: "Settings | None" = None) -> "tuple[Home, Config]":
    """For commands that have no work to do in a folder that does not exist."""
    from ..config.reading import read_environment

    home = open_home(folder)
    if not home.folder.is_dir() and not read_environment():
        raise ConfigError(
            f"There is no home at {home.folder}. Name it with --home or DEFTSTREAM_HOME, "
            "or make one with `deftstream init SOURCE`."
        )
    return home, home.config(overrides)


def require_two_classes(recording: "Recording") -> None:
    if recording.classes > 2:
        raise ConfigError(
            f"{recording.name} has {recording.classes} classes, and a stream's labels have two. "
            "Use `deftstream evaluate`."
        )
