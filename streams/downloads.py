"""The user's cache, and the one place that downloads into it."""

import os
import ssl
from pathlib import Path
from typing import Any

import platformdirs

from .errors import UnavailableError


def cache_folder() -> Path:
    """The folder for downloads: `$DEFTSTREAM_CACHE`, or else the platform's user cache."""
    return Path(os.environ.get("DEFTSTREAM_CACHE") or platformdirs.user_cache_dir("deftstream"))


def offline() -> bool:
    """Whether `$DEFTSTREAM_OFFLINE` forbids downloads."""
    return os.environ.get("DEFTSTREAM_OFFLINE", "").lower() not in ("", "0", "false")


def download(url: str, target: Path, sha256: str | None = None) -> None:
    """Fetch `url`. The target appears whole, with the right checksum, or not at all."""
    if offline():
        raise UnavailableError("DEFTSTREAM_OFFLINE forbids downloads")
    import pooch

    pooch.get_logger().setLevel("WARNING")
    # Unlike requests' own bundle, the system's holds the certificate of a company's proxy.
    trusted = os.environ.get("REQUESTS_CA_BUNDLE") or ssl.get_default_verify_paths().cafile
    downloader: Any = pooch.HTTPDownloader(timeout=20, verify=trusted or True)
    try:
        pooch.retrieve(url, sha256, target.name, target.parent, downloader=downloader)
    except ValueError as error:
        raise UnavailableError(f"the download of {target.name} has a wrong checksum") from error
    except OSError as error:
        status = getattr(getattr(error, "response", None), "status_code", None)
        cause = f"HTTP {status}" if status else error.strerror or type(error).__name__
        raise UnavailableError(f"the download of {url} failed ({cause})") from error
