"""A user's own export: CSV, JSON Lines or Parquet, of any size and in any order."""
