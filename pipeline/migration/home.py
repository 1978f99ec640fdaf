"""Opens a home of either format, and brings its config file and its archive to the present one."""

import logging
import os
import shutil
import uuid
from contextlib import suppress
from pathlib import Path

import msgspec
import tomlkit

from ...streams.errors import ConfigError, StorageError
from ...streams.records import Packing
from ..archive import Archive
from ..config import Home, Settings, merge, read_environment
from .archive import has_old_worker, is_due, migrate_archive, unmigrated
from .records import Commit1, is_format_1_card
from .settings import Changes, apply_changes, changes_to, value_at

log = logging.getLogger(__name__)

_HORIZON = "history.label_horizon"


def open_home(folder: str | os.PathLike[str]) -> Home:
    """The home in a folder. If its settings name no format, what it has stored tells which."""
    home, old = Home(path := Path(folder).expanduser()), Home(path, version=1)
    with suppress(ConfigError, StorageError):  # whoever needs those reports what is wrong
        version = home.saved()[0].get("version")
        if version == 1 or (version is None and _has_stored_in_format_1(old)):
            return old
    return home


def migrate(home: Home, *, take_over: bool = False, thorough: bool = False) -> int:
    """Bring a home to the present format, and return the number of files that were replaced.

    An archive that cannot be read is left for its next reader to report.

    Args:
        take_over: Whether to go ahead beside a running worker of format 1, which then stops.
        thorough: Whether to go through every record of an archive that seems to be up to date.
    """
    config = home.config()
    archive, lasts, due = Archive(home.archive_uri(config), config.axis), {}, thorough
    with suppress(StorageError):
        if is_due(archive):
            lasts, due = unmigrated(archive), True
    if lasts and not take_over and has_old_worker(archive.store):
        raise ConfigError(
            f"The archive at {archive} must be migrated, but a worker of an earlier release is "
            "using it. Stop that worker, or start an upgraded one, which migrates the archive."
        )
    replaced = _migrate_config(home, lasts)  # first, since it takes `packing` from the manifests
    if lasts:
        log.info("Migrating the archive at %s to format 2", archive)
    if due:
        replaced += migrate_archive(archive, config)
    return replaced


def _has_stored_in_format_1(home: Home) -> bool:
    """Whether any model or last commit is of format 1, or has that format's default horizon."""
    config = home.config()
    archive = Archive(home.archive_uri(config), config.axis)
    cards = home.mlflow_folder.glob("artifacts/*/artifacts/model/card.json")
    if unmigrated(archive) or any(is_format_1_card(card.read_bytes()) for card in cards):
        return True
    # Settings that are all in the environment, or in a read-only file, outlast the migration.
    stored = [last.fingerprint[_HORIZON] for shard in archive.shards() if (last := shard.last())]
    return value_at(_settings(home), _HORIZON) is None and config.fingerprint[_HORIZON] in stored


def _settings(home: Home) -> Settings:
    return merge({"version": home.version}, home.saved()[0], read_environment())


def _migrate_config(home: Home, lasts: dict[str, bytes]) -> bool:
    """Rewrite the config file if it needs that, and say whether it was rewritten.

    A read-only or missing file may stay so, unless outputs would then be packed in another way.

    Args:
        lasts: The shards' last manifests of format 1, which say how outputs have been packed.
    """
    settings, file = _settings(home), home.config_file
    packing = {
        f"kafka.{name}": value
        for data in lasts.values()
        for name, value in msgspec.json.decode(data, type=Commit1).packing.items()
        if value != getattr(Packing(), name) and not value_at(settings, f"kafka.{name}")
    }
    changes = changes_to(settings) | packing
    if not (packing or (changes and file.exists())):
        return False
    if dropped := [key for key, new in changes.items() if new is None and value_at(settings, key)]:
        log.warning("Format 2 has no %s. See CHANGELOG.md.", ", ".join(dropped))
    try:
        _rewrite(home, changes)
    except OSError as error:
        if packing:
            lines = " and ".join(f'{key} = "{value}"' for key, value in packing.items())
            raise ConfigError(
                f"{file} cannot be written ({error.strerror}). Set {lines} in it, as the stream's "
                "readers have had so far, or else choose other values."
            ) from error
        log.info("%s cannot be written (%s), so it stays in format 1", file, error.strerror)
        return False
    log.info("Migrated %s to format 2", file)
    return True


def _rewrite(home: Home, changes: Changes) -> None:
    """Replace the config file whole, with its comments, its owner and its permissions."""
    document, file = tomlkit.parse(home.saved()[1]), home.config_file.resolve()
    apply_changes(changes, document)
    draft = file.with_name(f"{file.name}.{uuid.uuid4().hex}.draft")
    try:
        with draft.open("x", encoding="utf-8", newline="") as out:
            tomlkit.dump(document, out)
            out.flush()
            os.fsync(out.fileno())
        if file.exists():
            file.open("a").close()  # a read-only file could be replaced, but is not meant to be
            shutil.copymode(file, draft)
            if (old := file.stat()).st_uid != draft.stat().st_uid:  # as under sudo
                os.chown(draft, old.st_uid, old.st_gid)
        draft.replace(file)
    finally:
        with suppress(OSError):
            draft.unlink()
