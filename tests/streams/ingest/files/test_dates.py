import re
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from deftstream.streams.errors import SourceError
from deftstream.streams.records import TimeAxis


def at(text):
    return TimeAxis().ticks(datetime.fromisoformat(f"{text}Z"))


@pytest.fixture
def read(column):
    return lambda *values, **settings: column("time", values, **settings)


def test_dates_alone_midnight_and_fractions(read):
    assert read("2024-03-25", "25 March 2024", "20240325", "2024-03-25 12:00 AM") == (
        [at("2024-03-25T00:00")] * 4
    )
    assert read("2024-03-25T00:00:01.1234567Z") == [at("2024-03-25T00:00:01.123456")]
    assert read("45376.25", time_unit="excel") == [at("2024-03-25T06:00")]


def test_a_later_row_or_the_setting_settles_the_order(read):
    assert read("03/04/2024", "13/04/2024")[0] == at("2024-04-03T00:00")
    assert read("03/04/2024", "04/13/2024")[0] == at("2024-03-04T00:00")
    assert read("03/04/24", date_order="ymd") == [at("2003-04-24T00:00")]


@pytest.mark.parametrize("wall", ["2024-07-01 12:00", "2024-03-31 02:30", "2024-10-27 02:30"])
def test_zoneless_times_are_those_of_the_decoder_even_as_clocks_change(read, wall):
    axis = TimeAxis(zone=ZoneInfo("Europe/Paris"))
    assert read(wall, f"{wall}Z", timezone="Europe/Paris") == [
        axis.ticks(datetime.fromisoformat(wall)),
        at(wall),
    ]


@pytest.mark.parametrize(
    ("values", "settings", "message"),
    [
        (
            ["01/01/2024", "03/04/2024"],
            {},
            "row 3: x '03/04/2024' could be 3 April 2024 or 4 March 2024. "
            'Set edges.file.date_order (init --date-order) to "dmy" or "mdy".',
        ),
        (["24-03-05"], {}, "could be 24 March 2005 or 5 March 2024"),
        (["13/04/2024", "04/14/2024"], {}, "row 3: x '04/14/2024' is not a date in the order dmy"),
        (["04/14/2024"], {"date_order": "dmy"}, "is not a date in the order dmy"),
        (["45376"], {}, "could be a step, a spreadsheet's date or an epoch time"),
        (["1711382700", "0"], {}, "row 3"),
        (["1711382700000"], {"time_unit": "s"}, "is out of range in the unit 's'"),
        *(([each], {}, "is not a time") for each in ("2024-02-30", "2024-03-25 25:00", "soon")),
        *(([each], {}, "is not a time") for each in ("2024-03-25 16:05 EST", "0001-01-01")),
    ],
)
def test_error_names_row_value_cause_and_setting(read, values, settings, message):
    with pytest.raises(SourceError, match=re.escape(message)):
        read(*values, **settings)


@pytest.mark.parametrize(
    "text",
    [
        *("202403251605", "20240325160500000", "20240325 16:05:00", "20240325T170500+0100"),
        *("25-MAR-24 04.05.00.000000 PM", "2024-03-25-16.05.00.000000", "25MAR2024:16:05:00"),
    ],
)
def test_databases_own_spellings(read, text):
    assert read(text) == [at("2024-03-25T16:05")]


def test_a_zones_abbreviation_is_named_as_the_cause(read):
    with pytest.raises(SourceError, match="several zones share its letters"):
        read("Mon Mar 25 16:05:00 CET 2024")
