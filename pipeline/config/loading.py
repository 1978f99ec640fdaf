"""Settings from TOML and from the environment, with errors that name the key."""

import difflib
import json
import os
import re
import tomllib
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any, Literal, TypeVar, get_args, get_origin

import msgspec

from ...streams.errors import ConfigError
from ...streams.records import encoding_of
from ..migration.settings import upgraded_settings
from .config import FORMAT_VERSION, Config
from .locating import KeyPath, SettingError, line_of

# Shaped like the file: sections, then keys.
Settings = dict[str, Any]

_T = TypeVar("_T")

_PREFIX = "DEFTSTREAM_"
_SECRETS = ("kafka.password", "schema_registry.password", "webhook.secret", "serve.token")
_SECRETS += ("console.token", "console.oidc.client_secret")
# On a stream of steps, the defaults cannot be durations.
_STEP_DEFAULTS = {
    "window": {"length": 1, "origin": 0, "grace": 0, "future_tolerance": 100_000_000},
    "history": {"label_horizon": 180, "evict_after": 180},
    "cases": {"span": 14},
    "lookback": {"over": 14},
}


def read_file(path: Path) -> tuple[Settings, str]:
    """The settings in a TOML file, and its text. One that holds a secret is refused."""
    try:
        data = path.read_bytes()
        text = data.decode(encoding_of(data))
        settings = tomllib.loads(text)
    except OSError as error:
        raise ConfigError(f"{path} cannot be read: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise ConfigError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    except tomllib.TOMLDecodeError as error:
        raise ConfigError(f"{path} is not valid TOML: {error}.") from error
    for secret in _SECRETS:
        value: Any = settings
        for key in secret.split("."):
            value = value.get(key) if isinstance(value, dict) else None
        if value:
            raise ConfigError(
                f"{path} holds {secret}, and such files get shared. Move it to the file that "
                f"{secret}_file names, or to {_PREFIX}{secret.upper().replace('.', '__')}."
            )
    return settings, text


def is_setting(variable: str) -> bool:
    """Whether an environment variable sets a key of the config."""
    return variable.startswith(_PREFIX) and "__" in variable


def read_environment() -> Settings:
    """Read the settings in environment variables.

    For example, `DEFTSTREAM_EDGES__MESSAGE__TIME_UNIT=ms` sets `edges.message.time_unit`.
    """
    settings: Settings = {}
    for variable, text in os.environ.items():
        if is_setting(variable):
            path, kind = variable.removeprefix(_PREFIX).lower().split("__"), Config
            try:
                for n in range(len(path)):
                    kind = _type_of(kind, tuple(path[: n + 1]))
            except SettingError as error:
                raise ConfigError(f"{variable}: {error}") from error
            setting: Any = text if kind is str else _as_toml(text)
            for key in reversed(path):
                setting = {key: setting}
            settings = merge(settings, setting)
    return settings


def as_environment(settings: Settings) -> dict[str, str]:
    """The inverse of `read_environment`, for sections that hold only plain values."""
    return {
        f"{_PREFIX}{section}__{key}".upper(): value if isinstance(value, str) else json.dumps(value)
        for section, keys in settings.items()
        for key, value in keys.items()
    }


def merge(*layers: Mapping[str, Any]) -> Settings:
    """Merge layers of settings. Later layers win, key by key, and None sets nothing."""
    merged: Settings = {}
    for layer in layers:
        for key, value in layer.items():
            if isinstance(value, Mapping):
                below = merged.get(key)
                merged[key] = merge(below if isinstance(below, Mapping) else {}, value)
            elif value is not None:
                merged[key] = value
    return merged


def to_config(settings: Settings, place: str, text: str = "") -> Config:
    """Check `settings`, which came from `place`, and fill in the defaults.

    With the TOML `text` that they were read from, an error in one setting names its line.
    """
    settings = upgraded_settings(settings)
    if (version := settings.get("version", FORMAT_VERSION)) != FORMAT_VERSION:
        raise ConfigError(f"{place} has format version {version!r}. Upgrade deftstream to read it.")
    try:
        return _converted(settings)
    except SettingError as error:
        line = line_of(error.path, text) if error.path else None
        raise ConfigError(f"{place}{f', line {line}' if line else ''}: {error}") from error


def _converted(settings: Settings) -> Config:
    match settings:
        case {"edges": {"message": {"time_unit": "step"}}}:
            settings = merge(_STEP_DEFAULTS, settings)
    return convert(settings, Config)


def convert(settings: Settings, kind: type[_T]) -> _T:
    """Make a dataclass of sections from parsed TOML, or raise a `SettingError` for one key."""
    _check_keys(settings, kind, ())
    try:
        return msgspec.convert(settings, kind)
    except msgspec.ValidationError as error:
        cause, key = re.fullmatch(r"(.*?)(?: - at `\$\.(.*)`)?", str(error), re.S).groups()  # type: ignore[union-attr]
        path = tuple(int(k) if k.isdecimal() else k for k in re.findall(r"\w+", key or ""))
        raise SettingError(path, f"{f'{key}: ' if key else ''}{cause}.") from error


def _check_keys(settings: Settings, section: Any, path: KeyPath) -> None:
    for key, value in settings.items():
        kind = _type_of(section, (*path, key))
        if is_dataclass(kind) and isinstance(value, dict):
            _check_keys(value, kind, (*path, key))
        elif get_origin(kind) is tuple and is_dataclass(table := get_args(kind)[0]):
            _check_tables(value, table, (*path, key))
        elif get_origin(kind) is Literal and value not in (choices := get_args(kind)):
            name, listed = _dotted((*path, key)), ", ".join(map(json.dumps, choices))
            message = f"{name} cannot be {value!r}. The choices are: {listed}."
            raise SettingError((*path, key), message)


def _check_tables(tables: Any, section: Any, path: KeyPath) -> None:
    """Check the keys of each table in an array of tables."""
    if not (isinstance(tables, list | tuple) and all(isinstance(each, dict) for each in tables)):
        name = _dotted(path)
        raise SettingError(path, f"{name} must be a list of tables. Begin each with [[{name}]].")
    for position, table in enumerate(tables):
        _check_keys(table, section, (*path, position))


def _type_of(section: Any, path: KeyPath) -> Any:
    """The type of the key `path[-1]` of a section. An unknown key gets a suggestion."""
    known = {field.name: field.type for field in fields(section)} if is_dataclass(section) else {}
    if (key := str(path[-1])) in known:
        return known[key]
    close = difflib.get_close_matches(key, known, n=1)
    hint = (
        f"Did you mean {close[0]}?" if close else f"The choices are: {', '.join(known) or 'none'}."
    )
    raise SettingError(path, f"there is no setting {_dotted(path)}. {hint}")


def _dotted(path: KeyPath) -> str:
    return ".".join(key for key in path if isinstance(key, str))


def _as_toml(text: str) -> Any:
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return text
