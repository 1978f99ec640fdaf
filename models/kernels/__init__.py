"""Optional fast paths for scoring. Each is tested against `deft`, and falls back to it."""
