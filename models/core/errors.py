"""The error that this package raises."""


class ModelError(Exception):
    """A model cannot be fitted, loaded or run. The message names the cause and the remedy."""
