"""`python -m deftstream.pipeline.cli`."""

from . import main

main()
