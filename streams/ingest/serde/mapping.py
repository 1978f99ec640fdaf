"""The mapping: the paths at which a user's records have the fields of edges, labels and nodes.

A field's docstring is its comment in the config file.
"""

import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, fields
from functools import lru_cache
from operator import itemgetter
from typing import Any, Literal, NamedTuple, Self, get_args

from ...records import MISSING, DateOrder, IdForm, Kind, Status, TimeAxis, TimeUnit, zone_named
from ..values import DatedRates, DecimalMark, as_text, spelt, subunits
from .accounts import AccountTable

# Paths, by which a mapping says where a record has a field. `payment.legs.0.id` reaches into
# objects and lists. `bank+account` joins two fields, with a slash between their values. A key that
# itself holds a dot or a plus is found too.

ABSENT: Any = object()  # unlike a null, which a record does have
JOINED_BY = "/"

_LONGEST_NAME = 1_000


class FieldPath(NamedTuple):
    """The keys that lead to a field. As text they have dots between them."""

    keys: tuple[str, ...]

    @classmethod
    def of(cls, text: str) -> Self:
        return cls(tuple(text.split(".")))

    def __str__(self) -> str:
        return ".".join(self.keys)

    @property
    def parts(self) -> "list[FieldPath]":
        """The paths that this one joins, or only itself."""
        text = str(self)
        return [FieldPath.of(each.strip()) for each in text.split("+")] if "+" in text else [self]

    def find(self, record: Any) -> Any:
        """The field's value in a record, or `ABSENT`."""
        value = record
        for key in self.keys:  # the usual case, several times sooner than `_descend`
            value = value.get(key, ABSENT) if type(value) is dict else ABSENT
        if value is not ABSENT:
            return value
        if (value := _descend(record, self.keys)) is not ABSENT or len(parts := self.parts) == 1:
            return value
        texts = [(as_text(each.get(record)) or "").strip() for each in parts]
        return JOINED_BY.join(texts) if MISSING.isdisjoint(texts) else ABSENT

    def get(self, record: Any) -> Any:
        """The field's value in a record, or None."""
        return None if (value := self.find(record)) is ABSENT else value

    def get_each(self, records: list[Any]) -> list[Any]:
        """`get` for each record, and far sooner if they all have the field."""
        with suppress(KeyError, TypeError):
            values: Any = records
            for key in self.keys:
                values = map(itemgetter(key), values)
            return list(values)
        return list(map(self.get, records))

    def put(self, record: dict[str, Any], value: Any) -> None:
        """Set the field, so that `find` gives `value`."""
        *parents, last = self.keys if len(self.parts) == 1 else [str(self)]
        for key in parents:
            record = record.setdefault(key, {})
        record[last] = value


def plain(name: str) -> str:
    """A column's name without its letter case, spaces and punctuation."""
    return _plain(name[:_LONGEST_NAME])


@lru_cache(maxsize=1 << 16)
def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", name).casefold())


def _descend(value: Any, keys: Sequence[str]) -> Any:
    if not keys:
        return value
    if type(value) is list and keys[0].isdecimal() and int(keys[0]) < len(value):
        return _descend(value[int(keys[0])], keys[1:])
    if type(value) is dict:
        for n in range(1, len(keys) + 1):
            key = ".".join(keys[:n])
            if key in value and (found := _descend(value[key], keys[n:])) is not ABSENT:
                return found
    return ABSENT


# The two objects of an edge record whose keys the user names.
Group = Literal["features", "links"]

Negative = Literal["refund", "debit", "payment"]

EDGE_FIELDS = ("id", "src", "dst", "time", "amount")


@dataclass(frozen=True, slots=True)
class Conventions:
    """The settings of `[edges]` that hold for files and for topics alike.

    `dated_rates` and `accounts` give those tables as they stand.
    """

    normalise_ids: IdForm = False
    required: tuple[str, ...] = ()
    rates: Mapping[str, float] = field(default_factory=dict)
    dated_rates: Callable[[], DatedRates] = dict
    accounts: Callable[[], AccountTable] | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class FieldMapping:
    """Where a record has each field of an edge. The default is deftstream's own edge record."""

    id: str = "id"
    """Where it has the edge's id: "payment.legs.0.id", "bank+ref", "$key" or "$header.id"."""
    src: str = "src"
    """Where it has the account that pays."""
    dst: str = "dst"
    """Where it has the account that is paid."""
    src_prefix: str = ""
    """Put before each src, such as "customer:", so that customer 42 is not terminal 42."""
    dst_prefix: str = ""
    """Put before each dst."""
    time: str = "time"
    """Where it has the time, or "$timestamp" for Kafka's own."""
    time_of_day: str = ""
    """Where it has the time of day, if `time` is only the date."""
    zone: str = ""
    """Where it has the zone of a time that names none, as "Europe/Paris", "+01:00" or "CET"."""
    date_order: DateOrder = "auto"
    """How to read 03/04/24: "dmy", "mdy" or "ymd". With "auto", a date has to show it."""
    amount: str = "amount"
    """Where it has the amount, if anywhere."""
    credit: str = ""
    """Where it has money that src receives from dst, if `amount` is only what src pays."""
    direction: str = ""
    """Where it says DBIT if src pays dst, and CRDT if src receives from dst, or the like."""
    negative: Negative = "refund"
    """A negative amount is a "refund"; a "debit", and then src receives others; or a "payment"."""
    minor_units: bool = False
    """Whether amounts count each currency's own minor unit, by ISO 4217: cents, yen, fils."""
    amount_scale: float = 1
    """What each amount is multiplied by, such as 0.01 for cents."""
    currency: str = ""
    """Where it has the amount's currency, which edges.rates converts. It may be the amount."""
    status: str = ""
    """Where it has the status, such as DECLINED. Empty: "status", if it has our own names."""
    statuses: dict[Status, tuple[str, ...]] = field(default_factory=dict)
    """Your words for each status, where they are unusual: {declined = ["05", "51"]}."""
    decimal: DecimalMark = "auto"
    """The decimal mark of text, "." or ",". With "auto", an amount such as "9.500" is refused."""
    features: dict[str, str] = field(default_factory=dict)
    """Where it has features, if not under "features": {channel = "payment.channel"}."""
    links: dict[str, str] = field(default_factory=dict)
    """Where it has links, if not under "links": {device = "session.device"}."""

    def __post_init__(self) -> None:
        self._check_paths()
        if not 1e-30 <= abs(self.amount_scale) <= 1e30:
            raise ValueError("amount_scale must be between 10⁻³⁰ and 10³⁰ in size")
        if sum(map(bool, (self.credit, self.direction, self.negative != "refund"))) > 1:
            raise ValueError("credit, direction and negative each say who pays, so set only one")
        words = [spelt(word) for each in self.statuses.values() for word in set(each)]
        if len(set(words)) < len(words):
            raise ValueError("statuses gives one word two meanings")
        if self.credit and not self.amount:
            raise ValueError("credit needs amount (init --amount), which has the debits")
        if self.minor_units and not self.currency:
            raise ValueError(
                "minor_units needs currency (init --currency). For cents of one currency, set "
                "amount_scale (init --amount-scale) to 0.01 instead"
            )

    def _check_paths(self) -> None:
        own = {name: getattr(self, name) for name in EDGE_FIELDS}
        _require_paths(own, self.features, self.links)

    @property
    def native(self) -> bool:
        """Whether messages are deftstream's own edge records, whatever words and marks they use."""
        names = {each.name for each in fields(FieldMapping)} - {"decimal", "statuses"}
        return all(getattr(self, name) == getattr(_NATIVE, name) for name in names)

    @property
    def status_path(self) -> str:
        """Where a message has its status, or "". With our own names, that is "status"."""
        has_our_names = all(getattr(self, name) == name for name in ("src", "dst", "time"))
        return self.status or "status" * has_our_names

    @property
    def is_statement(self) -> bool:
        """Whether records are an account's debits and credits, so that `src` may be the payee."""
        return bool(self.credit or self.direction) or self.negative == "debit"

    def path_of(self, name: str) -> FieldPath:
        """The path of one of the `EDGE_FIELDS`, or of a field beside them, such as "currency"."""
        is_split = name == "time" and self.time_of_day
        return FieldPath.of(f"{self.time}+{self.time_of_day}" if is_split else getattr(self, name))

    def path_to(self, group: Group, name: str) -> FieldPath:
        """The path of one of the "features" or "links"."""
        return _placed(getattr(self, group), group, name)

    def embed(self, edge: dict[str, Any], rates: Mapping[str, float]) -> dict[str, Any]:
        """Turn an edge record into a message that this mapping reads as that edge, for a replay."""
        message: dict[str, Any] = {}
        # Only a statement's credit can have the prefixes the other way round.
        is_credit = self.is_statement and not (
            edge["src"].startswith(self.src_prefix) and edge["dst"].startswith(self.dst_prefix)
        )
        if is_credit:
            edge["src"], edge["dst"] = edge["dst"], edge["src"]
        for end, prefix in (("src", self.src_prefix), ("dst", self.dst_prefix)):
            edge[end] = edge[end].removeprefix(prefix)
        currency = min(rates, key=lambda each: rates[each] != 1) if self.currency else ""
        rate = rates.get(currency, 1)
        if currency and "original_currency" in edge:
            currency, rate = edge["original_currency"], 1
            edge["amount"] = edge.get("original_amount")
        if (amount := edge.get("amount")) is not None:
            factor = self.amount_scale * rate
            factor /= (self.minor_units and subunits(currency)) or 1
            factor *= -1 if self.negative == "debit" and not is_credit else 1
            if factor != 1:
                edge["amount"] = float(f"{amount / factor:.15g}")
            if self.currency == self.amount:
                # A fourth decimal shows that the point is no thousands mark.
                text = re.sub(r"\.\d{3}$", r"\g<0>0", str(edge["amount"]))
                text = text.replace(".", ",") if self.decimal == "," else text
                edge["amount"] = f"{text} {currency}"
        if self.direction:
            self.path_of("direction").put(message, "CRDT" if is_credit else "DBIT")
        if self.credit and is_credit:
            self.path_of("credit").put(message, edge.pop("amount", None))
        if currency:
            self.path_of("currency").put(message, currency)
        if "status" in edge:
            FieldPath.of(self.status or "status").put(message, edge["status"])
        for name in EDGE_FIELDS:
            self.path_of(name).put(message, edge.get(name))
        for group in get_args(Group):
            for name, value in edge.get(group, {}).items():
                self.path_to(group, name).put(message, value)
        return message


@dataclass(frozen=True, slots=True, kw_only=True)
class _SideMapping:
    """What the mappings of labels and of node records share."""

    id: str = "id"
    """Where a message has the id of what it is about. Paths are as under [edges.message]."""
    id_prefix: str = ""
    """Put before each of those ids, as src_prefix or dst_prefix is before an edge's accounts."""
    time_unit: TimeUnit | Literal[""] = ""
    """The unit of times that are numbers. Empty: as under [edges.message]."""
    timezone: str = ""
    """The zone of times that name none. Empty: as under [edges.message]."""
    date_order: DateOrder = "auto"
    """How to read 03/04/24: "dmy", "mdy" or "ymd". With "auto", a date has to show it."""

    def __post_init__(self) -> None:
        zone_named(self.timezone)
        _require_paths({"id": self.id})

    @property
    def native(self) -> bool:
        """Whether messages are deftstream's own records."""
        return self == type(self)()

    def axis(self, of_edges: TimeAxis) -> TimeAxis:
        """How these messages write their times."""
        if of_edges.stepped:
            return of_edges
        return TimeAxis(self.time_unit or of_edges.unit, zone_named(self.timezone) or of_edges.zone)


@dataclass(frozen=True, slots=True, kw_only=True)
class LabelMapping(_SideMapping):
    """Where a message has each field of a label. The default is deftstream's own label record."""

    kind: Kind | Literal[""] = ""
    """What is labelled: each "edge" or each "node". Empty: what is scored, or our record's kind."""
    label: str = "label"
    """Where it has the label. Empty: every message means fraud, as on a topic of chargebacks."""
    illicit: tuple[str, ...] = ()
    """The values that mean illicit; others are then licit. Empty: 1, yes, true and the like."""
    known_at: str = "known_at"
    """Where it has the time at which the label became known, or "$timestamp" for Kafka's own."""

    def __post_init__(self) -> None:
        _SideMapping.__post_init__(self)
        _require_paths({"known_at": self.known_at, "label": self.label or "none"})
        if self.illicit and not self.label:
            raise ValueError("illicit lists values of label, which is empty")


@dataclass(frozen=True, slots=True, kw_only=True)
class NodeMapping(_SideMapping):
    """Where a message has each field of a node record. The default is deftstream's own."""

    time: str = "time"
    """Where it has the time from which the features hold, or "$timestamp" for Kafka's own."""
    decimal: DecimalMark = "."
    """The decimal mark of numbers that are text, "." or ","."""
    features: dict[str, str] = field(default_factory=dict)
    """Where it has features, if not under "features": {age = "customer.age"}."""

    def __post_init__(self) -> None:
        _SideMapping.__post_init__(self)
        _require_paths({"time": self.time}, self.features)

    def path_to(self, name: str) -> FieldPath:
        return _placed(self.features, "features", name)

    def embed(self, node: dict[str, Any]) -> dict[str, Any]:
        """Turn a node record with named features into a message, for a replay."""
        message: dict[str, Any] = {}
        FieldPath.of(self.id).put(message, node["id"].removeprefix(self.id_prefix))
        FieldPath.of(self.time).put(message, node["time"])
        for name, value in node.get("features", {}).items():
            self.path_to(name).put(message, value)
        return message


def _placed(paths: Mapping[str, str], group: Group, name: str) -> FieldPath:
    return FieldPath.of(paths[name]) if name in paths else FieldPath((group, name))


def _require_paths(*named: Mapping[str, str]) -> None:
    for name, path in (item for each in named for item in each.items()):
        if not all(path.split(".")):
            raise ValueError(f'{name} must be a path such as "payment.id", not {path!r}')


_NATIVE = FieldMapping()
