import pyarrow as pa
import pytest

from deftstream.streams.files.file_source import FileSource
from deftstream.streams.files.formats import open_table
from deftstream.streams.files.mapping import EdgeFile, FileMapping, LabelFile
from deftstream.streams.records.columns import FeatureNames
from deftstream.streams.records.times import TimeAxis


@pytest.fixture
def write(tmp_path):
    def write(content, name="payments.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return write


@pytest.fixture
def column(write):
    """Makes a file of one column, x, and returns its reader and its cells."""

    def column(*values):
        text = "".join(f'{n};"{value}"\n' for n, value in enumerate(values))
        reader = open_table(write(f"n;x\n{text}"), {"x"}.__contains__)
        return reader, next(reader.read("x"))["x"]

    return column


@pytest.fixture
def export(write):
    """Reads a file whose columns are src, dst and time, unless `edges` names others."""

    def export(content, labels=None, *, unit="step", names=None, **edges):
        file = EdgeFile(**{"src": "src", "dst": "dst", "time": "time"} | edges)
        names = names or FeatureNames()
        mapping = FileMapping(file, LabelFile(**labels or {}), TimeAxis(unit), names, label_delay=2)
        return FileSource(write(content), mapping)

    return export


@pytest.fixture
def rows():
    def rows(source, kind, *names):
        table = pa.concat_tables(source.rows(kind)).select(names or ["id"])
        return [tuple(row.values()) for row in table.to_pylist()]

    return rows
