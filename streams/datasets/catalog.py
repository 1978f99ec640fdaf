"""The sources that commands accept, by name."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from ..errors import ConfigError
from .card_rings import CardRings
from .fraud import read_bitcoin, read_elliptic, read_handbook
from .paper import generate_sbm, read_as_733, read_brain, read_reddit, read_uci
from .recording import Recording
from .simulated import Simulation

DATASETS: dict[str, Callable[[], Recording]] = {
    "bitcoin-otc": partial(read_bitcoin, "otc"),
    "bitcoin-alpha": partial(read_bitcoin, "alpha"),
    "elliptic": read_elliptic,
    "uci": read_uci,
    "as-733": read_as_733,
    "reddit": read_reddit,
    "sbm": generate_sbm,
    "brain": read_brain,
    "fraud-handbook": read_handbook,
    "simulated": Simulation().record,
    "card-rings": CardRings().record,
}


def users_file(name: str) -> Path | None:
    """The path that a command's SOURCE names, if it is an existing file and no dataset's name."""
    path = Path(name)
    return path if name not in DATASETS and path.exists() else None


def open_source(name: str) -> Recording:
    """Load a dataset by its name."""
    if name not in DATASETS:
        raise ConfigError(
            f"{name!r} is not a known source, and there is no such file. Name a CSV, JSON Lines "
            f"or Parquet file, or one of: {', '.join(DATASETS)}."
        )
    return DATASETS[name]()
