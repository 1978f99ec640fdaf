"""Who can reach the console, sign in to it, and press its buttons."""

import socket
import subprocess
import time
from dataclasses import replace
from threading import Thread
from types import SimpleNamespace

import pytest

from deftstream.pipeline.config import Console as Settings
from deftstream.pipeline.services.console import app, security
from deftstream.pipeline.services.operations import open_listener
from deftstream.streams.errors import ConfigError
from tests import probes

TOKEN = "sixteen-letters!"


@pytest.fixture(scope="module")
def unchanged(console_factory, recording):
    with console_factory(recording) as console:
        yield console


@pytest.fixture
def console(unchanged):
    return replace(unchanged)


@pytest.fixture
def locked(unchanged):
    return replace(unchanged, token=TOKEN)


@pytest.mark.parametrize(
    ("headers", "form"),
    [
        ({"Sec-Fetch-Site": "cross-site"}, {}),
        ({"Sec-Fetch-Site": "same-site", "Origin": "http://localhost:1"}, {}),
        ({"Origin": "http://localhost:1"}, {}),
        ({"Origin": "null"}, {}),
        ({"Sec-Fetch-Site": "same-origin"}, {"key": ""}),
        ({}, {"key": "guessed é"}),
    ],
)
def test_no_route_changes_anything_for_another_site(console, headers, form):
    assert len(posts := console.routes("POST")) >= 6
    assert {console.post(path, headers, **form).status_code for path in posts} == {403}
    assert console.context.metadata_store.actions() == []


@pytest.mark.parametrize("query", ["", "?token=", "?token=guessed%C3%A9"])
def test_on_loopback_nothing_is_shown_or_done_without_the_printed_token(console, query):
    console.client = console.app.test_client()
    for path in console.routes("GET") - {"/sign-in", "/healthz"}:
        assert console.client.get(path + query).location.startswith("/sign-in")
    for path in console.routes("POST") - {"/sign-in"}:
        assert "You were signed out, so nothing was changed" in console.post(path + query).text
    assert "Open the address that the console printed" in console.get("/sign-in")
    assert console.context.metadata_store.actions() == []


def test_the_printed_token_signs_in_and_leaves_the_browsers_address(console):
    token, client = console.app.config["ADDRESS_TOKEN"], console.app.test_client()
    opened = client.get(f"/alerts?token={token}&q=a", headers={"Sec-Fetch-Mode": "navigate"})
    assert opened.location == "/alerts?q=a"
    assert "<bdi>local<" in client.get(opened.location).text
    assert replace(console).app.config["ADDRESS_TOKEN"] != token
    assert "<bdi>Ann<" in console.post("/sign-in", who="Ann", token=token).text


def test_the_shared_token_is_never_taken_from_an_address(locked):
    assert locked.client.get("/alerts", query_string={"token": TOKEN}).location == (
        "/sign-in?next=/alerts"
    )


def test_a_request_that_never_ends_or_has_huge_headers_is_cut_off(console, monkeypatch):
    monkeypatch.setattr(app, "REQUEST_WITHIN_S", 1)
    with open_listener(Settings(port=0)) as listener:
        address, running = listener.socket.getsockname(), app.server_for(console.app, listener)
        (thread := Thread(target=running.run, daemon=True)).start()
        with socket.create_connection(address, 30) as huge:
            huge.sendall(b"GET /healthz HTTP/1.1\r\nX: " + b"x" * (1 << 16))
            assert b" 431 " in huge.recv(100)
        with socket.create_connection(address, 30) as slow, pytest.raises(ConnectionError):
            for _ in range(300):
                slow.sendall(b"G")
                time.sleep(0.1)
        running.trigger.pull_trigger(running.close)
        thread.join(30)
        running.task_dispatcher.shutdown()


def test_a_sign_in_ends_however_often_it_is_used(locked, monkeypatch):
    locked.post("/sign-in", who="Ann", token=TOKEN)
    now = time.time()
    for hours, status in ((6, 200), (11.9, 200), (12.1, 302)):
        monkeypatch.setattr(security, "time", SimpleNamespace(time=lambda h=hours: now + h * 3_600))
        assert locked.client.get("/").status_code == status


def test_with_a_token_nothing_is_shown_or_done_before_signing_in(locked):
    for path in locked.routes("GET") - {"/sign-in", "/healthz"}:
        assert locked.client.get(path).location.startswith("/sign-in")
    for path in locked.routes("POST") - {"/sign-in"}:
        page = locked.post(path).text
        assert "You were signed out, so nothing was changed" in page and "Your name" in page
    assert locked.post("/sign-in", who="Ann", token=TOKEN[:-1]).status_code == 401
    assert (
        locked.context.config.stream.name
        not in locked.get("/sign-in") + locked.client.get("/no").text
    )

    assert "That is not the console" in locked.post("/sign-in", who="Ann", token="x").text
    assert "Give your name." in locked.post("/sign-in", who=" ", token=TOKEN).text
    assert "No window has closed" in locked.post("/sign-in", who="Ann", token=TOKEN).text
    assert replace(locked).client.get("/").status_code == 302  # another browser
    assert "Your name" in locked.post("/sign-out").text


def test_a_copy_of_the_cookie_ends_with_the_session(locked):
    locked.post("/sign-in", who="Ann", token=TOKEN)
    thief = replace(locked)
    thief.client = locked.app.test_client()
    thief.client.set_cookie("deftstream-80", locked.client.get_cookie("deftstream-80").value)
    assert "Sign out" in thief.get("/alerts")
    locked.post("/sign-out")
    assert thief.client.get("/alerts").location.startswith("/sign-in")
    assert "You were signed out" in thief.post("/models/retrain").text
    assert locked.context.metadata_store.actions() == []


@pytest.mark.parametrize(
    ("wanted", "page"),
    [
        ("/models?", "/models"),
        ("/?q=a", "/?q=a"),
        ("//elsewhere.example/", "/"),
        ("/\\a", "/"),
        ("/?%0A", "/"),
    ],
)
def test_signing_in_leads_only_to_our_own_pages(locked, wanted, page):
    response = locked.post(f"/sign-in?next={wanted}", who="Ann", token=TOKEN)
    assert response.history[0].location == page


def test_behind_tls_the_cookie_is_never_sent_in_the_clear(locked):
    response = locked.post("/sign-in", {"Origin": "https://localhost"}, who="Ann", token=TOKEN)
    assert "; Secure; HttpOnly" in response.history[0].headers["Set-Cookie"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"host": "0.0.0.0"}, "needs a token"),
        ({"host": "::"}, "needs a token"),
        ({"host": "0"}, "needs a token"),
        ({"token": "short"}, "16 characters"),
        ({"token": " "}, "16 characters"),
        ({"token_file": "missing"}, "token_file cannot be read"),
    ],
)
def test_it_does_not_listen_where_it_should_not(settings, message, monkeypatch):
    monkeypatch.setattr(socket, "create_server", None)
    with pytest.raises(ConfigError, match=message), open_listener(Settings(**settings)):
        pass


def test_a_port_that_is_taken_and_a_token_in_a_file(tmp_path):
    (tmp_path / "token").write_text(f"\ufeff{TOKEN}\r\n")
    with open_listener(Settings(port=0, token_file=str(tmp_path / "token"))) as listener:
        assert listener.token == TOKEN
        taken = Settings(port=listener.socket.getsockname()[1])
        with pytest.raises(ConfigError, match="already in use"), open_listener(taken):
            pass
        with open_listener(taken, or_any_port=True) as other:
            assert other.url != listener.url


def test_command_serves_on_loopback_until_it_is_told_to_stop(cli):
    assert "There is no home" in cli.refusal("console")
    cli.home.mkdir()
    (config := cli.home / "deftstream.toml").write_text(f'[console]\ntoken = "{TOKEN}"')
    assert (
        TOKEN not in (refusal := cli.refusal("console")) and "DEFTSTREAM_CONSOLE__TOKEN" in refusal
    )
    config.unlink()
    with cli.spawn("console", "--port", "0", stdout=subprocess.PIPE) as process:
        try:
            url, query = process.stdout.readline().split()[4].rsplit("/", 1)
            assert url.startswith("http://127.0.0.1:")
            assert probes.get(url, "/healthz") == (200, "ok\n")
            assert [probes.get(url, path)[0] for path in ("/", f"/{query}")] == [302, 200]
            process.terminate()
            assert process.wait(20) == 0
        finally:
            process.kill()
