import hashlib
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from deftstream.streams.errors import UnavailableError
from deftstream.streams.local_kafka.jars import Jar, ensure_cached

JAR = Jar("org.example:thing:1.0", hashlib.sha256(b"a jar").hexdigest())


@pytest.fixture
def served(tmp_path, monkeypatch):
    """The jar's file in a Maven repository on loopback."""
    (file := tmp_path / "repository" / JAR.path).parent.mkdir(parents=True)
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path / "repository")
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        monkeypatch.setenv("DEFTSTREAM_MAVEN_URL", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("DEFTSTREAM_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.delenv("DEFTSTREAM_OFFLINE")
        yield file
        server.shutdown()


def test_jar_is_fetched_once_and_again_if_it_is_damaged(served):
    served.write_bytes(b"a jar")
    [cached] = ensure_cached([JAR])
    cached.write_bytes(b"a ja")
    assert ensure_cached([JAR])[0].read_bytes() == b"a jar"
    served.unlink()
    assert ensure_cached([JAR]) == [cached]


def test_jar_with_another_checksum_is_refused_and_not_kept(served, tmp_path):
    served.write_bytes(b"another jar")
    with pytest.raises(UnavailableError, match="wrong checksum"):
        ensure_cached([JAR])
    assert not list((tmp_path / "cache").rglob("*.jar"))


def test_missing_jar_is_reported_with_the_cause_and_the_remedy(served):
    with pytest.raises(UnavailableError, match=r"HTTP 404.*DEFTSTREAM_MAVEN_URL"):
        ensure_cached([JAR])
