import re

import pytest

from deftstream.streams.errors import SourceError


@pytest.fixture
def read(column):
    return lambda *values, mark="auto": column("amount", values, decimal=mark)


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
        *(([each], f"{each!r} is not a number") for each in ("(12", "--1", "1.2.3", "-12 CR")),
    ],
)
def test_error_names_row_value_and_cause(read, values, message):
    with pytest.raises(SourceError, match=re.escape(message)):
        read(*values)
