"""The archive in S3 and in Azure's blobs, on real servers: outages, and files half written."""

import asyncio
import base64
import shutil
import socket
import subprocess
import threading
import uuid
from contextlib import closing, suppress
from datetime import UTC, datetime
from functools import partial
from itertools import islice, product
from urllib.parse import parse_qs, urlsplit

import pyarrow as pa
import pyarrow.compute as pc
import pytest
from pyarrow import fs

from deftstream.pipeline.archive import DECISIONS, Archive, DecisionFiles, store
from deftstream.pipeline.checkpoints import CheckpointedEngine, PendingCommit, compact
from deftstream.pipeline.erasure import Erasure, ErasureStore
from deftstream.pipeline.maintenance import back_up
from deftstream.pipeline.migration import is_due, migrate_archive, open_home
from deftstream.pipeline.query import query
from deftstream.pipeline.services.operations import Metrics
from deftstream.streams.ingest import Progress
from deftstream.streams.records import TimeAxis
from deftstream.streams.windowing import Windower
from tests.chaos.quorum import free_ports
from tests.chaos.seaweed import seaweed
from tests.chaos.workers import wait_for
from tests.pipeline.services.serve.conftest import site as site
from tests.pipeline.services.serve.servers import paid
from tests.release.stream import RELEASES
from tests.rig import ORIGIN
from tests.support import config_for, edge

pytestmark = pytest.mark.slow


class Gate:
    """A proxy on loopback that answers 403 while it is shut, as a store does to expired keys.

    `before_reading` holds, for the ends of files' names, what to do once before a GET of one.
    """

    def __init__(self, port):
        self.is_open, self._server, self._open = True, socket.create_server(("127.0.0.1", 0)), []
        self.port, self._target = self._server.getsockname()[1], ("127.0.0.1", port)
        self.before_reading = {}
        threading.Thread(target=self._accept, daemon=True).start()

    def shut(self):
        self.is_open = False
        for each in self._open:
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)

    def close(self):
        self.shut()
        self._server.close()

    def _accept(self):
        with suppress(OSError):
            while client := self._server.accept()[0]:
                if not self.is_open:
                    with client, suppress(OSError):
                        client.recv(1 << 16)
                        client.sendall(b"HTTP/1.1 403 Forbidden\r\nConnection: close\r\n\r\n")
                    continue
                self._open += (pair := [client, socket.create_connection(self._target)])
                for ends in (pair, pair[::-1]):
                    threading.Thread(target=self._pipe, args=ends, daemon=True).start()

    def _pipe(self, source, target):
        with suppress(OSError):
            while data := source.recv(1 << 16):
                path = data.split()[1].decode() if data.startswith(b"GET ") else ""
                for ending in [each for each in self.before_reading if path.endswith(each)]:
                    self.before_reading.pop(ending)()
                target.sendall(data)
            target.shutdown(socket.SHUT_WR)


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    with (
        seaweed(tmp_path_factory.mktemp("s3") / "seaweed") as (uri, keys),
        pytest.MonkeyPatch.context() as patch,
    ):
        for name, value in (keys | {"AWS_EC2_METADATA_DISABLED": "true"}).items():
            patch.setenv(name, value)
        yield uri


@pytest.fixture
def gate(s3):
    """A gate before an empty archive, whose URIs are `direct` and, through the gate, `uri`."""
    port = parse_qs(urlsplit(s3).query)["endpoint_override"][0].rpartition(":")[2]
    with closing(Gate(int(port))) as gate:
        gate.direct = s3.replace("/archive", f"/{uuid.uuid4().hex}")
        gate.uri = gate.direct.replace(f":{port}", f":{gate.port}")
        yield gate


def decisions(count):
    rows = [{"id": uuid.uuid4().hex, "window": 0} for _ in range(count)]
    return pa.Table.from_pylist(rows, DECISIONS)


@pytest.mark.parametrize("finished", [False, True])
def test_decisions_that_are_replaced_under_their_reader_are_read_whole(gate, finished):
    """As a server replaces its growing file, and `forget` any other."""
    reader, writer = Archive(gate.uri, TimeAxis()), DecisionFiles(Archive(gate.direct, TimeAxis()))
    reads = [
        lambda: query(reader, "SELECT id FROM decisions"),
        lambda: DecisionFiles(reader).select(pc.field("window") == 0, ["id"]),
    ]
    for read, count in product(reads, [3, 900]):
        writer.write("1.parquet", decisions(300), finished=finished)
        write = partial(writer.write, "1.parquet", later := decisions(count), finished=finished)
        gate.before_reading["/1.parquet"] = write
        assert read()["id"] == later["id"]


def test_decisions_whose_file_is_finished_under_their_reader_are_read_once(gate):
    writer = DecisionFiles(Archive(gate.direct, TimeAxis()))
    writer.write("1.parquet", decisions(3), finished=False)
    gate.before_reading["/1.parquet"] = partial(writer.write, "1.parquet", later := decisions(5))
    assert query(Archive(gate.uri, TimeAxis()), "FROM decisions")["id"] == later["id"]


def test_an_archive_of_format_1_is_migrated_where_it_is(gate, tmp_path):
    shutil.copytree(RELEASES[1] / "edge" / "home", tmp_path, dirs_exist_ok=True)
    config = open_home(tmp_path).config()
    local, remote = (Archive(each, config.axis) for each in (f"{tmp_path}/archive", gate.direct))
    remote.store.write_all({f: local.store.read_bytes(f) for f in local.store.files_under("")})
    assert migrate_archive(remote, config) == migrate_archive(local, config) > 20
    assert remote.store.files_under("") == local.store.files_under("") and not is_due(remote)
    assert list(remote.commits(remote.last())) == list(local.commits(local.last()))


def test_a_record_that_is_replaced_under_its_reader_is_read_whole(gate):
    writer = store.Store(gate.direct)
    writer.write("state.json", b'{"v": 1}')
    gate.before_reading["/state.json"] = partial(writer.write, "state.json", b'{"v": 1, "n": 2}')
    assert store.Store(gate.uri).read_whole("state.json") == b'{"v": 1, "n": 2}'


@pytest.mark.parametrize("finished", [False, True])
def test_a_backup_has_the_decisions_whose_file_changes_under_it(
    gate, recording, tmp_path, finished
):
    config = config_for(recording)
    archive, saved = (Archive(each, config.axis) for each in (gate.direct, str(tmp_path)))
    writer = CheckpointedEngine(archive, config, None)
    archive.publish(writer.stage(PendingCommit(), Progress({}, 3), Windower(config.spec)))
    (files := DecisionFiles(archive)).write("1.parquet", decisions(3), finished=False)
    write = partial(files.write, "1.parquet", later := decisions(50), finished=finished)
    gate.before_reading["/1.parquet"] = write
    back_up(Archive(gate.uri, config.axis), str(tmp_path))
    assert query(saved, "FROM decisions")["id"] == later["id"]


def test_a_server_outlasts_a_store_that_fails_while_it_erases(site, gate, caplog):
    site.configure(storage={"archive": gate.uri})
    site.write_rules()
    archive = Archive(gate.direct, site.config.axis)
    DecisionFiles(archive).write("1.parquet", decisions(3))
    server = site.start().wait_until_ready()
    gate.before_reading["/1.parquet"] = gate.shut
    ErasureStore(archive.store).add(Erasure("1", now := datetime.now(UTC), now, ["gone"], {}))
    wait_for(lambda: "History cannot be restored" in caplog.text, server.readiness, 60)
    assert paid(server.decide(edge("during", ORIGIN))) == 1
    gate.is_open = True
    wait_for(lambda: len(query(archive, "FROM decisions")) == 4, "the table", 60)
    assert paid(server.decide(edge("after", ORIGIN + 1))) == 2


def test_a_worker_waits_for_a_store_that_is_away(rig, gate, caplog):
    rig.folder, metrics = gate.uri, Metrics()
    rig.archive = Archive(gate.direct, rig.config.axis)
    rig.replay(range(10))

    async def scenario(running):
        await rig.commits(running, lambda last: last.last_scored == 9)
        gate.shut()
        await asyncio.to_thread(rig.replay, range(10, 20))
        while caplog.text.count("Waiting for the store") < 2:
            assert not running.done(), running.result()
            await asyncio.sleep(0.05)
        assert metrics.health.why_not_ready() and not metrics.health.why_dead()
        gate.is_open = True
        await rig.commits(running, lambda last: last.last_scored == 19)

    rig.work_during(scenario, metrics=metrics)
    rig.assert_scored_as_offline()


def test_a_process_has_one_client(s3, recording):
    archive = Archive(s3, config_for(recording).axis)
    assert archive.for_shard(3).store.filesystem is Archive(s3, archive.axis).store.filesystem


@pytest.fixture
def azure(tmp_path, monkeypatch):
    if not (azurite := shutil.which("azurite-blob")):
        pytest.skip("Azurite (`azurite-blob`, in npm's azurite) is not on the PATH")
    [port], key = free_ports(1), base64.b64encode(b"test-key").decode()
    monkeypatch.setenv("AZURITE_ACCOUNTS", f"test:{key}")
    options = ["--blobHost", "127.0.0.1", "--blobPort", str(port), "--location", str(tmp_path)]
    options += ["--silent", "--skipApiVersionCheck", "--disableTelemetry"]
    with subprocess.Popen([azurite, *options], stdout=subprocess.PIPE, text=True) as server:
        try:
            wait_for(lambda: "successfully" in server.stdout.readline(), "Azurite")
            addresses = {
                f"{kind}_storage_authority": f"127.0.0.1:{port}" for kind in ("blob", "dfs")
            }
            schemes = {f"{kind}_storage_scheme": "http" for kind in ("blob", "dfs")}
            blobs = fs.AzureFileSystem("test", account_key=key, **addresses, **schemes)
            blobs.create_dir("fraud")
            connect = store._connect
            monkeypatch.setattr(
                store,
                "_connect",
                lambda uri: (blobs, "fraud/a") if uri == "abfs://" else connect(uri),
            )
            yield "abfs://"
        finally:
            server.kill()


@pytest.mark.parametrize("kind", ["s3", "azure"])
def test_compaction_a_backup_and_a_manifest_in_the_making(kind, request, recording, tmp_path):
    config, uri = config_for(recording), request.getfixturevalue(kind).replace("/archive", "/other")
    archive, windower = Archive(uri, config.axis), Windower(config.spec)
    writer, windows = CheckpointedEngine(archive, config, None), recording.windows(config.spec)
    for window in [*islice(windows, 3), *[None] * 29]:
        pending = PendingCommit([writer.engine.step(window)] if window else [])
        archive.publish(writer.stage(pending, Progress({}, 3), windower))
    edges = query(archive, "FROM edges")
    assert compact(archive) and archive.segments.known == [range(16)]
    back_up(archive, str(tmp_path / "backup"))
    assert query(Archive(str(tmp_path / "backup"), config.axis), "FROM edges") == edges
    assert query(archive, "FROM edges") == edges and len(edges) == 900

    manifest = archive.store.locate(f"shard-0/manifests/{32:012}.json")
    with archive.store.filesystem.open_output_stream(manifest):
        assert archive.store.filesystem.get_file_info(manifest).is_file == (kind == "azure")
        assert archive.last().sequence == 31
