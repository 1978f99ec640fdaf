"""Send transactions to deftstream, and read its scores. Importing this does not import torch.

The names below are the public interface. Other modules may change between releases.
"""

from typing import TYPE_CHECKING, Any

from .errors import BrokerError, DeftstreamError
from .kafka.security import Security
from .records.types import Alert, Edge, Label, Node, Reason, Score

if TYPE_CHECKING:
    from .kafka.clients import Producer, ScoreConsumer

__all__ = [
    "Alert",
    "BrokerError",
    "DeftstreamError",
    "Edge",
    "Label",
    "Node",
    "Producer",
    "Reason",
    "Score",
    "ScoreConsumer",
    "Security",
]


def __getattr__(name: str) -> Any:
    # Every command imports this package, and most have no use for a Kafka client.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from .kafka import clients

    return getattr(clients, name)
