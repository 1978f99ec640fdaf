import pyarrow as pa
import pytest

from deftstream.streams.ingest.files import EdgeFile, FileMapping, FileSource, LabelFile
from deftstream.streams.records import FeatureNames, TimeAxis


@pytest.fixture
def write(tmp_path):
    def write(content, name="payments.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return write


@pytest.fixture
def column(export):
    """Reads some values as a file's column of times or of amounts, in the order of their rows."""

    def column(field, values, **settings):
        text = "".join(f'a;b;2024-01-01;"{value}"\n' for value in values)
        source = export(f"src;dst;time;x\n{text}", unit="s", **{field: "x"}, **settings)
        return pa.concat_tables(source.rows("edges")).sort_by("offset")[field].to_pylist()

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
