"""The settings that give a model's inputs and a checkpoint's state their meaning."""

from typing import Any

from ...streams.errors import ConfigError

# A config key to its value, as JSON has it.
Fingerprint = dict[str, Any]


def require_same(stored: Fingerprint, current: Fingerprint, owner: str, remedy: str) -> None:
    """Refuse `owner`, which carries `stored`, if it was made with other settings."""
    differences = [
        f"{key} was {stored[key]}, and is now {current.get(key)}"
        for key in stored
        if stored[key] != current.get(key)
    ]
    if differences:
        raise ConfigError(
            f"{owner} was made with other settings: {'; '.join(differences)}. "
            f"Restore them, or {remedy}."
        )
