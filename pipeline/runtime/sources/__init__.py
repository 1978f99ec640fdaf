"""Users' own files: reading one under a config, and guessing that config."""
