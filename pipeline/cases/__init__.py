"""Gathers alerts into cases. It does no I/O: what it remembers is rebuilt from its own log."""
