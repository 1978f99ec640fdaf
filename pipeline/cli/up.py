"""The `up` command."""

from ...streams.errors import ConfigError
from .options import DEFAULT_HOME, HomeOption, JsonOption, open_home
from .terminal import show


def up(home_dir: HomeOption = DEFAULT_HOME, as_json: JsonOption = False) -> None:
    """Start a local Apache Kafka, and create the stream's topics."""
    from ...streams.kafka.sharding import declare_sharding
    from ..runtime.brokers import cluster_for, local_broker

    home = open_home(home_dir)
    config = home.config()
    if config.kafka.bootstrap:
        raise ConfigError(
            f"kafka.bootstrap is {config.kafka.bootstrap}, so no command would use a local broker. "
            "Clear it first."
        )
    bootstrap = local_broker(home).start()
    cluster = cluster_for(home, config)
    cluster.create_topics(config.topic_names, config.kafka.partitions)
    declare_sharding(cluster, config.topic_names.checkpoints, sharded=config.sharded)
    show({"bootstrap": bootstrap}, as_json, f"Kafka is ready at {bootstrap}.")
