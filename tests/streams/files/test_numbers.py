import re

import numpy as np
import pytest

from deftstream.streams.errors import SourceError
from deftstream.streams.files.numbers import NumberParser


@pytest.fixture
def read(column):
    def read(*values, mark="auto"):
        reader, cells = column(*values)
        return NumberParser(reader, "x", mark).read(cells).tolist()

    return read


@pytest.mark.parametrize(
    ("text", "number"),
    [
        *((each, 1234.5) for each in ("1234.50", "1,234.5", "1.234,5", "1 234,5", "1'234.5")),
        *((each, 1234.5) for each in ("$1,234.50", "1\xa0234,50 €", "EUR 1234,5", "+1.2345e3")),
        *((each, -12.5) for each in ("(12.50)", "($12.50)", "12,5-", "−12.5", "-$12.5", "$-12.5")),
        ("12,34,567.8", 1234567.8),
        ("1.234.567", 1234567),
        ("0,125", 0.125),
        (".5", 0.5),
        ("\N{FULLWIDTH DIGIT SEVEN}", 7),
    ],
)
def test_usual_spellings(read, text, number):
    assert read(text) == [number]


def test_missing_numbers(read):
    assert np.isnan(read("", "n/a", "NA", "NULL", "-", "NaN")).all()


def test_another_row_or_the_setting_settles_the_decimal_mark(read):
    assert read("1.234", "5,5") == [1234, 5.5]
    assert read("1.234", "5.5") == [1.234, 5.5]
    assert read("1.234", mark=",") == [1234]


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (["7", "1.234"], "row 3: x '1.234' could have a decimal mark or a thousands mark. Set edg"),
        (["1.5", "2,5"], "row 3: x '2,5' is not a number with the decimal mark '.'"),
        (["1e31"], "row 2: x '1e31' is beyond"),
        *(([each], f"{each!r} is not a number") for each in ("12k", "inf", "INF", "#DIV/0!")),
        *(([each], f"{each!r} is not a number") for each in ("(12", "--1", "1.2.3", "12 CR")),
    ],
)
def test_error_names_row_value_and_cause(read, values, message):
    with pytest.raises(SourceError, match=re.escape(message)):
        read(*values)
