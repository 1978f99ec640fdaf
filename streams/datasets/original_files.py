"""Finds, downloads and unpacks the files of a published dataset."""

import gzip
import os
import tarfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path, PurePosixPath

from ..downloads import cache_folder, download
from ..errors import SourceError, UnavailableError

SNAP = "https://snap.stanford.edu/data"


def folders(dataset: str) -> list[Path]:
    """Where a dataset's files may be: `$DEFTSTREAM_DATA/<dataset>`, then the user's cache."""
    cache, data = cache_folder() / "datasets" / dataset, os.environ.get("DEFTSTREAM_DATA")
    return [Path(data).expanduser() / dataset, cache] if data else [cache]


def find(dataset: str, pattern: str) -> list[Path]:
    """The files that match, sorted by name, from the first of the folders that has any."""
    found = ([p for p in folder.rglob(pattern) if p.is_file()] for folder in folders(dataset))
    return sorted(next(filter(None, found), []), key=lambda path: path.name)


def locate(dataset: str, files: Mapping[str, str | None], publisher: str) -> list[Path]:
    """Find a dataset's files, plain or gzipped, and download any that is missing.

    Args:
        dataset: The name of its folder.
        files: Each file's name, and its URL if it can be downloaded.
        publisher: Where a user can get the files, for the error message.
    """
    search_path = folders(dataset)
    found, missing, causes = [], [], []
    for name, url in files.items():
        paths = [folder / each for folder in search_path for each in (name, f"{name}.gz")]
        if url and not any(path.is_file() for path in paths):
            try:
                download(url, paths[-1] if url.endswith(f"{name}.gz") else paths[-2])
            except UnavailableError as error:
                causes.append(f", and {error}")
        if path := next((path for path in paths if path.is_file()), None):
            found.append(path)
        else:
            missing.append(name)
    if missing:
        raise UnavailableError(
            f"{dataset}: {', '.join(missing)} not found{''.join(causes)}. Get it from {publisher} "
            f"and put it in {search_path[0]}, or set DEFTSTREAM_DATA to a folder that holds "
            f"{dataset}/."
        )
    return found


def read_bytes(path: Path) -> bytes:
    """A file's content, decompressed if its name ends with `.gz`."""
    with _translating_errors(path):
        return gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()


def read_members(archive: Path, pattern: str) -> dict[str, bytes]:
    """The files in a tar archive whose names match. Nothing is extracted to disk."""
    with _translating_errors(archive), tarfile.open(archive) as tar:
        matching = (each for each in tar if PurePosixPath(each.name).match(pattern))
        members = {
            PurePosixPath(each.name).name: file.read()
            for each in matching
            if (file := tar.extractfile(each))
        }
    if not members:
        raise SourceError(f"{archive} holds no {pattern}. Use the publisher's file.")
    return members


@contextmanager
def _translating_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, EOFError, zlib.error, tarfile.TarError) as error:
        raise SourceError(f"{path} cannot be read: {error}. Get it again.") from error
