"""Lets the demo be run again in the same home, without ever deleting a user's work."""

import json
import shutil
import zlib
from collections.abc import Iterator
from contextlib import contextmanager

from ...streams.errors import ConfigError
from ..home import Home

_MARKER = "demo.json"
_CONTENTS = ("deftstream.toml", "archive", "mlflow", "kafka")
# Whatever a user does to a stream changes one of these. Looking at it does not.
_WATCHED = ("deftstream.toml", "archive/**/*", "mlflow/artifacts/**/*", "kafka/data/*.*-*/*.log")


@contextmanager
def claim(home: Home) -> Iterator[None]:
    """Provide `home` empty, provided that it holds no more than an earlier demo left there."""
    marker = home.folder / _MARKER
    try:
        left = json.loads(marker.read_bytes())
    except (OSError, ValueError):
        left = {}
    if _inventory(home) not in ({}, left) or (home.broker.bootstrap and not left):
        raise ConfigError(
            f"{home.folder} holds work of yours, and the demo needs an empty home. "
            "Name another with --home or DEFTSTREAM_HOME, or delete this one."
        )
    home.broker.stop()
    for path in (home.folder / name for name in _CONTENTS if left):
        if path.is_dir():
            shutil.rmtree(path)
        path.unlink(missing_ok=True)
    home.folder.mkdir(parents=True, exist_ok=True)
    try:
        yield
    finally:
        marker.write_text(json.dumps(_inventory(home)))


def _inventory(home: Home) -> dict[str, int]:
    """Each file's size or, for the config, which an edit may leave as long, its checksum."""
    files = [path for pattern in _WATCHED for path in home.folder.glob(pattern) if path.is_file()]
    marks = {path: path.stat().st_size for path in files}
    if home.config_file in marks:
        marks[home.config_file] = zlib.crc32(home.config_file.read_bytes())
    return {str(path.relative_to(home.folder)): mark for path, mark in marks.items() if mark}
