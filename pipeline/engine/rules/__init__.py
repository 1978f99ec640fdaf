"""Turns a rule's SQL condition into a function of a batch of rows.

`names` says what a condition may read, `terms` computes values, and `conditions` compares them,
with `members` for sets of texts. `impossible` refuses what no row can pass.
Nothing is handed to a database: only what these modules list can run.

A policy that is archived must decide for ever as it did. So each says which dialect it is in, and
`Names.dialect_1` turns off what has changed since the first.
"""
