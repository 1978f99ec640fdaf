"""UCI: messages among students (Opsahl and Panzarasa, 2009), from KONECT."""

from ..records.times import SECOND
from .delimited import DelimitedFile
from .original_files import find, locate, read_members
from .recording import Recording, numbered_edges, windows_from_first

_FILE = "out.opsahl-ucsocial"
_ARCHIVE = "download.tsv.opsahl-ucsocial.tar.bz2"
_KONECT = "http://konect.cc"


def read_uci() -> Recording:
    """Read the messages, from KONECT's archive or from its unpacked edge list."""
    if loose := find("uci", _FILE) or find("uci", f"{_FILE}.gz"):
        path, data = loose[0], None
    else:
        publisher = f"{_KONECT}/networks/opsahl-ucsocial"
        [archive] = locate("uci", {_ARCHIVE: f"{_KONECT}/files/{_ARCHIVE}"}, publisher)
        path, data = archive / _FILE, read_members(archive, _FILE)[_FILE]
    file = DelimitedFile(path, ["sender", "receiver", "weight", "time"], " ", data=data)
    time = file.integers("time", digits=11) * SECOND
    edges = numbered_edges(src=file.ids("sender"), dst=file.ids("receiver"), time=time)
    return Recording(
        "uci",
        edges,
        preset={
            "stream": {"task": "link"},
            "window": windows_from_first(edges, "190080s"),
            "history": {"evict_after": "365d"},
            "model": {"feature_dropout": 0},
            "train": {"split": "62/9"},
        },
    )
