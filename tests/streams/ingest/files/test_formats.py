"""However a file was saved, it gives the clean file's edges, ids and labels."""

import bz2
import gzip
import io
import json
import lzma
import re
import tarfile
import zipfile
from datetime import UTC, datetime
from decimal import Decimal

import fastavro
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import feather, orc

from deftstream.streams.errors import SourceError
from deftstream.streams.ingest.files import EdgeFile, FileMapping, FileSource, vocabulary
from deftstream.streams.ingest.files.formats import open_table
from deftstream.streams.records import TimeAxis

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


def zipped(members):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


def tarred(name, content):
    (member := tarfile.TarInfo(name)).size = len(content)
    with tarfile.open(fileobj=(file := io.BytesIO()), mode="w:gz") as archive:
        archive.addfile(member, io.BytesIO(content))
    return file.getvalue()


def written(write):
    write(file := io.BytesIO())
    return file.getvalue()


PARQUET = parquet(
    src=pa.array(["007", "7"]).dictionary_encode(),
    dst=["Café", "100000000000"],
    time=pa.array(TIMES, pa.timestamp("ns", "Asia/Tokyo")),
    paid=[{"amount": Decimal("1234.500")}, {"amount": Decimal("-12.250")}],
    fraud=[True, False],
)
TABLE = pq.read_table(io.BytesIO(PARQUET))
HEADER, *ROWS = CLEAN.splitlines(keepends=True)
DECIMAL = {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 3}
AVRO = {
    "type": "record",
    "name": "Payment",
    "fields": [
        *({"name": name, "type": "string"} for name in ("src", "dst")),
        {"name": "time", "type": {"type": "long", "logicalType": "timestamp-millis"}},
        {"name": "paid", "type": {"type": "map", "values": ["null", DECIMAL]}},
        {"name": "fraud", "type": "boolean"},
    ],
}
VARIANTS = {
    "a long cell": f"{HEADER[:-1]},note\n{ROWS[0][:-1]},{'x' * 3_000_000}\n{ROWS[1][:-1]},\n",
    "Windows-1252 that shows late": (
        "\n" * 40 + CLEAN.replace("\n", " " * (1 << 20) + "\n", 1)
    ).encode("cp1252"),
    "bzip2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
    "zstd": pa.compress(CLEAN.encode(), "zstd", asbytes=True),
    "ZIP": zipped({"export/p.csv": CLEAN, "__MACOSX/._p.csv": "\0", "README.txt": "Hello"}),
    "tar": tarred("../../p.csv.gz", gzip.compress(CLEAN.encode())),
    "parts": zipped({f"part-{n}": HEADER + row for n, row in enumerate(ROWS)} | {"part-3": ""}),
    "Avro": written(lambda file: fastavro.writer(file, AVRO, TABLE.to_pylist())),
    "Arrow": written(lambda file: feather.write_feather(TABLE, file)),
    "ORC": written(lambda file: orc.write_table(pa.Table.from_pylist(TABLE.to_pylist()), file)),
    "Spark's escapes": f'{HEADER[:-1]},note\n{ROWS[0][:-1]},"\\"b\\", c"\n{ROWS[1][:-1]},"C:\\"\n',
    "joined exports": "".join(HEADER + row for row in ROWS),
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


def test_folder_of_parts_with_a_column_in_its_folders_names(tmp_path, rows):
    for day, src in ((2, "b"), (1, "a")):
        (folder := tmp_path / "export" / f"day={day}").mkdir(parents=True)
        (folder / "part-0.snappy.parquet").write_bytes(parquet(src=[src], to=[["x", "y"]]))
        (folder / ".part-0.snappy.parquet.crc").write_bytes(b"crc")
    (tmp_path / "export" / "_SUCCESS").touch()
    mapping = FileMapping(EdgeFile(src="src", dst="to.1", time="day"), axis=TimeAxis("step"))
    source = FileSource(tmp_path / "export", mapping)
    assert rows(source, "edges", "src", "dst", "time") == [("a", "y", 1), ("b", "y", 2)]


def test_parquet_that_repeats_one_long_text_is_refused_before_it_is_expanded(export):
    long = pa.DictionaryArray.from_arrays([0] * 20_000, ["x" * 500_000])
    with pytest.raises(SourceError, match="far too long"):
        export(parquet(src=long, dst=["b"] * 20_000, time=[1] * 20_000))


def test_bad_rows_can_be_skipped_and_are_saved_whole(export, rows, tmp_path):
    good = "".join(f"a,b,{n},1,x\n" for n in range(3))
    text = f"src,dst,time,value,note\na,,7,1,=A1\n{good}a,b,8,{'9' * 77},\na,b\n"
    source = export(text, amount="value", skip_bad_rows_to=str(tmp_path / "skipped"))
    assert (rows(source, "edges", "time"), source.skipped) == ([(0,), (1,), (2,)], 3)
    saved = (tmp_path / "skipped" / "payments.csv.skipped.jsonl").read_text().splitlines()
    first, second, third = map(json.loads, saved)
    assert (first["row"], first["values"]["note"], third["values"]) == (2, "=A1", ["a", "b"])
    assert "dst has no value" in first["problem"] and "is beyond" in second["problem"]
    for bad, cause in ((text + "a,b\n", "too many to skip"), (text + "a,b,1,1.234,", "decimal")):
        with pytest.raises(SourceError, match=cause):
            export(bad, amount="value", skip_bad_rows_to=str(tmp_path))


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


@pytest.mark.parametrize(
    ("text", "first_name", "ids"),
    [
        ("Psp Reference,Record Date,Record Type\nch_1,2024-03-10 10:00:00,Chargeback\n", "Psp", 1),
        ("Psp Reference,Record Type\nch_1,Chargeback\nch_2,Chargeback\n", "Psp", 2),
        ("Psp Reference,Kind,Why\nch_1,Chargeback,fraud\n8535,Chargeback,fraud\n", "Psp", 2),
        ("Chargeback\n\nPsp Reference;Booked On;Why\nch_1;10.03.2024;fraud\n", "Psp", 1),
        ("Exported,2024-03-11\npayment_id,label\nch_1,fraud\nch_2,legit\n", "payment_id", 2),
        ("Fraud report 2024\npayment_id\nch_1\n", "payment_id", 1),
        ("ref,0,1,2,time\nch_1,0,1,2,3\n", "ref", 1),
        ("Report,,\nch_1,2024-03-10,x\nch_2,,fraud\n", "column1", 2),
        ("ch_1,Chargeback\nch_2,fraud\n", "column1", 2),
        ("ch_1,card,merchant,2024-03-10\nch_2,card,merchant,2024-03-11\n", "column1", 2),
        ("ch_1\nch_2\n", "column1", 2),
    ],
)
def test_no_row_of_data_is_taken_for_a_header_or_a_title(write, text, first_name, ids):
    reader = open_table(write(text), vocabulary.is_usual)
    [rows] = reader.read(name := reader.names[0])
    assert name.startswith(first_name) and not rows.malformed
    assert (rows[name].values[0], len(rows[name])) == ("ch_1", ids)


def test_sparks_escapes_give_the_text_that_was_written(export, rows):
    text = 'src,dst,time\n"a \\"b\\", c\\\\",D\\e,1\n"x\\","y ""z""",2\n'
    assert rows(export(text), "edges", "src", "dst") == [('a "b", c\\', "D\\e"), ("x\\", 'y "z"')]


@pytest.mark.parametrize(("int96", "hour"), [(True, 16), (False, 7)])
def test_sparks_int96_times_are_in_utc_whatever_the_zone(export, rows, int96, hour):
    table = pa.table({"src": ["a"], "dst": ["b"], "time": [TIMES[0].replace(tzinfo=None)]})
    content = written(lambda f: pq.write_table(table, f, use_deprecated_int96_timestamps=int96))
    [(ticks,)] = rows(export(content, unit="s", timezone="Asia/Tokyo"), "edges", "time")
    assert ticks == TIMES[0].replace(hour=hour).timestamp() * 10**6


def test_other_encoding_can_be_named(export, rows):
    source = export("src,dst,time\nЖлщ,b,1\n".encode("cp1251"), encoding="cp1251")
    assert rows(source, "edges", "src") == [("Жлщ",)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("src,dst,time\n", "no rows"),
        ("src,payee,time\na,b,1\n", "no column 'dst'. Set edges.file.dst to one of: src, payee"),
        ("src,dst,Time,TIME\na,b,1,2\n", "2 columns called like 'time'"),
        ('src,dst,time\n"a\nb",c,1\n\na,b\n', "row 5 has 2 cells, but there are 3 columns"),
        ("src,dst,time\na,b,1,5\n", "row 2 has 4 cells"),
        ('src,dst,time,note\na,b,1,"oops\na,b,2,x\n', "row 2 is not valid CSV"),
        ("src,dst,time\na,b,1\nTotal,,\n", "row 3 seems to be a row of totals"),
        ("src,dst,time,x\na,b,1,5\nGrand total: 5\n", "row 3 seems to be a row of totals"),
        ("src,dst,time,x\na,b,1,5\n,,,5.00\n", "row 3 seems to be a row of totals"),
        ("a,b,2024-01-31\nsrc,dst,time\na,c,2024-02-01\n", "row 1 is like the rows of data"),
        ("src,dst,time\na,NULL,1\n", "row 2: dst has no value"),
        ("src,dst,time\na,b,-\n", "row 2: time has no value"),
        ("src,dst,time\na,b,1.5\n", "is not a whole step"),
        ("src,dst,time\n4.11111E+15,b,1\n", "a spreadsheet has rounded"),
        (f"src,dst,time\n{'a' * 513},b,1\n", "longer than the 512 characters"),
        (b"src,dst,time\n\x81,b,1\n", "Set edges.file.encoding"),
        ('{"src": "a", "dst": "b", "time": 1}\n{"src": \n', "row 2 is not a JSON object"),
        ('{"src": ["a"], "dst": "b", "time": 1}', "row 1: src ['a'] is not an id"),
        ('[\n {"src": "a"}]', "is one JSON array"),
        (zipped({"[Content_Types].xml": "", "xl/a.xml": ""}), "is a workbook"),
        (zipped({"a.csv": CLEAN, "b.csv": "id,fraud\n1,1"}), "holds more than one table"),
        (zipped({"t/_delta_log/0.json": "", "t/a.parquet": PARQUET}), "include deleted rows"),
        (zipped({"_SUCCESS": ""}), "holds no table"),
        (gzip.compress(gzip.compress(gzip.compress(gzip.compress(b"a")))), "packed over 3 times"),
        (gzip.compress(b"src,dst,time\n" + b"a" * (9 << 20)), "line 2 has over 8,388,608 char"),
        (gzip.compress(b"a,b,1\n" * (1 << 20)) * 50, "unpacks to over 200 times its size"),
        (f"src,dst,time{',x' * 50_000}\n".encode(), "has over 10,000 columns"),
        (json.dumps(dict.fromkeys(range(10_001))).encode(), "has over 10,000 columns"),
        (b'{"a":' * 100_000, "is nested over 200 deep"),
        (b"Obj\x01...", "cannot be read as Avro"),
        (gzip.compress(CLEAN.encode())[:-12], "cannot be read"),
        (PARQUET[:-12], "cannot be read as Parquet"),
    ],
    ids=lambda value: str(value)[:30] if isinstance(value, str) else "bytes",
)
def test_bad_file_is_refused_with_its_cause(export, content, message):
    with pytest.raises(SourceError, match=re.escape(message)):
        export(content)
