"""However a file was saved, it gives the clean file's edges, ids and labels."""

import gzip
import io
import json
import re
from datetime import UTC, datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from deftstream.streams.errors import SourceError

CLEAN = """\
src,dst,time,paid_amount,fraud
007,Café,2024-03-25T16:05:00Z,1234.5,1
7,100000000000,2024-03-04T00:00:00Z,-12.25,0
"""
GERMAN = """\
src;dst;time;paid_amount;fraud
007;Café;25.03.2024 16:05;1.234,50 €;ja
7;100000000000;04.03.2024 00:00;12,25-;nein
"""
TIMES = [datetime(2024, 3, 25, 16, 5, tzinfo=UTC), datetime(2024, 3, 4, tzinfo=UTC)]
JSON_LINES = "\n\n".join(
    json.dumps({"src": src, "dst": dst, "time": time.timestamp(), "paid": paid, "fraud": fraud})
    for src, dst, time, paid, fraud in [
        ("007", "Café", TIMES[0], {"amount": 1234.5, "tags": []}, True),
        (7, 10**11, TIMES[1], {"amount": -12.25}, False),
    ]
)


def parquet(**columns):
    pq.write_table(pa.table(columns), file := io.BytesIO())
    return file.getvalue()


PARQUET = parquet(
    src=pa.array(["007", "7"]).dictionary_encode(),
    dst=["Café", "100000000000"],
    time=pa.array(TIMES, pa.timestamp("ns", "Asia/Tokyo")),
    paid=[{"amount": Decimal("1234.500")}, {"amount": Decimal("-12.250")}],
    fraud=[True, False],
)
VARIANTS = {
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons and Windows-1252": GERMAN.encode("cp1252"),
    "BOM and CRLF": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "UTF-16": CLEAN.encode("utf-16"),
    "UTF-16 without a BOM": CLEAN.encode("utf-16-be"),
    "titles": f"sep=,\nPayments, March,,,\nTime,09:00\n,,,,\n{CLEAN}",
    "empty rows": CLEAN.replace("\n", "\n\n , ,,,\n  \n"),
    "headers": CLEAN.replace("src,dst,time,paid_amount", " SRC ,Dst,Time\xa0,Paid Amount"),
    "quotes and spaces": re.sub(r"[^,\n]+", r' "\g<0>"', CLEAN),
    "trailing separators": CLEAN.replace("\n", ",\n").rstrip(),
    "gzip": gzip.compress(CLEAN.encode()),
    "JSON Lines": JSON_LINES,
    "gzipped JSON Lines": gzip.compress(JSON_LINES.encode("utf-8-sig")),
    "Parquet": PARQUET,
    "gzipped Parquet": gzip.compress(PARQUET),
}


@pytest.fixture
def read(export, rows):
    def read(content):
        source = export(content, {"label": "fraud"}, unit="s", amount="paid.amount")
        edges = rows(source, "edges", "id", "src", "dst", "time", "amount")
        return edges, rows(source, "labels", "id", "label")

    return read


def test_clean_file(read):
    edges, labels = read(CLEAN)
    digest = "dae56e5aa6215598"  # pinned, since archives know a file's edges by it
    assert edges == [
        (f"{digest}-2", "7", "100000000000", 1709510400_000000, -12.25),
        (f"{digest}-1", "007", "Café", 1711382700_000000, 1234.5),
    ]
    assert labels == [(f"{digest}-2", 0), (f"{digest}-1", 1)]


@pytest.mark.parametrize("name", VARIANTS)
def test_variant_gives_the_clean_files_result(read, name):
    assert read(VARIANTS[name]) == read(CLEAN)


def test_typed_numbers_are_never_ambiguous_and_whole_ones_are_ids(export, rows):
    line = json.dumps({"src": 1e11, "dst": 2, "time": 1, "amount": 1.234})
    for content in (line, parquet(src=[1e11], dst=[2], time=[1], amount=[1.234])):
        source = export(content, amount="amount")
        assert rows(source, "edges", "src", "dst", "amount") == [("100000000000", "2", 1.234)]


def test_nan_in_json_is_a_missing_number(export, rows):
    line = json.dumps({"src": 1, "dst": 2, "time": 1, "amount": float("nan")})
    assert rows(export(line, amount="amount"), "edges", "amount") == [(None,)]


def test_file_without_a_header_loses_no_row(export, rows):
    source = export("6,2,1\n6,5,2\n", src="column1", dst="column2", time="column3")
    assert rows(source, "edges", "dst") == [("2",), ("5",)]


def test_other_encoding_can_be_named(export, rows):
    source = export("src,dst,time\nЖлщ,b,1\n".encode("cp1251"), encoding="cp1251")
    assert rows(source, "edges", "src") == [("Жлщ",)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("src,dst,time\n", "no rows"),
        ("src,payee,time\na,b,1\n", "no column 'dst'. Set edges.file.dst to one of: src, payee"),
        ("src,dst,time,time\na,b,1,2\n", "2 columns called 'time'"),
        ('src,dst,time\n"a\nb",c,1\n\na,b\n', "row 5 has 2 cells, but there are 3 columns"),
        ("src,dst,time\na,b,1,5\n", "row 2 has 4 cells"),
        ('src,dst,time,note\na,b,1,"oops\na,b,2,x\n', "row 2 is not valid CSV"),
        ("src,dst,time\na,b,1\nTotal,,\n", "row 3: dst has no value"),
        ("src,dst,time\na,NULL,1\n", "row 2: dst has no value"),
        ("src,dst,time\na,b,-\n", "row 2: time '-' is not a time"),
        ("src,dst,time\na,b,1.5\n", "is not a whole step"),
        ("src,dst,time\n4.11111E+15,b,1\n", "a spreadsheet has rounded"),
        (f"src,dst,time\n{'a' * 513},b,1\n", "longer than the 512 characters"),
        (b"src,dst,time\n\x81,b,1\n", "Set edges.file.encoding"),
        ('{"src": "a", "dst": "b", "time": 1}\n{"src": \n', "row 2 is not a JSON object"),
        ('{"src": ["a"], "dst": "b", "time": 1}', "row 1: src \"['a']\" is a list"),
        ('[\n {"src": "a"}]', "is one JSON array"),
        (b"PK\x03\x04", "is a workbook"),
        (gzip.compress(CLEAN.encode())[:-12], "cannot be read"),
        (PARQUET[:-12], "cannot be read as Parquet"),
    ],
    ids=lambda value: str(value)[:30] if isinstance(value, str) else "bytes",
)
def test_bad_file_is_refused_with_its_cause(export, content, message):
    with pytest.raises(SourceError, match=re.escape(message)):
        export(content)
