"""Downloads and caches the jars that `jars.txt` lists, each checked against its SHA-256 sum."""

import hashlib
import logging
import os
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from ..downloads import cache_folder, download, offline
from ..errors import UnavailableError

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Jar:
    """A jar's Maven coordinates, as `group:artifact:version`, and its checksum."""

    coordinates: str
    sha256: str

    @property
    def path(self) -> str:
        """The jar's path in a Maven repository."""
        group, artifact, version = self.coordinates.split(":")
        return f"{group.replace('.', '/')}/{artifact}/{version}/{artifact}-{version}.jar"

    def is_at(self, file: Path) -> bool:
        """Whether `file` exists and has the jar's checksum."""
        return file.is_file() and hashlib.sha256(file.read_bytes()).hexdigest() == self.sha256


def pinned() -> list[Jar]:
    """The jars that `jars.txt` lists."""
    lines = Path(__file__).with_name("jars.txt").read_text().splitlines()
    rows = (line.split() for line in lines if not line.startswith("#"))
    return [Jar(coordinates, sha256) for coordinates, sha256 in rows]


def ensure_cached(jars: list[Jar]) -> list[Path]:
    """Return the jars' paths in the user's cache, after fetching those that it lacks."""
    files = {jar: cache_folder() / "jars" / Path(jar.path).name for jar in jars}
    missing = {jar: file for jar, file in files.items() if not jar.is_at(file)}
    if missing and not offline():
        log.info("Downloading Apache Kafka (%d jars), once", len(missing))
    for jar, file in missing.items():
        try:
            _fetch(jar, file)
        except UnavailableError as error:
            raise UnavailableError(
                f"Kafka's jars cannot be had: {error}. Set DEFTSTREAM_MAVEN_URL to a Maven "
                "repository that you can reach, or kafka.bootstrap to a broker of your own."
            ) from error
    return list(files.values())


def _fetch(jar: Jar, file: Path) -> None:
    from jgo.constants import MAVEN_CENTRAL_URL

    mirror = os.environ.get("DEFTSTREAM_MAVEN_URL")
    try:
        download(f"{(mirror or MAVEN_CENTRAL_URL).rstrip('/')}/{jar.path}", file, jar.sha256)
    except UnavailableError:
        if mirror or offline() or not _fetch_with_maven(jar, file):
            raise


def _fetch_with_maven(jar: Jar, file: Path) -> bool:
    """Try an installed Maven, which knows the user's mirror and proxy. Return whether it worked."""
    if not (maven := shutil.which("mvn")):
        return False
    with tempfile.TemporaryDirectory() as folder:
        goal = ["dependency:copy", f"-Dartifact={jar.coordinates}", f"-DoutputDirectory={folder}"]
        try:
            subprocess.run(
                [maven, "--batch-mode", *goal], cwd=folder, capture_output=True, timeout=120
            )
        except subprocess.TimeoutExpired:
            return False
        if not jar.is_at(fetched := Path(folder, file.name)):
            return False
        file.parent.mkdir(parents=True, exist_ok=True)
        shutil.move(fetched, file)
    return True


if __name__ == "__main__":  # `make test` fetches ahead, since tests never download
    try:
        ensure_cached(pinned())
    except UnavailableError as error:
        raise SystemExit(str(error)) from None
