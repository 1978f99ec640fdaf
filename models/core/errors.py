"""The errors that this package raises."""


class ModelError(Exception):
    """A model cannot be fitted, loaded or run. The message names the cause and the remedy."""


class DeviceError(Exception):
    """A GPU cannot be used, or is out of memory. That says nothing of any model."""
