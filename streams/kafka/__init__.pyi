from .clients import Producer as Producer, ScoreConsumer as ScoreConsumer
from .cluster import (
    Cluster as Cluster,
    TopicPartition as TopicPartition,
    durability_warnings as durability_warnings,
)
from .control import (
    RetrainRequestReader as RetrainRequestReader,
    declare_sharding as declare_sharding,
    send_request as send_request,
)
from .driver import Membership as Membership, PartitionKey as PartitionKey
from .native import (
    NativeProducer as NativeProducer,
    Record as Record,
    TopicFollower as TopicFollower,
)
from .publishing import (
    BatchProducer as BatchProducer,
    BestEffortProducer as BestEffortProducer,
    TransactionalProducer as TransactionalProducer,
)
from .replay import Replay as Replay
from .security import Security as Security
from .topic_reader import (
    TopicReader as TopicReader,
    last_value as last_value,
    newest as newest,
    offsets_at as offsets_at,
    read as read,
    values_of as values_of,
)
from .wire.packing import Messages as Messages, pack as pack
from .wire.parsing import read_fetch as read_fetch
