"""UCI: messages among students (Opsahl and Panzarasa, 2009), from KONECT."""

from .original_files import find, locate
from .published_table import read_tables
from .recording import Recording, numbered_edges, windows_from_first

_FILE = "out.opsahl-ucsocial"
_ARCHIVE = "download.tsv.opsahl-ucsocial.tar.bz2"
_KONECT = "http://konect.cc"


def read_uci() -> Recording:
    """Read the messages, from KONECT's archive or from its unpacked edge list."""
    paths = find("uci", _FILE) or find("uci", f"{_FILE}.gz")
    publisher = f"{_KONECT}/networks/opsahl-ucsocial"
    paths = paths or locate("uci", {_ARCHIVE: f"{_KONECT}/files/{_ARCHIVE}"}, publisher)
    names = ["sender", "receiver", "weight", "time"]
    file = next(read_tables(paths, names, f"{_FILE}*", spaced=True))
    src, dst = file.ids("sender"), file.ids("receiver")
    edges = numbered_edges(src=src, dst=dst, time=file.times("time"))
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
