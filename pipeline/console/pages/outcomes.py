"""Tells of an action that failed on the page that it was asked from."""

from collections.abc import Iterator
from contextlib import contextmanager

from flask import flash

from ....models.core.errors import ModelError
from ....streams.errors import DeftstreamError, without_secrets


@contextmanager
def reporting() -> Iterator[None]:
    try:
        yield
    except (DeftstreamError, ModelError) as error:
        flash(without_secrets(str(error))[:800], "error")  # it travels in a cookie
