"""Which windows are for training, which for validation, and which for the test."""

import re
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Split:
    """A split in time: the first `train` windows, the next `validation`, and the rest to test.

    Empty windows count.
    """

    train: int
    validation: int

    @classmethod
    def parse(cls, text: str) -> "Split":
        match = re.fullmatch(r"\s*0*([1-9]\d{0,11})\s*/\s*0*([1-9]\d{0,11})\s*", text)
        if match is None:
            raise ValueError(f'{text!r} is not two positive numbers of windows, such as "70/10"')
        return cls(int(match[1]), int(match[2]))

    @classmethod
    def of_all(cls, windows: int, *, test: bool) -> "Split":
        """The default for so many windows: a fifth each for validation and any test."""
        fifth = max(windows // 5, 1)
        return cls(max(windows - fifth - test * fifth, 1), fifth)

    def __str__(self) -> str:
        return f"{self.train}/{self.validation}"
