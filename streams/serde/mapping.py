"""The mapping from the messages of a user's own topic to the fields of an edge."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from typing import Any, Literal, get_args

# The two objects of an edge record whose keys the user names.
Group = Literal["features", "links"]

EDGE_FIELDS = ("id", "src", "dst", "time", "amount")
_DECIMAL = re.compile(r"-?\d{1,30}(\.\d{1,30})?")


@dataclass(frozen=True, slots=True, kw_only=True)
class FieldMapping:
    """Where a message has each field of an edge. The default is deftstream's own edge record."""

    id: str = "id"
    """Where a message has the edge's id. Dots reach into nested JSON: "payment.legs.0.id"."""
    src: str = "src"
    """Where it has the account that pays."""
    dst: str = "dst"
    """Where it has the account that is paid."""
    src_prefix: str = ""
    """Put before each src, such as "customer:", so that customer 42 is not terminal 42."""
    dst_prefix: str = ""
    """Put before each dst."""
    time: str = "time"
    """Where it has the time: RFC 3339, or a number in time_unit."""
    amount: str = "amount"
    """Where it has the amount, if anywhere."""
    amount_scale: float = 1
    """What each amount is multiplied by, such as 0.01 for cents."""
    features: dict[str, str] = field(default_factory=dict)
    """Where it has features, if not under "features": {channel = "payment.channel"}."""
    links: dict[str, str] = field(default_factory=dict)
    """Where it has links, if not under "links": {device = "session.device"}."""

    def __post_init__(self) -> None:
        own = [(name, getattr(self, name)) for name in EDGE_FIELDS]
        for name, path in [*own, *self.features.items(), *self.links.items()]:
            if not all(path.split(".")):
                raise ValueError(f'{name} must be a path such as "payment.id", not {path!r}')
        if not 1e-30 <= abs(self.amount_scale) <= 1e30:
            raise ValueError("amount_scale must be between 10⁻³⁰ and 10³⁰ in size")

    @property
    def native(self) -> bool:
        """Whether messages are deftstream's own edge records."""
        return all(getattr(self, f.name) == getattr(_NATIVE, f.name) for f in fields(FieldMapping))

    def path_of(self, name: str) -> str:
        """The path in the user's messages of one of an edge's fields."""
        return getattr(self, name) if name in EDGE_FIELDS else name

    def keys_to(self, group: Group, name: str) -> tuple[str, ...]:
        """The keys that lead to one of the "features" or "links" in the user's messages."""
        path = getattr(self, group).get(name)
        return tuple(path.split(".")) if path else (group, name)

    def extract(self, message: dict[str, Any], numbers: tuple[str, ...]) -> dict[str, Any]:
        """Turn a user's message into an edge record, which is not yet validated.

        The time, the amount and the features in `numbers` may be decimal text, as exact decimals
        often are.
        """
        edge = {name: _get(message, getattr(self, name)) for name in EDGE_FIELDS}
        if "watermark" in message and not any(each is not None for each in edge.values()):
            return message
        for end, prefix in (("src", self.src_prefix), ("dst", self.dst_prefix)):
            if prefix and type(edge[end]) in (str, int) and edge[end] != "":
                edge[end] = f"{prefix}{edge[end]}"
        edge["time"], amount = _as_number(edge["time"]), _as_number(edge["amount"])
        scalable = type(amount) in (int, float) and abs(amount) < 1e300
        edge["amount"] = scale(amount, self.amount_scale) if scalable else amount

        features = self._extract_group(message, "features")
        edge["features"] = features | {name: _as_number(features.get(name)) for name in numbers}
        edge["links"] = self._extract_group(message, "links")
        return edge

    def _extract_group(self, message: dict[str, Any], group: Group) -> dict[str, Any]:
        usual = message.get(group)
        placed = {name: _get(message, path) for name, path in getattr(self, group).items()}
        return usual | placed if isinstance(usual, dict) else placed

    def embed(self, edge: dict[str, Any]) -> dict[str, Any]:
        """Turn an edge record into a user's message, for a replay. It inverts `extract`."""
        for end, prefix in (("src", self.src_prefix), ("dst", self.dst_prefix)):
            edge[end] = edge[end].removeprefix(prefix)
        if edge.get("amount") is not None and self.amount_scale != 1:
            edge["amount"] = float(f"{edge['amount'] / self.amount_scale:.15g}")
        message: dict[str, Any] = {}
        for name in EDGE_FIELDS:
            _put(message, getattr(self, name).split("."), edge.get(name))
        for group in get_args(Group):
            for name, value in edge.get(group, {}).items():
                _put(message, self.keys_to(group, name), value)
        return message


_NATIVE = FieldMapping()


def scale(amount: Any, factor: float) -> Any:
    """Multiply amounts by `factor`, dividing instead where that is exact.

    1999 cents must equal an export's 19.99, which 1999 / 100 does and 1999 × 0.01 does not.
    """
    divisor = round(1 / factor)
    return amount / float(divisor) if divisor and 1 / divisor == factor else amount * factor


def _get(value: Any, path: str) -> Any:
    for key in path.split("."):
        if isinstance(value, dict):
            value = value.get(key)
        elif isinstance(value, list) and key.isdecimal() and int(key) < len(value):
            value = value[int(key)]
        else:
            return None
    return value


def _put(message: dict[str, Any], path: Sequence[str], value: Any) -> None:
    for key in path[:-1]:
        message = message.setdefault(key, {})
    message[path[-1]] = value


def _as_number(value: Any) -> Any:
    if isinstance(value, str) and (match := _DECIMAL.fullmatch(value)):
        return float(value) if match[1] else int(value)
    return value
