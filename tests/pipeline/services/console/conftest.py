from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from uuid import uuid4

import pytest
from flask import Flask
from jinja2 import FileSystemBytecodeCache

from deftstream.pipeline.archive import Archive
from deftstream.pipeline.config import Home, merge
from deftstream.pipeline.lifecycle.registry import Registry
from deftstream.pipeline.services.console import create_app, open_context
from deftstream.pipeline.services.console.backend import AppContext
from deftstream.pipeline.sources import initialise
from tests.pipeline.services.console.browsing import browser, look, visit
from tests.pipeline.services.console.desk import Desk
from tests.support import SMALL, register, stream_into

__all__ = ["browser", "look", "visit"]


@dataclass
class Console:
    """A console's `AppContext`, the stream's alerts, and Flask's test client."""

    context: AppContext
    alerts: list
    token: str = ""

    def __post_init__(self):
        self.app = create_app(self.context, self.token)
        self.app.testing = True  # so that a crash is raised, and is not just a 500
        self.client = self.new_client()

    def new_client(self):
        """Another browser, which has opened the address that the console would print."""
        client = self.app.test_client()
        client.get("/healthz", query_string={"token": self.app.config["ADDRESS_TOKEN"]})
        return client

    def get(self, path, **arguments):
        response = self.client.get(path, query_string=arguments)
        assert response.status_code == 200, response.text
        return response.text

    def post(self, path, headers=None, **form):
        """As one of its own pages would."""
        with self.client.session_transaction() as session:
            form = {"key": session.setdefault("key", "the form's key")} | form
        return self.client.post(path, data=form, headers=headers, follow_redirects=True)

    def rows(self, sql, **parameters):
        with self.context.index.transaction() as cursor:
            return cursor.rows(sql, **parameters)

    def routes(self, method):
        rules = self.app.url_map.iter_rules()
        return {each.rule for each in rules if method in each.methods and each.endpoint != "static"}


@pytest.fixture(scope="session")
def console_factory(mlflow_uri, tmp_path_factory):
    # Or each test's app would compile the templates again.
    compiled = FileSystemBytecodeCache(tmp_path_factory.mktemp("templates"))
    Flask.jinja_options = {"bytecode_cache": compiled}

    @contextmanager
    def console_factory(recording, model=None, **sections):
        """With a `model`, it is the champion, and has scored the recording."""
        home, alerts = Home(tmp_path_factory.mktemp("home")), []
        places = {"stream": {"name": f"test-{uuid4().hex[:8]}"}, "storage": {"mlflow": mlflow_uri}}
        initialise(home, recording, merge(SMALL, places, sections))
        config = home.config()
        if config.storage.mlflow == mlflow_uri:
            Registry(home, config).aliases()  # makes the store, which the console would not
        if model:
            registry, archive = (
                Registry(home, config),
                Archive(home.archive_uri(config), config.axis),
            )
            registry.promote(register(registry, model))
            alerts = stream_into(archive, recording, config, registry.champion())
        with open_context(home, config) as context:
            yield Console(context, alerts)

    return console_factory


@pytest.fixture
def open_console(console_factory):
    with ExitStack() as stack:
        yield lambda *arguments, **sections: stack.enter_context(
            console_factory(*arguments, **sections)
        )


@pytest.fixture
def desk(rig, open_console):
    return Desk(rig, open_console)
