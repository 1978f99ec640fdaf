"""The key-value store under all history: a log-structured merge tree that kernels can call.

A `LayeredTable` is a stack of layers, of which the newest that has a key decides:

    Memtable   a hash table in memory. Only the top one is written to.
    Run        an immutable sorted file, mapped into memory and paged in by the system.

When memory is short or a snapshot is due, a thread writes the memtables as a new run, and runs of
like size are merged. So a snapshot is a list of runs, and a restart opens them without loading any.

RocksDB and LMDB are not used because a kernel cannot call them. Through their Python bindings, to
look up a new key and insert it takes 3 to 4 µs, and an edge needs about ten keys.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
