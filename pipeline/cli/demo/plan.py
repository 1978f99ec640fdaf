"""The demo's story: a first model from the stream's early days, and one retraining later on."""

from dataclasses import asdict, dataclass

from ....streams.records.topics import Topics
from ...config.reading import Settings
from ...config.sections import Kafka, Storage


@dataclass(frozen=True, slots=True)
class Plan:
    """The job begins once the stream is at `retrain_at`, and has ended by `judged_from`.

    For the console, the labels stop at `open_from`, which leaves some alerts to be judged.
    """

    split: str
    retrain_at: int
    judged_from: int
    open_from: int

    @property
    def settings(self) -> Settings:
        return {
            # Whatever the environment says, a demo must not reach a real cluster or registry.
            "kafka": asdict(Kafka()),
            "topics": asdict(Topics()),
            "storage": asdict(Storage()),
            "window": {"sharding": "none"},  # it replays one graph
            "train": {"split": self.split},
            "drift": {"alarms": False},
            "retrain": {"windows": self.retrain_at, "start": "scratch", "promote": "auto"},
            "runtime": {"follow_every": "200ms"},
        }


PLANS = {"bitcoin-otc": Plan("30/10", 76, 80, 118), "simulated": Plan("24/8", 56, 60, 78)}
