"""The form in which texts are compared, so that an id matches however either side spells it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

Texts = list[Any]  # a text for each row, or None

_WORTH_A_KERNEL = 32  # texts


@dataclass(frozen=True, slots=True)
class Form:
    """How to spell a literal, a list's entry or a stored text, to compare it with a term.

    Attributes:
        spell: Gives a text's one spelling, or None for a word that means "missing".
        unusual: A pattern that finds every text that `spell` changes. The empty one finds all.
        prefixes: What the mapping may have put before an id, the longest first.
        case: `str.upper` or `str.lower`, if the term's texts have been through it.
    """

    spell: Callable[[str], str | None] = str
    unusual: str = ""
    prefixes: tuple[str, ...] = ()
    case: Callable[[str], str] | None = None

    def respelt(self, texts: Texts) -> Texts:
        """Texts in this form. Each keeps its prefix, and a word for "missing" stays as it is."""
        bare, respelt, changing = self.bare(texts), list(texts), range(len(texts))
        if self.unusual and len(texts) >= _WORTH_A_KERNEL:
            found = pc.match_substring_regex(pa.array(bare, pa.string()), self.unusual)
            changing = np.flatnonzero(found.fill_null(False)).tolist()
        for n in changing:
            if text := bare[n]:
                respelt[n] = texts[n][: -len(text)] + (self.spell(text) or text)
        return [each and self.case(each) for each in respelt] if self.case else respelt

    def bare(self, texts: Texts) -> Texts:
        """Ids without their prefixes."""
        if len(self.prefixes) == 1:
            return [each.removeprefix(self.prefixes[0]) for each in texts]
        return [each[len(self.prefix_of(each)) :] for each in texts] if self.prefixes else texts

    def prefix_of(self, text: str) -> str:
        return next((each for each in self.prefixes if text.startswith(each)), "")
