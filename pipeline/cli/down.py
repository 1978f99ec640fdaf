"""The `down` command."""

from .options import DEFAULT_HOME, HomeOption, JsonOption, open_home
from .terminal import show


def down(home_dir: HomeOption = DEFAULT_HOME, as_json: JsonOption = False) -> None:
    """Stop the local Kafka. Its topics are kept."""
    from ..runtime.brokers import local_broker

    stopped = local_broker(open_home(home_dir)).stop()
    show({"stopped": stopped}, as_json, "Stopped Kafka." if stopped else "Kafka was not running.")
