"""Signing in through an OpenID Connect provider. Authlib speaks the protocol, with PKCE."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any
from urllib.parse import urlsplit

from authlib.common.errors import AuthlibBaseError
from authlib.integrations.base_client import MismatchingStateError
from authlib.integrations.flask_client import OAuth
from flask import Flask
from joserfc.errors import JoseError
from requests import RequestException
from werkzeug import Response

from ....streams.credentials import read_secret, tls_context
from ....streams.errors import ConfigError, DeftstreamError
from ...config import OpenIdConnect
from ..operations import names_loopback
from .security import LONGEST_NAME, Role, User

log = logging.getLogger(__name__)

_TIMEOUT_S = 10
# What Authlib raises if an answer is not the JSON that it expects.
_MALFORMED = (ValueError, TypeError, KeyError, AttributeError)


class SignInError(DeftstreamError):
    """Why a person was not signed in, in words for them and for their administrator."""


class Provider:
    """The provider that `[console.oidc]` names. It is first asked anything at the first sign-in."""

    def __init__(self, app: Flask, settings: OpenIdConnect) -> None:
        self._settings, issuer = settings, urlsplit(settings.issuer)
        if issuer.scheme != "https" and not names_loopback(issuer.netloc):
            raise ConfigError("console.oidc.issuer must begin with https://, but on loopback.")
        tls_context("console.oidc", settings.ca_file)  # so that a mistake shows at the start
        secret = read_secret(
            "console.oidc.client_secret", settings.client_secret, settings.client_secret_file
        )
        self._client: Any = OAuth(app).register(
            "provider",
            client_id=settings.client_id,
            client_secret=secret or None,
            server_metadata_url=f"{settings.issuer.rstrip('/')}/.well-known/openid-configuration",
            client_kwargs={
                "scope": " ".join(dict.fromkeys(["openid", *settings.scopes])),
                "code_challenge_method": "S256",
                "verify": settings.ca_file or True,
                "default_timeout": _TIMEOUT_S,
            },
        )

    def redirect(self, callback: str, *, ask_again: bool) -> Response:
        """Send the browser to the provider, which will send it back to `callback`.

        With `ask_again`, the provider asks for credentials even if it has a session of its own.
        """
        with self._explaining_errors():
            named = str(self._client.load_server_metadata().get("issuer"))
            if named.rstrip("/") != self._settings.issuer.rstrip("/"):
                raise SignInError(f"The provider calls itself {named}. Check console.oidc.issuer.")
            return self._client.authorize_redirect(callback, prompt="login" if ask_again else None)

    def user(self) -> User:
        """Whom the provider vouches for, in the request with which it sent the browser back."""
        settings = self._settings
        with self._explaining_errors():
            token = self._client.authorize_access_token()
            if not (claims := token.get("userinfo")):  # those of the ID token, once it is verified
                raise SignInError("The provider gave no ID token.")
        claims, failure = self._without_unproven_email(claims), ""
        lacks_any = None in (
            _claim(claims, settings.name_claim),
            _claim(claims, settings.roles_claim),
        )
        if lacks_any and self._client.server_metadata.get("userinfo_endpoint"):
            try:
                with self._explaining_errors():
                    more = self._without_unproven_email(self._client.userinfo(token=token))
                claims = more | claims if more.get("sub") == claims["sub"] else claims
            except SignInError as error:  # AD FS has the endpoint, and refuses most tokens there
                failure = f" Asking its UserInfo failed. {error}"
                log.info("Going by the ID token alone.%s", failure)
        names = (_claim(claims, each) for each in (settings.name_claim, "email", "upn", "sub"))
        name = str(next(filter(None, names)))[:LONGEST_NAME]
        if role := self._role_in(claims):
            return User(name, role, str(claims["sub"]))
        raise SignInError(f"You are {name}, but {self._why_no_role(claims)}{failure}")

    def _without_unproven_email(self, claims: Mapping[str, Any]) -> dict[str, Any]:
        """Some claims, less an `email` that the person may have made up.

        Providers that manage addresses themselves omit `email_verified`. Such an address serves
        as a name, but only a verified one may give a role.
        """
        verified = claims.get("email_verified", self._settings.roles_claim != "email")
        is_proven = str(verified).lower() == "true"  # Cognito sends text
        return {name: value for name, value in claims.items() if name != "email" or is_proven}

    def _role_in(self, claims: Mapping[str, Any]) -> Role | None:
        """The highest role that the claims give."""
        settings = self._settings
        held = _names_in(_claim(claims, settings.roles_claim))
        roles = (
            (Role.ADMINISTRATOR, settings.administrators),
            (Role.ANALYST, settings.analysts),
            (Role.VIEWER, settings.viewers),
        )
        return next((role for role, names in roles if held.intersection(names)), None)

    def _why_no_role(self, claims: Mapping[str, Any]) -> str:
        claim = self._settings.roles_claim
        if claim in claims.get("_claim_names", ()) or (claim == "groups" and "hasgroups" in claims):
            return (
                "the provider left your groups out, as you are in too many groups for a token. Ask "
                "an administrator to have it send only the groups that are assigned to this "
                'application, or to use app roles, with console.oidc.roles_claim = "roles".'
            )
        cause = f"none is in the claim {claim!r}"
        if _claim(claims, claim) is None:
            cause = f"the provider sent no {'verified ' * (claim == 'email')}claim {claim!r}"
        return f"have no role here: {cause}. Ask an administrator for one."

    @contextmanager
    def _explaining_errors(self) -> Iterator[None]:
        try:
            yield
        except MismatchingStateError as error:
            raise SignInError("That sign-in began elsewhere, or is over. Try again.") from error
        except (AuthlibBaseError, JoseError) as error:
            raise SignInError(f"The sign-in was refused: {str(error)[:300]}") from error
        except (RequestException, *_MALFORMED) as error:
            response = getattr(error, "response", None)
            cause = type(error).__name__ if response is None else response.status_code
            if isinstance(error, _MALFORMED):
                cause = "it sent something other than OpenID's JSON, such as a proxy's page"
            raise SignInError(
                f"The provider at {self._settings.issuer} does not answer as it should ({cause}). "
                "Check console.oidc.issuer and ca_file."
            ) from error


def _claim(claims: Mapping[str, Any], name: str) -> Any:
    """A claim by its name, which may hold dots, or else by a path with dots."""
    if name in claims:
        return claims[name]
    first, _, rest = name.partition(".")
    return _claim(claims[first], rest) if isinstance(claims.get(first), Mapping) else None


def _names_in(claim: Any) -> set[str]:
    """The roles in a claim: a name, an object with names as keys, or a list of names or objects."""
    if isinstance(claim, Mapping):
        return {name for name, held in claim.items() if held or held == {}}
    names = (
        each.get("value", each.get("name")) if isinstance(each, Mapping) else each
        for each in (claim if isinstance(claim, list) else [claim])
    )
    return {str(name) for name in names if name is not None}
