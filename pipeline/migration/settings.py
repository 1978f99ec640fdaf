"""Settings of format 1, and the changes that give them the same meaning in the present format."""

from collections.abc import Mapping, MutableMapping
from copy import deepcopy
from typing import Any

# A dotted key to its new value, or to None if the key goes.
Changes = dict[str, Any]

_OF_TREES = ("row_share", "feature_share", "tree_feature_share", "max_licit")
_DROPPED = (
    "serve.forward",
    "labels.undated_in_history",
    "train.weight_decay",
    "train.unroll",
    *(f"{section}.{name}" for section in ("trees", "arrival") for name in _OF_TREES),
)


def upgraded_settings(settings: dict[str, Any]) -> dict[str, Any]:
    """Settings in the present format. Those of any format but 1 come back as they are."""
    if changes := changes_to(settings):
        apply_changes(changes, settings := deepcopy(settings))
    return settings


def changes_to(settings: Mapping[str, Any]) -> Changes:
    """What must change in settings of format 1. Those of another format need nothing."""
    if settings.get("version") != 1:
        return {}
    stepped = value_at(settings, "edges.message.time_unit") == "step"
    changes: Changes = {"version": 2}
    changes |= {key: None for key in _DROPPED if value_at(settings, key) is not None}
    changes |= {
        key: None
        for key in ("kafka.partitioner", "kafka.compression")
        if value_at(settings, key) == ""
    }
    if value_at(settings, "history.features") == "history":
        changes["history.features"] = "v2"
    if value_at(settings, "history.label_horizon") is None:
        changes["history.label_horizon"] = 60 if stepped else "60d"
    if _has_undated_labels(settings):  # which entered history one window after their edges
        length = value_at(settings, "window.length") or (1 if stepped else "1d")
        changes["labels.file.delay"] = length
    if stepped:  # the environment may have said so, and a file must be valid without it
        changes["edges.message.time_unit"] = "step"
    return changes


def apply_changes(changes: Changes, settings: MutableMapping[str, Any]) -> None:
    """Change plain settings or a TOML document in place. A section that is no table is left."""
    for key, value in changes.items():
        *sections, name = key.split(".")
        table: Any = settings
        for section in sections:
            if isinstance(table, MutableMapping):
                table.setdefault(section, {})
                table = table[section]
        if not isinstance(table, MutableMapping):
            continue
        if value is None:
            table.pop(name, None)
        else:
            table[name] = value


def value_at(settings: Mapping[str, Any], key: str) -> Any:
    """The value of a dotted key, or None if it is not set."""
    value: Any = settings
    for name in key.split("."):
        value = value.get(name) if isinstance(value, Mapping) else None
    return value


def _has_undated_labels(settings: Mapping[str, Any]) -> bool:
    def of_file(name: str) -> Any:
        return value_at(settings, f"labels.file.{name}")

    return (
        bool(of_file("label") or of_file("path"))
        and of_file("kind") != "node"
        and not of_file("known_at")
        and of_file("delay") in (None, "")
        and value_at(settings, "labels.undated_in_history") is not False
    )
