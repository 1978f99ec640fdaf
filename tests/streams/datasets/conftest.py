import pytest


@pytest.fixture
def files(tmp_path, monkeypatch):
    """Writes files into a dataset's folder, in a place where no other data can be found."""
    monkeypatch.setenv("DEFTSTREAM_DATA", str(tmp_path / "data"))
    monkeypatch.setenv("DEFTSTREAM_CACHE", str(tmp_path / "cache"))

    def write(dataset, contents):
        (folder := tmp_path / "data" / dataset).mkdir(parents=True, exist_ok=True)
        for name, content in contents.items():
            (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return folder

    return write
