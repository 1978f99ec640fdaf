"""A lock among consoles, on a store that has none.

console/claims/<key>-<claim>   there while a console is changing what the key names
"""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager

from .store import Store

_FOLDER = "console/claims"
_LASTS_NS = 120 * 10**9  # if its console has died


@contextmanager
def claimed(store: Store, key: str) -> Iterator[bool]:
    """Whether this caller alone has a claim on a key, for as long as the block runs.

    Object stores list a file as soon as it is written. So each caller writes a claim and then
    looks for others: of two at once, at least one sees the other.
    """
    own = f"{_FOLDER}/{key}-{uuid.uuid4().hex}"
    store.write(own, b"")
    try:
        claims = store.stamps_under(_FOLDER)
        oldest_ns = claims.pop(own).written_ns - _LASTS_NS
        rivals = (each for file, each in claims.items() if key in file)
        yield all(each.written_ns < oldest_ns for each in rivals)
    finally:
        store.delete(own)
