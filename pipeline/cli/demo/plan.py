"""The demo's schedule, and `claim`, which empties its home unless that holds a user's work."""

import json
import re
import shutil
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path

from ....streams.errors import ConfigError
from ....streams.records import Topics
from ...config import Home, Kafka, Rules, Serve, Settings, Storage
from ...sources import local_broker


@dataclass(frozen=True, slots=True)
class DemoPlan:
    """When the demo does what, in windows from the start of its dataset.

    Attributes:
        split: The first model's training and validation windows, as in the setting `train.split`.
        retrain_at: The number of windows that are replayed before the retraining job begins.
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
            "gate": {"second_person": False},
            "runtime": {"follow_every": "200ms"},
        }


PLANS = {
    "bitcoin-otc": DemoPlan("30/10", retrain_at=76, judged_from=80, open_from=118),
    "simulated": DemoPlan("24/8", retrain_at=56, judged_from=60, open_from=78),
}


_MARKER = "demo.json"  # the `_inventory` of what the last demo left in the home
_CONTENTS = ("deftstream.toml", "rules.toml", "archive", "mlflow", "kafka", "champions", "serve")
# Files that change even when a stream is only read, so they are no sign of a user's work. They
# include all of Kafka's data but the `.log` segments that hold the topics' records.
_VOLATILE = re.compile(
    r"mlflow/mlflow\.db.*|champions/.*\.zip|serve/.*|kafka/(kafka\.log|run\.json|start\.lock)"
    r"|kafka/data/(?![^/_]+/\d+\.log$).*"
)
# Files that change when a person works on the stream, but not when a worker and a trainer just run.
_BY_HAND = re.compile(
    r"(deftstream|rules)\.toml|archive/(console|decisions|rulebook)/.*|mlflow/artifacts/.*"
    r"|kafka/data/[^/]*\.(edges|nodes|labels|retrain)-\d+/.*"
)


@contextmanager
def claim(home: Home) -> Iterator[Callable[[], None]]:
    """Empty a home for the demo, provided that it holds only what an earlier demo left there.

    Yields:
        A function to call when the user takes the home over. Later changes are the user's work.
    """
    marker = home.folder / _MARKER
    try:
        left = json.loads(marker.read_bytes())
    except (OSError, ValueError):
        left = None
    present = [path for name in _CONTENTS if (path := home.folder / name).exists()]
    if present and _inventory(home) != left:
        raise ConfigError(
            f"{home.folder} holds work of yours, and the demo needs an empty home. "
            "Name another with --home or DEFTSTREAM_HOME, or delete this one."
        )
    local_broker(home).stop()
    for path in present:
        if path.is_dir():
            shutil.rmtree(path)
        path.unlink(missing_ok=True)
    home.create()
    marker.unlink(missing_ok=True)
    handed_over: list[dict[str, int]] = []
    try:
        yield lambda: handed_over.append(_inventory(home))
    finally:
        left = _inventory(home)
        if all(_by_hand(each) == _by_hand(left) for each in handed_over):
            marker.write_text(json.dumps(left))


def _by_hand(inventory: dict[str, int]) -> dict[str, int]:
    """The part of an inventory that changes only when a person works on the stream."""
    return {name: signature for name, signature in inventory.items() if _BY_HAND.fullmatch(name)}


def _inventory(home: Home) -> dict[str, int]:
    """A signature for each file that is not volatile, by its path in the home.

    That is the file's size. The TOML files get a checksum, since an edit may not change their size.
    """
    signatures = {}
    for top in (home.folder / name for name in _CONTENTS):
        for path in filter(Path.is_file, [top, *top.rglob("*")] if top.is_dir() else [top]):
            if not _VOLATILE.fullmatch(name := path.relative_to(home.folder).as_posix()):
                signatures[name] = (
                    zlib.crc32(path.read_bytes()) if path == top else path.stat().st_size
                )
    return signatures
