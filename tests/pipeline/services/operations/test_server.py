import logging
import re
import socket

import pytest

from deftstream.pipeline.config import MetricsSection
from deftstream.pipeline.services.operations import Metrics, metrics as server
from deftstream.streams.errors import ConfigError
from tests.probes import get, samples


@pytest.fixture
def address(caplog):
    caplog.set_level(logging.INFO, "deftstream")
    return lambda: re.findall(r"(http://\S+)/metrics", caplog.text)[-1]


def test_probes_say_why_they_fail(address):
    with server.serve_metrics(metrics := Metrics(), MetricsSection("127.0.0.1:0")):
        assert get(address(), "/healthz") == (200, "starting\n")
        assert get(address(), "/readyz") == (503, "It is starting.\n")
        assert samples(address())["deftstream_ready"] == 0
        with metrics.health.step("scoring"):
            assert get(address(), "/readyz?verbose") == (200, "scoring\n")
            assert samples(address())["deftstream_phase", "scoring"] == 1
        assert get(address(), "/../etc")[0] == 404


def test_usual_port_that_is_taken_is_passed_over_but_a_chosen_one_is_not(address, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        monkeypatch.setattr(server, "_DEFAULT_ADDRESS", taken.getsockname())
        with server.serve_metrics(Metrics(), MetricsSection()):
            assert address().startswith("http://127.0.0.1:")
            assert get(address(), "/healthz")[0] == 200
        chosen = MetricsSection("{}:{}".format(*taken.getsockname()))
        with (
            pytest.raises(ConfigError, match=r"metrics\.listen: .* cannot be listened on"),
            server.serve_metrics(Metrics(), chosen),
        ):
            pass


def test_off_listens_nowhere(monkeypatch):
    bound = []
    monkeypatch.setattr(server, "_bind", lambda *each: bound.append(each))
    with server.serve_metrics(Metrics(), MetricsSection("off")):
        assert not bound


@pytest.mark.parametrize("listen", ["9464", ":9464", "localhost", "a:70000", "http://a:1", "a:٣"])
def test_malformed_address_is_refused(listen):
    with pytest.raises(ValueError, match="listen must look like"):
        MetricsSection(listen)
