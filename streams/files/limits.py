"""The size limits of a file. Each is far above what real exports need."""

from pathlib import Path

from ..errors import SourceError

MAX_LINE = 8 << 20  # characters, in a line or in a quoted cell
MAX_COLUMNS = 10_000
MAX_FILES = 100_000  # in a folder or an archive
MAX_PACKINGS = 3  # one within another, as in a ZIP archive of gzipped files
# A file may unpack to so many bytes, or else to so many times its own size.
ANY_UNPACKED_BYTES, MAX_PACKING_RATIO = 256 << 20, 200


def require_few_columns(path: Path, count: int) -> None:
    if count > MAX_COLUMNS:
        raise SourceError(
            f"{path} has over {MAX_COLUMNS:,} columns. Export only those that are needed."
        )


def require_usual_packing(path: Path, packed: int, unpacked: int) -> None:
    if unpacked > max(ANY_UNPACKED_BYTES, MAX_PACKING_RATIO * packed):
        raise SourceError(
            f"{path} unpacks to over {MAX_PACKING_RATIO} times its size. If it is an export all "
            "the same, unpack it yourself, or save it without compression."
        )
