"""The upkeep of the home's own MLflow store.

It is brought up to the installed MLflow's schema, and kept whole when the home is moved, copied or
restored elsewhere. Its registry is read without MLflow, whose import takes seconds.
"""

import logging
import sqlite3
import subprocess
import sys
from collections import defaultdict
from contextlib import closing
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from ....streams.errors import RegistryError

log = logging.getLogger(__name__)


class RegisteredModel(NamedTuple):
    """What is read of MLflow's class of this name."""

    aliases: dict[str, int]
    tags: dict[str, str]


class ModelVersion(NamedTuple):
    """What is read of MLflow's class of this name. `source` is where its files are."""

    version: int
    creation_timestamp: int
    run_id: str | None
    source: str
    tags: dict[str, str]


class HomeRegistry:
    """Reads one registered model. Methods raise `sqlite3.Error` where MLflow has to be asked."""

    def __init__(self, database: Path, name: str) -> None:
        self._database, self._name = database, name

    def model(self) -> RegisteredModel:
        aliases, tags = self._select(
            "alias, version FROM registered_model_aliases WHERE name = ?",
            "key, value FROM registered_model_tags WHERE name = ?",
        )
        return RegisteredModel(dict(aliases), dict(tags))

    def versions(self) -> list[ModelVersion]:
        versions, every_tag = self._select(
            """version, creation_time, run_id, coalesce(storage_location, source)
            FROM model_versions WHERE name = ? AND current_stage != 'Deleted_Internal'""",
            "version, key, value FROM model_version_tags WHERE name = ?",
        )
        tags: dict[int, dict[str, str]] = defaultdict(dict)
        for version, key, value in every_tag:
            tags[version][key] = value
        return [ModelVersion._make([*each, tags[each[0]]]) for each in versions]

    def _select(self, *queries: str) -> list[list[Any]]:
        uri = f"{self._database.absolute().as_uri()}?mode=rw"  # which makes no file
        with closing(sqlite3.connect(uri, uri=True)) as connection:
            connection.execute("BEGIN")
            return [connection.execute(f"SELECT {q}", [self._name]).fetchall() for q in queries]


def migrate(database: Path) -> None:
    """Migrate a SQLite file if it is outdated, and keep a backup. The caller holds its lock.

    MLflow's migrations are not atomic, so they run on a copy, which is then written back whole.
    """
    if (revision := _revision_of(database)) in (None, _latest_revision()):
        return
    backup = database.with_name(f"{database.name}.{revision}.backup")
    draft = database.with_name(f"{database.name}.migrating")
    try:
        draft.unlink(missing_ok=True)
        _copy(database, draft)
        command = [sys.executable, "-P", "-m", "mlflow", "db", "upgrade", f"sqlite:///{draft.name}"]
        done = subprocess.run(command, cwd=draft.parent, capture_output=True, text=True)
        if done.returncode:
            cause = "".join(done.stderr.strip().splitlines()[-1:])
            raise RegistryError(
                f"{database} is of another version of MLflow, and cannot be migrated ({cause}). "
                "It is unchanged. If a later MLflow has written it, install that one."
            )
        _copy(database, backup)
        _copy(draft, database)
    except (OSError, sqlite3.Error) as error:
        raise RegistryError(f"{database} cannot be migrated to this MLflow: {error}.") from error
    finally:
        draft.unlink(missing_ok=True)
    log.warning("Migrated %s to this version of MLflow. It was saved as %s.", database, backup.name)


def _revision_of(database: Path) -> str | None:
    """The schema's revision. None for a missing, new or damaged file, which MLflow deals with."""
    try:
        with closing(sqlite3.connect(f"{database.as_uri()}?mode=rw", uri=True)) as connection:
            found = connection.execute("SELECT version_num FROM alembic_version").fetchone()
    except sqlite3.Error:
        return None
    return found and found[0]


@cache
def _latest_revision() -> str:
    from mlflow.store.db.utils import _get_latest_schema_revision

    return _get_latest_schema_revision()


def _copy(source: Path, target: Path) -> None:
    with closing(sqlite3.connect(source)) as old, closing(sqlite3.connect(target)) as new:
        old.backup(new)


# MLflow records where artifacts are as absolute URIs, and has no call that changes them.
_URI_COLUMNS = (
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("model_versions", "source"),
    ("model_versions", "storage_location"),
)
_OTHER_PLACES = """SELECT DISTINCT artifact_location FROM experiments
    WHERE artifact_location LIKE 'file:%/mlflow/artifacts' AND artifact_location != ?"""
_UPDATE = """UPDATE {table} SET {column} = :here || substr({column}, length(:there) + 1)
    WHERE instr({column} || '/', :there || '/') = 1"""


def relocate(folder: Path) -> None:
    """Point the database in `folder` at the artifacts beside it, if it names another home's."""
    if not (artifacts := folder / "artifacts").is_dir():
        return
    database, here = folder / "mlflow.db", artifacts.as_uri()
    try:
        with closing(sqlite3.connect(database, timeout=20)) as connection, connection:
            for [there] in connection.execute(_OTHER_PLACES, [here]).fetchall():
                for table, column in _URI_COLUMNS:
                    update = _UPDATE.format(table=table, column=column)
                    connection.execute(update, {"here": here, "there": there})
    except sqlite3.Error as error:
        raise RegistryError(f"{database} cannot be pointed at {artifacts}: {error}.") from error
