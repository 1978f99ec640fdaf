"""Signing in through a real Keycloak, in a browser, and what each role may do."""

import ssl
from dataclasses import replace

import httpx
import pytest
import trustme
from playwright.sync_api import expect
from werkzeug import Request, Response

from deftstream.pipeline.query import query
from deftstream.pipeline.services.console import create_app
from deftstream.streams.errors import ConfigError, UnavailableError
from tests import keycloak
from tests.conftest import lacking
from tests.pipeline.services.console.browsing import serving

pytestmark = pytest.mark.slow

FOR_ADMINISTRATORS = {
    "/rules/take-over",
    "/models/request",
    "/models/retrain",
    "/models/promote",
    "/models/rollback",
}
SIGNING = {"/sign-in", "/sign-in/provider", "/sign-in/callback", "/sign-out"}


@pytest.fixture(scope="module")
def issuer(tmp_path_factory):
    try:
        bundle = keycloak.fetch()
    except UnavailableError as error:
        lacking(f"Keycloak is not in the cache: {error.__cause__}")
    with keycloak.running(bundle, tmp_path_factory.mktemp("keycloak")) as issuer:
        yield issuer


@pytest.fixture(scope="module")
def console(console_factory, recording, eager_model, issuer, cluster, tmp_path_factory):
    (secret := tmp_path_factory.mktemp("secrets") / "client").write_text(keycloak.SECRET)
    oidc = {"issuer": issuer, "client_id": keycloak.CLIENT, "client_secret_file": str(secret)}
    sections = {
        "console": {"oidc": oidc | {"roles_claim": "realm_access.roles"}},
        "kafka": {"bootstrap": cluster.bootstrap},
    }
    with console_factory(recording, eager_model, **sections) as console:
        cluster.create_topics(console.context.config.topic_names, 1)
        yield console


@pytest.fixture
def page(browser):
    with browser.new_page(ignore_https_errors=True) as page:
        yield page


def app_with(console, monkeypatch, url="", token="", **oidc):
    config = console.context.config
    settings = replace(config.console, url=url, oidc=replace(config.console.oidc, **oidc))
    monkeypatch.setattr(console.context, "config", replace(config, console=settings))
    return create_app(console.context, token)


def sign_in(page, name):
    page.get_by_role("link", name="Sign in with your organisation").click()
    page.locator("#password").fill(keycloak.PASSWORD)
    if page.locator("#username").count():
        page.locator("#username").fill(name)
    page.locator("#kc-login").click()
    page.locator(".brand").wait_for()


@pytest.mark.parametrize("name", keycloak.ROLES)
def test_the_server_checks_the_role_on_every_route(console, page, name):
    with serving(console.app) as url:
        page.goto(f"{url}/models")
        sign_in(page, name)
        expect(page.get_by_role("heading", name="Models")).to_be_visible()
        expect(page.get_by_role("button", name="Retrain")).to_have_count(int(name == "managing"))
        form = {"key": page.locator("[name=key]").first.input_value()}
        posts, gets = console.routes("POST") - SIGNING, console.routes("GET") - SIGNING
        refused = {path for path in posts if page.request.post(url + path, form=form).status == 403}
        forms = {"/rules/draft", "/case/lists"} if name == "viewing" else set()
        assert {page.request.get(url + path).status for path in gets - forms} == {200, 404}
        assert all(page.request.get(url + path).status == 403 for path in forms)
    assert refused == {"viewing": posts, "analysing": FOR_ADMINISTRATORS, "managing": set()}[name]


def test_actions_bear_the_verified_name_and_signing_out_ends_the_session(console, page, look):
    with serving(console.app) as url:
        page.goto(f"{url}/alert?id={console.alerts[-1]['id']}")
        look(page, "sign-in")
        sign_in(page, "analysing")
        page.get_by_role("button", name="Fraud", exact=True).click()
        expect(page.locator("#labels")).to_contain_text("analysing said fraud")
        cookies = page.context.cookies()
        page.get_by_role("button", name="Sign out").click()
        page.get_by_role("link", name="Sign in with your organisation").click()
        expect(page.locator("#password")).to_be_visible()  # though Keycloak has a session
        page.context.add_cookies(cookies)
        page.goto(f"{url}/cases")
        expect(page.get_by_role("heading", name="Sign in")).to_be_visible()
    logged = "SELECT who, verified_as FROM actions WHERE action = 'fraud'"
    assert query(console.context.archive, logged).to_pylist() == [
        {"who": "analysing", "verified_as": "id-of-analysing"}
    ]


@pytest.mark.parametrize(
    ("name", "settings", "cause"),
    [
        ("outsider", {}, "You are outsider, but have no role here"),
        ("managing", {"roles_claim": "groups"}, "the provider sent no claim 'groups'"),
        ("managing", {"client_secret": "wrong", "client_secret_file": ""}, "was refused"),
    ],
)
def test_a_refusal_names_its_cause(console, page, monkeypatch, name, settings, cause):
    with serving(app_with(console, monkeypatch, **settings)) as url:
        page.goto(url)
        sign_in(page, name)
        expect(page.get_by_role("alert")).to_contain_text(cause)
        assert "/sign-in" in page.request.get(f"{url}/cases").url


def test_a_callback_that_we_did_not_ask_for_signs_nobody_in(console):
    client = console.app.test_client()
    assert "began elsewhere" in client.get("/sign-in/callback?code=a&state=b").text
    assert client.get("/cases").status_code == 302


def test_with_the_provider_away_the_shared_token_still_works(console, issuer, monkeypatch):
    locked = replace(console)
    locked.app = app_with(console, monkeypatch, token="sixteen-letters!", issuer=f"{issuer}-gone")
    locked.client = locked.app.test_client()
    assert "does not answer as it should (404)" in locked.client.get("/sign-in/provider").text
    locked.post("/sign-in", who="managing", token="sixteen-letters!")
    assert "(unverified)" in locked.post("/case/note?id=C-1", text="Seen.").text


def test_a_provider_off_loopback_needs_tls(console, monkeypatch):
    with pytest.raises(ConfigError, match="https://"):
        app_with(console, monkeypatch, issuer="http://provider.invalid")


def test_behind_a_proxy_that_ends_tls(console, page, monkeypatch):
    @Request.application
    def proxy(request):
        headers = dict(request.headers)
        reply = httpx.request(
            request.method, inner + request.full_path, content=request.get_data(), headers=headers
        )
        return Response(reply.content, reply.status_code, reply.headers.multi_items())

    trustme.CA().issue_cert("127.0.0.1").configure_cert(
        tls := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    )
    with serving(proxy, tls) as url, serving(app_with(console, monkeypatch, url)) as inner:
        page.goto(f"{url}/case?id=C-1")
        sign_in(page, "analysing")
        page.get_by_role("button", name="Take it").click()
        expect(page.get_by_role("status")).to_have_text("The case is with analysing.")
        assert page.url.startswith(f"{url}/case?id=C-1")
        ours = [each for each in page.context.cookies() if each["name"].startswith("deftstream")]
        assert [(each["secure"], each["httpOnly"]) for each in ours] == [(True, True)]
