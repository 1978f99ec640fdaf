"""Turns the SQL condition of a rule or of an aggregate into a function of a batch of rows.

`names` says what a condition may read, `terms` computes values, and `conditions` compares them,
with `members` for sets of texts. `impossible` refuses what no row can pass.
Nothing is handed to a database: only what these modules list can run.

A policy that is archived must decide for ever as it did. So each says which dialect it is in, and
`Names.dialect_1` turns off what has changed since the first.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
