"""Event-time windowing. Nothing here does I/O or reads a clock."""
