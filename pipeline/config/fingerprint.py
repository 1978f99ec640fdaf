"""Fingerprints: the settings that something stored was made with, and cannot be used without."""

from typing import Any

from ...streams.errors import ConfigError

# A config key to its value, as JSON has it.
Fingerprint = dict[str, Any]


def require_same(stored: Fingerprint, current: Fingerprint, owner: str, remedy: str) -> None:
    """Refuse `owner`, which carries `stored`, if any of the `current` settings was different."""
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
