class ModelError(Exception):
    """A model cannot be fitted, loaded or run. The message names the cause and the cure."""
