"""Trains, scores and evaluates on a table that is in memory, and loads a model for MLflow."""
