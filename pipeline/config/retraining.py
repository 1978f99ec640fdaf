"""The sections of the config file for drift alarms, retraining and the gate.

Their lengths of time can be given in three ways: as a whole number of windows, as a duration such
as "12h", or as "auto". `Periods` has them all as numbers of windows.
"""

from dataclasses import dataclass
from typing import Literal, Self

from ...streams.records import DAY, TimeAxis
from ...streams.windowing import WindowSpec

AUTO = "auto"

# What "auto" stands for: so many days or so many windows, whichever is longer. Steps have no days.
_QUIET_DAYS, _FOLLOW_UP_EVERY_DAYS, _FOLLOW_UP_FOR_DAYS = 10, 4, 30
_JOB_DAYS, _GATE_DAYS, _RECENT_DAYS = 60, 3, 30
# Each window that is read costs time. So in the automatic lengths of a job, of the gate and of live
# quality, a day counts as at most this many windows.
_MAX_WINDOWS_A_DAY = 1_440


@dataclass(frozen=True, slots=True)
class Drift:
    """The section `[drift]`: when the trainer raises an alarm."""

    alarms: bool = True
    """Whether the trainer watches the alert rate, the scores and the matured PR-AUC."""
    significance: float = 0.001
    """How unlikely a change in the alert rate or the scores must be, given the days before."""
    pr_auc_drop: float = 0.3
    """The share of a model's validation PR-AUC whose loss is an alarm."""
    quiet: int | str = AUTO
    """How long a signal stays silent after its alarm. "auto": the longer of "10d" and 10."""

    def __post_init__(self) -> None:
        if not (0 < self.significance < 1 and 0 < self.pr_auc_drop < 1):
            raise ValueError("significance and pr_auc_drop must be between 0 and 1")


@dataclass(frozen=True, slots=True)
class Retrain:
    """The section `[retrain]`: what starts a job, and what the job does."""

    every_windows: int | str = 0
    """Retrain after so many windows, or after a duration such as "7d". 0: not by this schedule."""
    every_labels: int = 0
    """Retrain after so many new labels. 0: not by this schedule."""
    on_alarm: bool = True
    """Retrain when an alarm fires, and follow up as labels from after it mature."""
    follow_up_every: int | str = AUTO
    """Between follow-ups, or tries at a first model. "auto": the longer of "4d" and 4. 0: none."""
    follow_up_for: int | str = AUTO
    """Follow-ups end once so much after the alarm is mature. "auto": the longer of "30d" and 30."""
    windows: int | str = AUTO
    """A job's mature windows, as a number or a duration. "auto": the longer of "60d" and 60."""
    max_train_windows: int = 1_000
    """The most windows of a shard that a job trains on. Of more, it takes a sample."""
    start: Literal["best", "champion", "scratch"] = "best"
    """Start from the "champion"'s weights, from "scratch", or keep the "best" of both."""
    shadow_windows: int | str = 0
    """For how many mature windows, or how long, a candidate must first win as the challenger."""
    promote: Literal["auto", "manual"] = "auto"
    """With "manual", a candidate that passes waits for `deftstream models promote`."""

    def __post_init__(self) -> None:
        _require_at_least(self, every_labels=0, max_train_windows=2)


@dataclass(frozen=True, slots=True)
class Gate:
    """The section `[gate]`: what a candidate must show to replace the champion."""

    windows: int | str = AUTO
    """The least labelled windows, or time, to judge on. "auto": the longer of "3d" and 3."""
    min_illicit: int = 30
    """The least illicit labels in them. Validation and training each need as much of all three."""
    min_licit: int = 30
    """The least licit labels in them."""
    min_lift: float = 2
    """The floor: as odds, a candidate's PR-AUC must be so many times that of guessing."""
    confidence: float = 0.9
    """The share of resamplings in which a candidate must beat both the champion and the floor."""
    max_alert_factor: float = 3
    """The most alerts, as a multiple of the champion's, the illicit rows or train.alert_budget."""
    max_calibration_error: float = 2
    """The most calibration error, in multiples of the illicit share, or else the champion's."""
    second_person: bool = False
    """Whether a promotion takes two people in the console: one who asks, and one who approves."""
    max_base_rate: float = 0.1
    """The highest illicit share that is plausible for a stream in which most rows have no label."""

    def __post_init__(self) -> None:
        _require_at_least(self, min_illicit=1, min_licit=1, min_lift=1)
        _require_at_least(self, max_alert_factor=1, max_calibration_error=0)
        for name in ("confidence", "max_base_rate"):
            if not 0 < getattr(self, name) <= 1:
                raise ValueError(f"{name} must be above 0, and up to 1")


@dataclass(frozen=True, slots=True)
class Periods:
    """The lengths of time in `[drift]`, `[retrain]` and `[gate]`, as numbers of windows.

    Attributes:
        day: The windows in a day. It is 1 for longer windows and for steps.
        recent: The mature windows over which live quality is measured.
        quiet: The setting `drift.quiet`.
        schedule: The setting `retrain.every_windows`.
        follow_up_every: The setting `retrain.follow_up_every`.
        follow_up_for: The setting `retrain.follow_up_for`.
        job: The setting `retrain.windows`.
        shadow: The setting `retrain.shadow_windows`.
        gate: The setting `gate.windows`.
    """

    day: int
    recent: int
    quiet: int
    schedule: int
    follow_up_every: int
    follow_up_for: int
    job: int
    shadow: int
    gate: int

    @classmethod
    def of(
        cls, drift: Drift, retrain: Retrain, gate: Gate, axis: TimeAxis, spec: WindowSpec
    ) -> Self:
        """Convert the three sections' lengths of time to numbers of windows.

        Raises:
            ValueError: If a value is not a length of time, or is too short. It names the key.
        """

        def days(count: int) -> int:
            return count if axis.stepped else max(count, spec.count(count * DAY))

        def windows(key: str, value: int | str, auto: int | None = None, least: int = 0) -> int:
            if value == AUTO and auto is not None:
                return auto
            return count_windows(key, value, axis, spec, least)

        def capped_days(count: int) -> int:
            return min(days(count), count * _MAX_WINDOWS_A_DAY)

        return cls(
            day=days(1),
            recent=capped_days(_RECENT_DAYS),
            quiet=windows("drift.quiet", drift.quiet, days(_QUIET_DAYS)),
            schedule=windows("retrain.every_windows", retrain.every_windows),
            follow_up_every=windows(
                "retrain.follow_up_every", retrain.follow_up_every, days(_FOLLOW_UP_EVERY_DAYS)
            ),
            follow_up_for=windows(
                "retrain.follow_up_for", retrain.follow_up_for, days(_FOLLOW_UP_FOR_DAYS)
            ),
            job=windows("retrain.windows", retrain.windows, capped_days(_JOB_DAYS), least=3),
            shadow=windows("retrain.shadow_windows", retrain.shadow_windows),
            gate=windows("gate.windows", gate.windows, capped_days(_GATE_DAYS), least=1),
        )

    @property
    def recheck(self) -> int:
        """The windows between two checks that read many windows' labels: a quarter of a day."""
        return max(self.day // 4, 1)

    @staticmethod
    def labelled_windows(setting: int | str) -> int:
        """How many windows must hold labels, under `gate.windows` or `retrain.shadow_windows`."""
        if isinstance(setting, int):
            return max(setting, 1)
        return _GATE_DAYS if setting == AUTO else 1


def count_windows(key: str, value: int | str, axis: TimeAxis, spec: WindowSpec, least: int) -> int:
    """The setting `key` in windows: an integer as it is, or enough windows to cover a duration."""
    try:
        count = value if isinstance(value, int) else spec.count(axis.span(value))
    except (ValueError, OverflowError) as error:
        raise ValueError(f"{key}: {error}. A number without quotes counts windows") from None
    if count < least:
        raise ValueError(f"{key} must be at least {least}, in windows, and is {count}")
    return count


def _require_at_least(section: object, **least: int) -> None:
    for name, bound in least.items():
        if not getattr(section, name) >= bound:
            raise ValueError(f"{name} must be at least {bound}")
