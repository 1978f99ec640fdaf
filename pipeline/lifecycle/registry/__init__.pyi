from .flavour import VERSION_FILE as VERSION_FILE, for_frames as for_frames, own_files as own_files
from .registry import (
    ASKED_BY as ASKED_BY,
    CHALLENGER as CHALLENGER,
    CHAMPION as CHAMPION,
    REFUSED as REFUSED,
    Registry as Registry,
    Version as Version,
)
from .tracking import TrackedRun as TrackedRun
from .watcher import NO_CHAMPION as NO_CHAMPION, watch_registry as watch_registry
