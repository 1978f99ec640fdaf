"""A text file's lines, of which none is ever read past the limit."""

from collections.abc import Iterator
from functools import partial

from ..errors import SourceError
from ..text import encoding_of_file
from .limits import MAX_LINE
from .unpacking import PlainFile


class TextLines:
    """Iterates over a file's decoded lines, as often as is wanted.

    Args:
        encoding: By default, the one that its first bytes beyond ASCII suit.
    """

    def __init__(self, source: PlainFile, encoding: str = "") -> None:
        self.path, self._file = source
        self._encoding = encoding or encoding_of_file(self._file)

    def __iter__(self) -> Iterator[str]:
        try:
            with self._file.open(encoding=self._encoding) as text:
                for number, line in enumerate(iter(partial(text.readline, MAX_LINE + 1), ""), 1):
                    if len(line) > MAX_LINE:
                        raise SourceError(
                            f"{self.path}, line {number} has over {MAX_LINE:,} characters. Give "
                            "each record a line of its own."
                        )
                    yield line.removeprefix("\ufeff")
        except UnicodeError as error:
            raise SourceError(
                f"{self.path} cannot be read as text: {error}. Set edges.file.encoding "
                "(init --encoding)."
            ) from error
