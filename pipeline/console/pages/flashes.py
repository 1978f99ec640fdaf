"""Shows an action's error as a flash message."""

from collections.abc import Iterator
from contextlib import contextmanager

from flask import flash

from ....models.core.errors import DeviceError, ModelError
from ....streams.errors import DeftstreamError, without_secrets


@contextmanager
def flash_errors() -> Iterator[None]:
    """Catch our own errors, and show them on the next page."""
    try:
        yield
    except (DeftstreamError, ModelError, DeviceError) as error:
        flash(without_secrets(str(error))[:800], "error")  # it travels in a cookie
