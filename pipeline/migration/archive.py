"""Rewrites an archive of format 1 in the present format.

Each file is replaced whole, under its own name, with the same bytes whoever writes them. So the
work can be cut short and done again, or done by several processes at once. Each shard's last
manifest is replaced last, and until then says that there is work left.

The old snapshots' files stay until a worker's next commit deletes them. By then any worker of
format 1, which would go on naming them, has been fenced.
"""

import re
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import msgspec
import pyarrow as pa

from ..archive import (
    MANIFESTS,
    Archive,
    Commit,
    Contents,
    Store,
    decode_versioned,
    despite_replacement,
)
from ..config import Config, require_same
from .records import Commit1, is_format_1, upgraded_record
from .snapshots import convert_snapshot

_DRAFTS = "migrating"
_WRITERS = 16  # each mostly waits for a disk or an object store
_WORKER_HEARTBEAT = re.compile(r"shard-\d+\.json")
_HEARTBEAT = re.compile(r"heartbeats/.+|trainer/heartbeat\.json")
_SILENT_FOR_S = 20  # after which a worker is taken to be gone
_POLICY = re.compile(r"policies/[0-9a-f]+\.json")  # named by the hash of its bytes, so it stays
_SEGMENT = re.compile(r"shard-\d+/segments/[\d-]+\.json")


class _Heartbeat1(msgspec.Struct):
    """A worker's heartbeat in format 1. Each sample begins with the worker's clock, in seconds."""

    samples: list[tuple[float, float, int | None]]
    stopped: bool = False


def unmigrated(archive: Archive) -> dict[str, bytes]:
    """Each shard's last manifest that is still in format 1, by its path."""
    lasts = ((shard, shard.last()) for shard in archive.shards())
    files = (shard.manifest_file(last.sequence) for shard, last in lasts if last)
    manifests = {file: archive.store.read_whole(file) for file in files}
    return {file: data for file, data in manifests.items() if data and is_format_1(data)}


def is_due(archive: Archive) -> bool:
    """Whether an archive is yet to be migrated, or its migration was cut short."""
    return bool(unmigrated(archive) or archive.store.names(_DRAFTS))


def has_old_worker(store: Store) -> bool:
    """Whether a worker of format 1 has lately reported that it is running."""
    for name in filter(_WORKER_HEARTBEAT.fullmatch, store.names("heartbeats")):
        if (data := store.read_whole(file := f"heartbeats/{name}")) and is_format_1(data):
            beat = decode_versioned(data, _Heartbeat1, store.locate(file))
            if not beat.stopped and time.time() - beat.samples[-1][0] < _SILENT_FOR_S:
                return True
    return False


def migrate_archive(archive: Archive, config: Config) -> int:
    """Migrate every shard and every shared record, and return the number of files replaced."""
    # Another process that finishes first deletes files from under this one.
    return despite_replacement(partial(_migrate, archive, config))


def read_checkpoint(data: bytes, place: str, archive: Archive, config: Config) -> Commit:
    """Decode the checkpoint of a shard that has been fenced, whichever format it is in.

    One of format 1 may be a commit ahead of the manifests, and name a snapshot that was never
    converted. So it takes the archive's snapshots, and recovery replays a little more.
    """
    checkpoint = Commit.decode(data, place)
    if not is_format_1(data):
        return checkpoint
    if is_due(archive):  # the old worker has committed since this one started
        migrate_archive(archive, config)
    sequence = checkpoint.sequence
    stored = archive.commit(sequence) or (archive.commit(sequence - 1) if sequence else None)
    kept = {"snapshot": None, "base": None, "anchors": [], "earlier": []}
    kept = {name: getattr(stored, name) for name in kept} if stored else kept
    checkpoint = msgspec.structs.replace(checkpoint, **kept)
    # A release that published its predecessor's checkpoint encoded it anew, and so changed its id.
    is_stored = stored and msgspec.structs.replace(checkpoint, id=stored.id) == stored
    return stored if stored and is_stored else checkpoint


def _migrate(archive: Archive, config: Config) -> int:
    store = archive.store
    # Listed first, so that none of these can be a later commit than a shard's last.
    files = [file for file in store.files_under("") if file.endswith(".json")]
    lasts = unmigrated(archive)
    for file, data in lasts.items():
        stored = Commit.decode(data, store.locate(file)).fingerprint
        remedy = "migrate the home under those with `deftstream migrate` first"
        require_same(stored, config.fingerprint, "The stream's state", remedy)
    others = (file for file in files if file not in lasts and not _POLICY.fullmatch(file))
    with ThreadPoolExecutor(_WRITERS, "migration") as writers:
        replaced = sum(writers.map(partial(_migrate_record, store), others))
    for file, data in lasts.items():
        old = msgspec.json.decode(data, type=Commit1).snapshots
        convert = partial(convert_snapshot, store, config.history_config, draft=_draft())
        new = {sequence: convert(snapshot.files) for sequence, snapshot in old.items()}
        store.write_whole(file, upgraded_record(data, new), _draft())
    store.delete_folder(_DRAFTS)
    return replaced + len(lasts)


def _migrate_record(store: Store, file: str) -> bool:
    """Migrate a JSON file, and say whether it needed that."""
    if not ((data := store.read_whole(file)) and is_format_1(data)):
        return False
    if _HEARTBEAT.fullmatch(file):
        store.delete(file)
    elif _SEGMENT.fullmatch(file):
        store.write_whole(file, _migrate_segment(store, file, data), _draft())
    else:
        store.write_whole(file, upgraded_record(data), _draft())
    return True


def _migrate_segment(store: Store, file: str, data: bytes) -> bytes:
    """Rewrite a segment's manifests, and return what its JSON file is then to say."""

    def upgraded(rows: pa.Table) -> pa.Table:
        manifests = [upgraded_record(each.as_py()) for each in rows["manifest"]]
        return rows.set_column(0, "manifest", pa.array(manifests, pa.binary()))

    table, draft = f"{file.removesuffix('.json')}/{MANIFESTS}.parquet", _draft()
    store.write_parts(draft, map(upgraded, store.read_parts(table)))
    store.move(draft, table)
    sizes = decode_versioned(data, Contents, store.locate(file)).sizes
    return msgspec.json.encode(Contents(sizes | {MANIFESTS: store.stamp(table).size}))


def _draft() -> str:
    return f"{_DRAFTS}/{uuid.uuid4().hex}.draft"
