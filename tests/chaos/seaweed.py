"""SeaweedFS on loopback, as a real S3 server."""

import json
import os
import shutil
import socket
import subprocess
from contextlib import ExitStack, contextmanager

import pytest
from pyarrow import fs

from tests.chaos.workers import wait_for

_KEY, _SECRET = "test-key", "test-secret"
_PORTS = [
    f"{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")
]


@contextmanager
def seaweed(folder):
    """Yield the URI of an archive in a new bucket, and the variables that hold its keys."""
    if not (weed := shutil.which("weed")):
        pytest.skip("SeaweedFS (`weed`, in conda-forge's seaweedfs) is not on the PATH")
    folder.mkdir()
    identity = {"name": "test", "credentials": [{"accessKey": _KEY, "secretKey": _SECRET}]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity | {"actions": ["Admin"]}]}))
    with ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in _PORTS]
        ports = {name: each.getsockname()[1] for name, each in zip(_PORTS, sockets, strict=True)}
    options = ports | {"ip": "127.0.0.1", "ip.bind": "127.0.0.1", "s3.ip.bind": "127.0.0.1"}
    options |= {"dir": folder, "s3": "true", "s3.config": folder / "s3.json", "s3.port.iceberg": 0}
    options |= {"master.telemetry": "false", "master.volumeSizeLimitMB": 64, "volume.max": 100}
    options |= {"master.raftHashicorp": "true"}  # which elects itself sooner
    endpoint = f"127.0.0.1:{ports['s3.port']}"

    def has_bucket():
        assert server.poll() is None, (folder / "log").read_text()
        try:
            socket.create_connection(("127.0.0.1", ports["s3.port"])).close()
            s3 = fs.S3FileSystem(
                access_key=_KEY,
                secret_key=_SECRET,
                region="us-east-1",
                endpoint_override=f"http://{endpoint}",
                allow_bucket_creation=True,
            )
            s3.create_dir("fraud")
            with s3.open_output_stream("fraud/ready") as file:
                file.write(os.urandom(10_000))
        except OSError:
            return False
        return True

    with (folder / "log").open("w") as log:
        command = [weed, "server", *(f"-{name}={value}" for name, value in options.items())]
        server = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)
    try:
        wait_for(has_bucket, "SeaweedFS")
        yield (
            f"s3://fraud/archive?scheme=http&endpoint_override={endpoint}&region=us-east-1",
            {"AWS_ACCESS_KEY_ID": _KEY, "AWS_SECRET_ACCESS_KEY": _SECRET},
        )
    finally:
        server.kill()
        server.wait()
