"""Signing in through an OpenID Connect provider. Authlib speaks the protocol, with PKCE."""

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

from ...streams.credentials import read_secret, tls_context
from ...streams.errors import ConfigError, DeftstreamError
from ..config.console import OpenIdConnect
from ..operations.listener import names_loopback
from .users import LONGEST_NAME, Role, User

_TIMEOUT_S = 10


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
            lacks_any = None in (_claim(claims, settings.name_claim), self._roles(claims))
            if lacks_any and self._client.server_metadata.get("userinfo_endpoint"):
                more = self._client.userinfo(token=token)
                claims = {**more, **claims} if more.get("sub") == claims["sub"] else claims
        name = _claim(claims, settings.name_claim) or claims.get("email") or claims["sub"]
        return User(str(name)[:LONGEST_NAME], self._role_of(name, claims), str(claims["sub"]))

    def _roles(self, claims: Mapping[str, Any]) -> Any:
        return _claim(claims, self._settings.roles_claim)

    def _role_of(self, name: str, claims: Mapping[str, Any]) -> Role:
        """The highest role that the claims give."""
        settings, held = self._settings, self._roles(claims)
        for role, values in (
            (Role.ADMINISTRATOR, settings.administrators),
            (Role.ANALYST, settings.analysts),
            (Role.VIEWER, settings.viewers),
        ):
            if any(each in values for each in (held if isinstance(held, list) else [held])):
                return role
        cause = "the provider sent no claim" if held is None else "none is in the claim"
        raise SignInError(
            f"You are {name}, but have no role here: {cause} {settings.roles_claim!r}. "
            "Ask an administrator for one."
        )

    @contextmanager
    def _explaining_errors(self) -> Iterator[None]:
        try:
            yield
        except MismatchingStateError as error:
            raise SignInError("That sign-in began elsewhere, or is over. Try again.") from error
        except (AuthlibBaseError, JoseError) as error:
            raise SignInError(f"The sign-in was refused: {str(error)[:300]}") from error
        except RequestException as error:
            cause = type(error).__name__ if error.response is None else error.response.status_code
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
