"""`deftstream.toml`: its sections, how it is read, and how it is written."""
