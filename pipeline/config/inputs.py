"""The config's `[edges]`, `[nodes]` and `[labels]`. A field's docstring is its comment there."""

from dataclasses import dataclass, field
from typing import Literal

from ...streams.errors import ConfigError
from ...streams.ingest.files import AccountLabelFile, EdgeFile, LabelFile
from ...streams.ingest.serde import (
    EDGE_FIELDS,
    Conventions,
    FieldMapping,
    LabelMapping,
    NodeMapping,
)
from ...streams.ingest.values import subunits
from ...streams.records import MAX_FEATURES, IdForm, TimeAxis, TimeUnit
from .locating import SettingError


@dataclass(frozen=True, slots=True)
class Labels:
    """When labels can be trusted to be complete, and how a topic and a file give them."""

    mature_after: str | int = 0
    """How long frauds take to be reported. Younger windows do not count. 0: as the labels show."""
    unlabelled: Literal["unknown", "licit"] = "unknown"
    """A mature row with no label is "licit". With "unknown", only if the labels are a selection."""
    message: LabelMapping = field(default_factory=LabelMapping)
    file: LabelFile = field(default_factory=LabelFile)
    accounts: AccountLabelFile = field(default_factory=AccountLabelFile)

    def __post_init__(self) -> None:
        if self.accounts.path and self.file.kind == "node":
            raise ValueError("accounts goes beside labels on payments, and file is of accounts too")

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


@dataclass(frozen=True, slots=True)
class Message(FieldMapping):
    """Where a message on the edge topic has each field, and how it gives times."""

    time_unit: TimeUnit = "auto"
    """Of times that are numbers: "s", "ms", "us", "ns", "excel" days, "step"; "auto": by size."""
    timezone: str = ""
    """The zone of times that name none, such as "Europe/Paris". Empty: the file's, or else UTC."""


@dataclass(frozen=True, slots=True)
class Edges:
    """An edge's own features and links, and how edges are read from a topic and from a file."""

    features: tuple[str, ...] = ()
    """The numbers in an edge's `features` that the model sees."""
    categories: tuple[str, ...] = ()
    """The categories in an edge's `features` that the model sees."""
    links: tuple[str, ...] = ()
    """The ids in an edge's `links` that tie it to other edges, such as ["device", "ip"]."""
    required: tuple[str, ...] = ()
    """Which of "amount", the features and the links an edge is refused without."""
    rates: dict[str, float] = field(default_factory=dict)
    """What a unit of each currency is worth in your own: {EUR = 1, GBP = 1.17}. See `currency`."""
    rates_file: str = ""
    """A file of date, currency and rate. Each holds until the next. `rates` hold before."""
    normalise_ids: IdForm = False
    """With "all", 0xAB is 0xab; true leaves out cards and IPs. Fixed once there is data."""
    message: Message = field(default_factory=Message)
    file: EdgeFile = field(default_factory=EdgeFile)

    @property
    def conventions(self) -> Conventions:
        return Conventions(self.normalise_ids, self.required, self.rates)

    @property
    def prefixes(self) -> dict[str, str]:
        """What the mapping puts before each "src" and "dst"."""
        message, file = self.message, self.file
        return {
            "src": message.src_prefix or file.src_prefix,
            "dst": message.dst_prefix or file.dst_prefix,
        }

    @property
    def timezone(self) -> str:
        """The zone of a condition's `local_time`, or ""."""
        return self.message.timezone or self.file.timezone

    def __post_init__(self) -> None:
        if unknown := set(self.required) - {
            "amount",
            *self.features,
            *self.categories,
            *self.links,
        }:
            raise ValueError(
                f"required names {min(unknown)!r}, which is no amount, feature or link. Remove it "
                "from required too"
            )
        if not all(0 < rate < 1e30 for rate in self.rates.values()):
            raise ValueError("rates must be positive numbers")
        if bool(self.rates) != bool(self.message.currency or self.file.currency):
            raise ValueError(
                "rates (init --rates) and a currency under [edges.file] or [edges.message] "
                "(init --currency) need each other"
            )
        if self.rates_file and not self.rates:
            raise ValueError(
                "rates_file needs rates (init --rates), with your own currency at least"
            )
        in_minor_units = self.message.minor_units or self.file.minor_units
        if in_minor_units and (unknown := [each for each in self.rates if not subunits(each)]):
            raise ValueError(
                f"minor_units needs the codes of ISO 4217, and {unknown[0]!r} in rates is none. "
                "Clear minor_units, and give the rate of each minor unit"
            )
        if unused := self.message.features.keys() - {*self.features, *self.categories}:
            raise ValueError(
                f"message.features places {min(unused)!r}, which is in neither features nor "
                "categories"
            )
        for n, name in enumerate(self.links):
            if problem := self._link_problem(name, earlier=self.links[:n]):
                raise SettingError(("edges", "links", n), f"edges.links: {name!r} {problem}.")
        for section, placed in (("message", self.message.links), ("file", self.file.links)):
            if unused := placed.keys() - set(self.links):
                raise SettingError(
                    ("edges", section, "links", min(unused)),
                    f"edges.{section}.links places {min(unused)!r}. Add it to edges.links.",
                )

    def _link_problem(self, name: str, earlier: tuple[str, ...]) -> str | None:
        if not name.strip():
            return 'is empty. Give the link a name, such as "device"'
        if name in earlier:
            return "is listed twice. Remove one"
        if name in EDGE_FIELDS:
            return (
                "is a field of every edge. Give the link another name, and place it with "
                "edges.message.links or edges.file.links"
            )
        for key, names in (("features", self.features), ("categories", self.categories)):
            if name in names:
                return f"is in edges.{key} too. Remove it from one of them"
        return None


@dataclass(frozen=True, slots=True)
class Nodes:
    """An account's own features."""

    features: tuple[str, ...] | int = ()
    """The numbers in a node's `features` that the model sees: their names, or how many."""
    categories: tuple[str, ...] = ()
    """The categories in a node's `features` that the model sees."""
    message: NodeMapping = field(default_factory=NodeMapping)

    def __post_init__(self) -> None:
        named = () if isinstance(self.features, int) else self.features
        if unused := self.message.features.keys() - {*named, *self.categories}:
            raise ValueError(
                f"message.features places {min(unused)!r}, which is in neither features nor "
                "categories"
            )
        if isinstance(self.features, int) and not 0 <= self.features <= MAX_FEATURES:
            raise ValueError(f"features must count between 0 and {MAX_FEATURES:,}")
