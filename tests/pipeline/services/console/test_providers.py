"""Signing in through providers that differ from Keycloak, as a mock plays them."""

import json
import re
import time
from dataclasses import replace
from urllib.parse import parse_qsl, urlsplit

import pytest
from joserfc import jwt
from joserfc.jwk import RSAKey
from markupsafe import Markup

from deftstream.pipeline.services.console import create_app
from tests.schema_registry import loopback_server

KEY = RSAKey.generate_key(2048, auto_kid=True)
HTML = b"<html><body>Sign in to the proxy</body></html>"
DISCOVERY = "/.well-known/openid-configuration"


@pytest.fixture(scope="module")
def console(console_factory, recording):
    with console_factory(recording) as console:
        yield console


@pytest.fixture
def sign_in(console, monkeypatch):
    def sign_in(claims, answers=None, **settings):
        """Returns the status and the words of the page that the person then sees."""
        asked = {}

        def answer(request, _):
            token = {"iss": issuer, "aud": "console", "sub": "id-1", "nonce": asked.get("nonce")}
            token |= {"iat": int(time.time()), "exp": int(time.time()) + 60} | claims
            id_token = jwt.encode({"alg": "RS256", "kid": KEY.kid}, token, KEY)
            endpoints = ("authorization", "token", "userinfo")
            usual = {
                DISCOVERY: {"issuer": issuer, "jwks_uri": f"{issuer}/keys"}
                | {f"{each}_endpoint": f"{issuer}/{each}" for each in endpoints},
                "/keys": {"keys": [KEY.as_dict(private=False)]},
                "/token": {"access_token": "a", "token_type": "Bearer", "id_token": id_token},
                "/userinfo": {"sub": "id-1"},
            }
            status, body = (answers or {}).get(request.path, (200, usual[request.path]))
            return status, body if isinstance(body, bytes) else json.dumps(body).encode()

        with loopback_server(answer) as issuer:
            config = console.context.config
            oidc = replace(config.console.oidc, issuer=issuer, client_id="console", **settings)
            config = replace(config, console=replace(config.console, oidc=oidc))
            monkeypatch.setattr(console.context, "config", config)
            client = create_app(console.context).test_client()
            if (page := client.get("/sign-in/provider")).status_code == 302:
                asked |= parse_qsl(urlsplit(page.location).query)
                callback = f"/sign-in/callback?code=c&state={asked['state']}"
                page = client.get(callback, follow_redirects=True)
        return page.status_code, Markup(page.text).unescape()

    return sign_in


@pytest.mark.parametrize("answer", [(401, b""), (500, HTML), (200, HTML), (200, [1])])
def test_a_failing_userinfo_matters_only_if_the_role_depends_on_it(sign_in, answer):
    status, page = sign_in({"roles": "analyst", "upn": "ann@bank"}, {"/userinfo": answer})
    assert status == 200 and "signed in as analyst" in page and "<bdi>ann@bank<" in page
    status, page = sign_in({}, {"/userinfo": answer})
    assert status == 401 and "no claim 'roles'" in page and "UserInfo" in page


@pytest.mark.parametrize(
    ("verified", "name"), [(True, "a@bank"), ("true", "a@bank"), (False, "id-1"), ("false", "id-1")]
)
@pytest.mark.parametrize("name_claim", ["preferred_username", "email"])
def test_an_unverified_email_is_no_name(sign_in, verified, name, name_claim):
    claims = {"roles": ["viewer"], "email": "a@bank", "email_verified": verified}
    assert f"<bdi>{name}<" in sign_in(claims, name_claim=name_claim)[1]


@pytest.mark.parametrize(
    ("claims", "userinfo", "status"),
    [
        ({"email": "boss@bank", "email_verified": True}, {}, 200),
        ({}, {"email": "boss@bank", "email_verified": True}, 200),
        ({"email": "boss@bank", "email_verified": False}, {}, 401),
        ({"email": "boss@bank"}, {}, 401),
        ({"email": "boss@bank"}, {"email": "me@bank", "email_verified": True}, 401),
        ({"email_verified": True}, {"email": "boss@bank"}, 401),
    ],
)
def test_only_a_verified_email_gives_a_role(sign_in, claims, userinfo, status):
    answers = {"/userinfo": (200, {"sub": "id-1"} | userinfo)}
    assert sign_in(claims, answers, roles_claim="email", administrators=("boss@bank",))[0] == status


@pytest.mark.parametrize("overage", [{"_claim_names": {"groups": "src1"}}, {"hasgroups": True}])
def test_too_many_groups_for_a_token_are_named_as_the_cause(sign_in, overage):
    status, page = sign_in(overage, roles_claim="groups")
    assert status == 401 and "too many groups" in page and "have no role" not in page


@pytest.mark.parametrize(
    ("roles", "role"),
    [
        ({"analyst": {"2718": "bank.example"}}, "analyst"),
        ({"administrator": False, "viewer": True}, "viewer"),
        ([{"value": "analyst"}, {"id": "1", "name": "viewer"}], "analyst"),
        ([7, None], "administrator"),
    ],
)
def test_roles_may_come_in_other_shapes_than_a_list_of_names(sign_in, roles, role):
    _, page = sign_in({"roles": roles}, administrators=("administrator", "7"))
    assert f"signed in as {role}" in page


@pytest.mark.parametrize("path", [DISCOVERY, "/token", "/keys"])
@pytest.mark.parametrize("answer", [(200, HTML), (403, HTML), (502, HTML), (200, [1]), (200, {})])
def test_a_provider_that_answers_nonsense_is_named(sign_in, path, answer):
    status, page = sign_in({"roles": ["viewer"]}, {path: answer})
    assert status == 401 and re.search("The provider (at|gave no)|mismatching_issuer", page)
