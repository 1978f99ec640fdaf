from .errors import BrokerError as BrokerError, DeftstreamError as DeftstreamError
from .kafka.clients import Producer as Producer, ScoreConsumer as ScoreConsumer
from .kafka.security import Security as Security
from .records.types import (
    Alert as Alert,
    Edge as Edge,
    Label as Label,
    Node as Node,
    Reason as Reason,
    Revision as Revision,
    Score as Score,
)
