"""The demo's schedule: a first model from the stream's early days, and one retraining later."""

from dataclasses import asdict, dataclass

from ....streams.records.topics import Topics
from ...config.kafka import Kafka
from ...config.reading import Settings
from ...config.sections import Rules, Storage
from ...config.serve import Serve


@dataclass(frozen=True, slots=True)
class Plan:
    """When the demo does what, in windows from the start of its dataset.

    Attributes:
        split: The first model's training and validation windows.
        retrain_at: Where the stream is when the retraining job begins.
        judged_from: The first window of the reported quality. The stream waits here for the job.
        open_from: With the console, labels stop here, which leaves some alerts to be judged.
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
            "rules": asdict(Rules()),
            "serve": asdict(Serve(port=0)),
            "window": {"sharding": "none"},  # it replays one graph
            "train": {"split": self.split},
            "drift": {"alarms": False},
            "retrain": {"windows": self.retrain_at, "start": "scratch", "promote": "auto"},
            "runtime": {"follow_every": "200ms"},
        }


PLANS = {
    "bitcoin-otc": Plan("30/10", retrain_at=76, judged_from=80, open_from=118),
    "simulated": Plan("24/8", retrain_at=56, judged_from=60, open_from=78),
}
