"""Reads a user's own export: CSV, JSON Lines or Parquet, of any size and in any order.

`formats` opens a file as text columns, `record_readers` parses those into edges and labels, and
`file_source` sorts the records on disk. `guessing` proposes the `mapping` that they all follow.
"""
