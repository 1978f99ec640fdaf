"""Joins the streams and the models: config, history, the engine, storage and the commands."""
