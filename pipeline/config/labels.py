"""The `[labels]` section of the config file."""

from dataclasses import dataclass, field
from typing import Literal

from ...streams.errors import ConfigError
from ...streams.files.mapping import LabelFile
from ...streams.records.times import TimeAxis
from ...streams.serde.mapping import LabelMapping


@dataclass(frozen=True, slots=True)
class Labels:
    """When labels can be trusted to be complete, and how a topic and a file give them."""

    mature_after: str | int = 0
    """How long frauds take to be reported. Younger windows do not count. 0: as the labels show."""
    unlabelled: Literal["unknown", "licit"] = "unknown"
    """A mature row with no label is "licit". With "unknown", only if the labels are a selection."""
    message: LabelMapping = field(default_factory=LabelMapping)
    file: LabelFile = field(default_factory=LabelFile)

    def maturity_ticks(self, axis: TimeAxis) -> int:
        """The setting `mature_after` in ticks: microseconds, or steps."""
        return _ticks("labels.mature_after", self.mature_after, axis)

    @property
    def presumes_licit(self) -> bool:
        return self.unlabelled == "licit"

    @property
    def are_undated(self) -> bool:
        """Whether a file's labels on edges are marked `undated`, and so stay out of history."""
        return not self.file.known_at and self.file.delay == ""

    def delay_ticks(self, axis: TimeAxis) -> int | None:
        """The setting `file.delay` in ticks, or None if it is not set."""
        return None if self.file.delay == "" else _ticks("labels.file.delay", self.file.delay, axis)


def _ticks(key: str, duration: str | int, axis: TimeAxis) -> int:
    try:
        if (ticks := axis.span(duration)) >= 2**60:
            raise ValueError(f"{duration} is longer than any stream")
    except (ValueError, OverflowError) as error:
        raise ConfigError(f"{key}: {error}.") from None
    return ticks
