"""Joins the engine to the archive: checkpoints, recovery, backfill, offline scoring, verify."""
