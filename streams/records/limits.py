"""The size limits of one input record. Each is far above what real records need."""

import re

import numpy as np

MAX_RECORD_BYTES = 1 << 20
MAX_NESTING = 200
MAX_ID_LENGTH = 512
MAX_FEATURES = 10_000
# Sums of such numbers still fit the float32 in which history and the model compute.
MAX_MAGNITUDE = 1e30

_ESCAPE = re.compile(rb"\\.", re.S)


def nests_too_deep(json: bytes) -> bool:
    """Whether JSON nests beyond `MAX_NESTING`.

    Brackets are counted without parsing, since deep nesting could overflow a parser's stack.
    """
    if json.count(b"[") + json.count(b"{") <= MAX_NESTING:
        return False
    # With the escapes gone, the pieces between quotes are outside and inside strings in turn.
    pieces = _ESCAPE.sub(b"", json).split(b'"')
    outside_strings = b"".join(pieces[::2])
    characters = np.frombuffer(outside_strings, np.uint8)
    steps = np.isin(characters, list(b"[{")).astype(np.int32) - np.isin(characters, list(b"]}"))
    return bool(steps.cumsum().max(initial=0) > MAX_NESTING)
