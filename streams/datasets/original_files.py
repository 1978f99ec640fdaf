"""Finds and downloads the files of a published dataset."""

import os
from collections.abc import Mapping
from pathlib import Path

from ..downloads import cache_folder, download
from ..errors import UnavailableError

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
