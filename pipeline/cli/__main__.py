"""`python -m deftstream.pipeline.cli`."""

from . import run

run()
