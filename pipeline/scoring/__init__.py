"""Closed windows in, scores out. Nothing here does I/O, and no result depends on a clock."""
