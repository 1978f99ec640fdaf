"""A category has one spelling, whichever file format or topic it comes from."""

import json
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from deftstream.streams.ingest.files import EdgeFile, FileMapping, FileSource
from deftstream.streams.ingest.serde import Decoder, FieldMapping
from deftstream.streams.records import FeatureNames, TimeAxis
from tests.support import batch, edge

NAMES = FeatureNames(categories=("mcc",))
LONG = "12345678901234567890123456789012345678901"
# Each canonical form, and the values that have it.
SPELLINGS = [
    ("7995", [7995, 7995.0, "7995", "7995.0", "7995.00", " 7995\t", "7.995E3", Decimal("7995.00")]),
    ("2.5", [2.5, "2.50", Decimal("2.50")]),
    ("0", [0, -0.0, "0.0", Decimal("0E-8")]),
    ("1", [1, 1.0]),
    ("-0.00001", [-1e-5, "-1e-05"]),
    ("10000000000000000", [1e16, 10**16]),
    ("True", [True, "true", "TRUE", " True"]),
    ("False", [False, "false", "FALSE"]),
    (None, [None, "", "  ", "N/A", " n/a ", "NULL", "NaN", "\\N"]),
    ("web shop", ["web shop", "\N{NO-BREAK SPACE}web shop "]),
    *((code, [code]) for code in ["007", "007.0", "+44", "12E4", "NA", "Web", "1.2.0", LONG]),
    (LONG, [f"{LONG}.0"]),
]
EXPECTED = [[form] for form, values in SPELLINGS for _ in values]
VALUES = [value for _, values in SPELLINGS for value in values]
JSON_VALUES = [str(each) if isinstance(each, Decimal) else each for each in VALUES]


def read_file(path):
    mapping = FileMapping(EdgeFile(src="src", dst="dst", time="time"), features=NAMES)
    return pa.concat_tables(FileSource(path, mapping).rows("edges"))["categories"].to_pylist()


@pytest.mark.parametrize(
    ("kind", "decoder"),
    [
        ("edges", Decoder(TimeAxis(), NAMES)),
        ("edges", Decoder(TimeAxis("step"), NAMES)),
        ("edges", Decoder(TimeAxis(), NAMES, NAMES, FieldMapping(src_prefix="card:"))),
        ("nodes", Decoder(TimeAxis(), NAMES, NAMES)),
    ],
    ids=["columnar", "per record", "mapped", "nodes"],
)
def test_topic(kind, decoder):
    records = [edge("1", 1, features={"mcc": value}) for value in JSON_VALUES]
    assert decoder.decode(kind, batch(records)).rows["categories"].to_pylist() == EXPECTED


def test_csv(tmp_path):
    rows = [f'a,b,2024-01-01,"{"" if value is None else value}"' for value in VALUES]
    (tmp_path / "f").write_text("\n".join(["src,dst,time,mcc", *rows]))
    assert read_file(tmp_path / "f") == EXPECTED


def test_json_lines(tmp_path):
    rows = [json.dumps(edge("1", "2024-01-01", mcc=value)) for value in JSON_VALUES]
    (tmp_path / "f").write_text("\n".join(rows))
    assert read_file(tmp_path / "f") == EXPECTED


@pytest.mark.parametrize(
    ("value", "dtype", "expected"),
    [
        (7995, pa.int16(), "7995"),
        (7995.0, pa.float64(), "7995"),
        (0.1, pa.float32(), "0.1"),
        (1e16, pa.float64(), "10000000000000000"),
        (float("nan"), pa.float64(), None),
        (Decimal("7995.00"), pa.decimal128(6, 2), "7995"),
        (Decimal("0E-8"), pa.decimal128(10, 8), "0"),
        (True, pa.bool_(), "True"),
        ("true ", pa.dictionary(pa.int8(), pa.string()), "True"),
        ("7995.0", pa.large_string(), "7995"),
        (b"007", pa.binary(), "007"),
        (None, pa.null(), None),
    ],
)
def test_parquet(tmp_path, value, dtype, expected):
    row = {"src": ["a"], "dst": ["b"], "time": ["2024-01-01"], "mcc": pa.array([value], dtype)}
    pq.write_table(pa.table(row), tmp_path / "f")
    assert read_file(tmp_path / "f") == [[expected]]
