"""Fixtures for headless Chromium. Each test leaves screenshots in its temporary folder."""

import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright
from werkzeug.serving import make_server

# What an account or a transaction may be called.
HOSTILE = "<img src=x onerror=alert(1)>'\"</title>{{7*7}}/../?a=#%41 \u202e"
LAPTOP, PHONE = {"width": 1280, "height": 720}, {"width": 390, "height": 800}
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser(program):
    """The headless shell takes a third of the CPU time that the whole browser does."""
    path = shutil.which("chromium-headless-shell") or program("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=[*QUIET, "--disable-gpu"])


def run_apart(work, *arguments):
    """In another thread, since a browser has this one's event loop."""
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(work, *arguments).result()


@contextmanager
def serving(app, tls=None):
    server = make_server("127.0.0.1", 0, app, threaded=True, ssl_context=tls)
    threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
    try:
        yield f"http{'s' * bool(tls)}://127.0.0.1:{server.server_port}"
    finally:
        server.shutdown()


@pytest.fixture
def visit(browser):
    """Opens an app as a new user. A script's error fails the test, as does a request elsewhere."""
    faults, urls = [], {}

    def visit(app, path="/"):
        url = urls[app] = urls.get(app) or stack.enter_context(serving(app))
        page = stack.enter_context(browser.new_page(base_url=url))
        page.on("pageerror", faults.append)
        page.on("console", lambda it: "Content Security" in it.text and faults.append(it.text))
        page.on("response", lambda it: it.status == 500 and faults.append(it.url))
        page.on("request", lambda it: it.url.startswith(url) or faults.append(it.url))
        page.on("dialog", lambda it: it.accept() if it.type == "confirm" else faults.append(it))
        page.request.get("/healthz", params={"token": app.config["ADDRESS_TOKEN"]})
        page.goto(path)
        return page

    with ExitStack() as stack:
        yield visit
    assert faults == []


@pytest.fixture
def look(tmp_path):
    def look(page, name):
        expect(page.locator("[aria-busy=true]")).to_have_count(0)
        expect(page.get_by_role("alert")).to_have_count(0)
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
        top = {"x": 0, "y": 0, "width": 3_000, "height": 3_000}  # a large case's page takes seconds
        page.screenshot(path=tmp_path / f"{name}.png", full_page=True, clip=top)
        return page.locator("main").inner_text()

    return look
