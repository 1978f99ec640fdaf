"""Keeps the home's own MLflow store whole when the home is moved, copied or restored elsewhere."""

import sqlite3
from contextlib import closing
from pathlib import Path

from ...streams.errors import RegistryError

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
