"""Reads a page's filters from its query string. A mistake is told beside its field."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from typing import Any, Literal, Self, get_args, get_origin

import msgspec

Errors = dict[str, str]  # by field


@dataclass(frozen=True, slots=True)
class QueryString:
    """The base of a page's filters, each of which is a field with a default."""

    @classmethod
    def parse(cls, arguments: Mapping[str, str]) -> tuple[Self, Errors]:
        """The filters, with its default for each one that is in error."""
        values, errors = {}, {}
        for field in fields(cls):
            text = arguments.get(field.name, "")
            if not (text := text if field.metadata.get("verbatim") else text.strip()):
                continue
            try:
                value = msgspec.convert(text, field.type, strict=False)
            except msgspec.ValidationError:
                value = math.nan
            if isinstance(value, float) and not math.isfinite(value):
                errors[field.name] = field.metadata.get("error") or _error_for(field.type)
            else:
                values[field.name] = value
        return cls(**values), errors

    @property
    def arguments(self) -> dict[str, Any]:
        """The filters that differ from their defaults, for links."""
        usual = asdict(type(self)())
        return {name: value for name, value in asdict(self).items() if value != usual[name]}


def _error_for(kind: Any) -> str:
    if get_origin(kind) is Literal:
        return f"Choose one of: {', '.join(get_args(kind))}."
    return "That is not a whole number." if kind is int else "That is not a number."
