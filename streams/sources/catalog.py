"""The sources that commands accept, by name."""

from collections.abc import Callable

from ..errors import ConfigError
from .bitcoin import read_bitcoin_otc
from .elliptic import read_elliptic
from .recording import Recording
from .simulated import Simulation

DATASETS: dict[str, Callable[[], Recording]] = {
    "bitcoin-otc": read_bitcoin_otc,
    "elliptic": read_elliptic,
    "simulated": Simulation().record,
}


def open_source(name: str) -> Recording:
    if name not in DATASETS:
        raise ConfigError(f"{name!r} is not a known source. Choose one of: {', '.join(DATASETS)}.")
    return DATASETS[name]()
