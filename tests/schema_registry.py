"""A real Schema Registry, Apicurio's, and a gate before it. Run as a module, this downloads it."""

import socket
import ssl
import subprocess
import tarfile
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import psutil

from deftstream.streams.local_kafka import find_java, jars

VERSION = "2.3.1.Final"


class Bundle(jars.Jar):
    @property
    def path(self):
        name = "apicurio-registry-app"
        return f"io/apicurio/{name}/{VERSION}/{name}-{VERSION}-all.tar.gz"


def fetch():
    coordinates = f"io.apicurio:apicurio-registry-app:{VERSION}:tar.gz:all"
    sha256 = "be3a1b4358cf0e4a1b11a8a4dca04ea9c25f575fb70a9fc93d3f2df0f8fbbfd8"
    return jars.ensure_cached([Bundle(coordinates, sha256)])[0]


def start(folder):
    """Starts one in a folder unless one runs there, and returns its address."""
    if not (folder / "url").exists():
        with tarfile.open(fetch()) as bundle:
            bundle.extractall(folder, filter="data")
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        options = ["-Xmx512m", "-Dquarkus.http.host=127.0.0.1", f"-Dquarkus.http.port={port}"]
        with (folder / "log").open("wb") as log:
            command = [find_java(), *options, "-jar", str(next(folder.glob("*-runner.jar")))]
            process = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)
        (folder / "pid").write_text(str(process.pid))
        url, deadline = f"http://127.0.0.1:{port}/apis/ccompat/v6", time.monotonic() + 240
        while not _answers(url):
            assert process.poll() is None and time.monotonic() < deadline, (
                folder / "log"
            ).read_text()
            time.sleep(0.3)
        (folder / "url").write_text(url)
    return (folder / "url").read_text()


def stop(folder):
    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(int((folder / "pid").read_text()))
        if str(folder) in " ".join(process.cmdline()):
            process.kill()


def _answers(url):
    with suppress(httpx.HTTPError):
        return httpx.get(f"{url}/subjects", timeout=60).is_success


@contextmanager
def loopback_server(answer, tls: ssl.SSLContext | None = None):
    """Yields the address of a server that gives `answer(request, body)`: a status and a body."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            status, body = answer(self, self.rfile.read(int(self.headers.get("content-length", 0))))
            self.send_response(status)
            self.send_header("content-length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        do_POST = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"http{'s' * bool(tls)}://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def gate(registry, refuse, tls=None):
    """A proxy of the registry, unless `refuse(request)` gives a status to answer with."""

    def answer(request, body):
        if status := refuse(request):
            return status, b"<html>No</html>"
        headers = {"content-type": "application/vnd.schemaregistry.v1+json"}
        response = httpx.request(
            request.command, registry + request.path, content=body, headers=headers
        )
        return response.status_code, response.content

    return loopback_server(answer, tls)


if __name__ == "__main__":
    fetch()
