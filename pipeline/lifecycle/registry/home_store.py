"""The upkeep of the home's own MLflow store.

It is brought up to the installed MLflow's schema, and kept whole when the home is moved, copied or
restored elsewhere.
"""

import logging
import sqlite3
import subprocess
import sys
from contextlib import closing
from functools import cache
from pathlib import Path

from ....streams.errors import RegistryError

log = logging.getLogger(__name__)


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
