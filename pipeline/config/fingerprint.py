"""Fingerprints: the settings that something stored was made with, and cannot be used without."""

from typing import Any

from ...streams.errors import ConfigError

# A config key to its value, as JSON has it.
Fingerprint = dict[str, Any]

# The id of the feature set that each value of `history.features` chooses.
FEATURE_SET_IDS = {"history": "v2", "v1": "v1", "paper": "paper"}

# What a fingerprint means if it was stored before one of these settings existed.
_IMPLIED: Fingerprint = {"edges.links": [], "edges.normalise_ids": False}


def require_same(stored: Fingerprint, current: Fingerprint, owner: str, remedy: str) -> None:
    """Refuse `owner`, which carries `stored`, if any of the `current` settings was different."""
    stored = _IMPLIED | stored
    differences = [
        f"{key} was {stored[key]}, and is now {value}"
        for key, value in current.items()
        if stored.get(key, value) != value
    ]
    if differences:
        raise ConfigError(
            f"{owner} was made with other settings: {'; '.join(differences)}. "
            f"Restore them, or {remedy}."
        )


def feature_set_in(stored: Fingerprint) -> str:
    """The feature set of a model or a commit that names none: set 1, or that of its settings."""
    return "paper" if stored.get("history.features") == "paper" else "v1"
