from dataclasses import replace

import pytest

from deftstream.pipeline.config import Home, merge
from deftstream.pipeline.lifecycle.registry import Registry
from tests.pipeline.services.serve.servers import Server
from tests.support import aggregate, register

# Every answer then says how many payments the payer has made, this one included.
COUNTING = '[[rules]]\nname = "count"\nwhen = "paid > 0"\naction = "review"\nreason = "Seen"\n'


class Stream:
    """A rig with a home and a registry, and the servers that have been started on it."""

    def __init__(self, rig, folder, mlflow_uri):
        self.rig, self.home, self.servers = rig, Home(folder), []
        self._settings = {
            "storage": {"mlflow": mlflow_uri, "archive": str(rig.folder)},
            "serve": {"port": 0, "stale_after": "60s"},
            "runtime": {"follow_every": "200ms"},
            "aggregates": [aggregate("paid", "src", "count", "", "30d")],
        }
        self.configure()

    def configure(self, partitions=2, bootstrap=None, window=None, **sections):
        self.rig.configure(partitions, merge(self._settings, sections), **window or {})
        kafka = replace(
            self.rig.config.kafka,
            bootstrap=self.rig.cluster.bootstrap if bootstrap is None else bootstrap,
        )
        self.config = replace(self.rig.config, kafka=kafka)

    def write_rules(self, text=COUNTING):
        self.home.rules_file(self.config).write_text(text)

    def promote(self, model):
        registry = Registry(self.home, self.config)
        registry.promote(version := register(registry, model))
        return version

    def start(self, home=None):
        self.servers.append(Server(home or self.home, self.config))
        return self.servers[-1]


@pytest.fixture
def site(rig, tmp_path, mlflow_uri):
    site = Stream(rig, tmp_path, mlflow_uri)
    yield site
    for server in site.servers:
        server.stop()
