"""A real OpenID Connect provider, Keycloak. Run as a module, this downloads it."""

import hashlib
import json
import os
import shutil
import signal
import socket
import subprocess
import tarfile
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.request import urlopen

from deftstream.streams.downloads import cache_folder
from deftstream.streams.local_kafka import find_java, jars
from tests.chaos.workers import wait_for

VERSION = "26.0.7"
CLIENT, SECRET, PASSWORD = "console", "the client's secret", "a password"
ROLES = {"viewing": ["viewer"], "analysing": ["viewer", "analyst"], "managing": ["administrator"]}


class Bundle(jars.Jar):
    @property
    def path(self):
        name = "keycloak-quarkus-dist"
        return f"org/keycloak/{name}/{VERSION}/{name}-{VERSION}.tar.gz"


def fetch():
    sha256 = "a6d770bbf55625781f1225a54a130839cdc1dd4ad5b3b4bbb18c9ac8bca8f8ae"
    coordinates = f"org.keycloak:keycloak-quarkus-dist:{VERSION}:tar.gz"
    return jars.ensure_cached([Bundle(coordinates, sha256)])[0]


def _realm():
    """The users of `ROLES`, one with none, and a client whose ID tokens list a user's roles."""
    mapping = {"claim.name": "realm_access.roles", "multivalued": "true", "id.token.claim": "true"}
    mapper = {"name": "roles", "protocolMapper": "oidc-usermodel-realm-role-mapper"}
    client = {"clientId": CLIENT, "secret": SECRET, "redirectUris": ["*"]}
    client["attributes"] = {"pkce.code.challenge.method": "S256"}
    client["protocolMappers"] = [mapper | {"protocol": "openid-connect", "config": mapping}]
    users = [
        {"id": f"id-of-{name}", "username": name, "enabled": True, "realmRoles": roles}
        | {"email": f"{name}@example.com", "firstName": name, "lastName": name}
        | {"credentials": [{"type": "password", "value": PASSWORD}]}
        for name, roles in (ROLES | {"outsider": []}).items()
    ]
    roles = [{"name": name} for name in sorted({r for each in ROLES.values() for r in each})]
    return {"realm": "bank", "enabled": True, "roles": {"realm": roles}} | {
        "clients": [client],
        "users": users,
    }


def _installed(bundle):
    """An installation in the cache that has run once: a first start takes twice as long."""
    realm = json.dumps(_realm())
    digest = hashlib.sha256(realm.encode()).hexdigest()[:8]
    if not (installed := cache_folder() / f"keycloak-{VERSION}-{digest}").exists():
        with tempfile.TemporaryDirectory(dir=installed.parent) as scratch:
            with tarfile.open(bundle) as files:
                files.extractall(scratch, filter="data")
            home = Path(scratch, f"keycloak-{VERSION}")
            (home / "data/import").mkdir(parents=True)
            (home / "data/import/bank.json").write_text(realm)
            with _started(home, "--import-realm", stop=signal.SIGTERM):  # which saves its database
                pass
            home.rename(installed)
    return installed


def running(bundle, folder):
    """A context that gives the issuer's URL."""
    return _started(shutil.copytree(_installed(bundle), folder / "keycloak"))


@contextmanager
def _started(home, *options, stop=signal.SIGKILL):
    log = home / "log"
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    issuer = f"http://127.0.0.1:{port}/realms/bank"
    command = [home / "bin/kc.sh", "start-dev", *options, "--http-host=127.0.0.1"]
    environment = os.environ | {"JAVA": find_java(), "JAVA_OPTS": "-Xmx512m"}
    with log.open("wb") as out:
        process = subprocess.Popen(
            [*command, f"--http-port={port}"],
            env=environment,
            stdout=out,
            stderr=out,
            start_new_session=True,
        )

    def answers():
        assert process.poll() is None, log.read_text()
        with suppress(OSError), urlopen(issuer, timeout=60):
            return True

    try:
        wait_for(answers, log.read_text, 480, every_s=0.5)
        yield issuer
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, stop)
        process.wait()


if __name__ == "__main__":
    fetch()
