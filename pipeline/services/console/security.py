"""The console's users and their roles, and the checks on every request: role, CSRF and headers."""

import hmac
import logging
import secrets
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from enum import IntEnum
from threading import Lock
from typing import Any, TypeVar
from urllib.parse import urlencode, urlsplit

from flask import Flask, abort, current_app, flash, g, redirect, request, session, url_for
from flask.sessions import SecureCookieSessionInterface
from flask.typing import ResponseReturnValue
from werkzeug import Response

from ....models.core import DeviceError, ModelError
from ....streams.errors import DeftstreamError, without_secrets
from .audit import Actor

log = logging.getLogger(__name__)

_View = TypeVar("_View", bound=Callable[..., Any])

LONGEST_NAME = 100
_SIGNED_IN_FOR_S = 12 * 3_600


class Role(IntEnum):
    """What a user may do. Each role may do all that those before it may."""

    ANYONE = 0
    VIEWER = 1
    ANALYST = 2
    ADMINISTRATOR = 3


@dataclass(frozen=True, slots=True)
class User:
    """Somebody who uses the console.

    Attributes:
        verified_as: The provider's lasting id for the person, its claim `sub`. It is "" if they
            typed their own name, with the shared token.
    """

    name: str
    role: Role
    verified_as: str = ""


LOCAL_USER = User("local", Role.ADMINISTRATOR)  # whoever has the address that was printed


def requires(role: Role) -> Callable[[_View], _View]:
    """Declare the least role for a route. One that declares none is for administrators."""

    def declare(view: _View) -> _View:
        view.__dict__["least_role"] = role
        return view

    return declare


def least_role(view: Callable[..., Any]) -> Role:
    return getattr(view, "least_role", Role.ADMINISTRATOR)


class Sessions:
    """The users who are signed in, by the random id in their cookie. A restart forgets them."""

    def __init__(self) -> None:
        self._users: dict[str, tuple[User, float]] = {}
        self._lock = Lock()

    def begin(self, user: User) -> str:
        """Sign a user in, and return the session's id."""
        id, now_s = secrets.token_urlsafe(32), time.time()
        with self._lock:
            self._users = {key: each for key, each in self._users.items() if each[1] > now_s}
            self._users[id] = user, now_s + _SIGNED_IN_FOR_S
        return id

    def user(self, id: str) -> User | None:
        user, until_s = self._users.get(id, (None, 0))
        return user if time.time() < until_s else None

    def end(self, id: str) -> None:
        with self._lock:
            self._users.pop(id, None)


@contextmanager
def flash_errors() -> Iterator[None]:
    """Catch our own errors, and show them on the next page."""
    try:
        yield
    except (DeftstreamError, ModelError, DeviceError) as error:
        flash(without_secrets(str(error))[:800], "error")  # it travels in a cookie


LARGEST_REQUEST = 1 << 17  # bytes
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; form-action 'self'; "
    "frame-ancestors 'none'; object-src 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
}


class _Cookies(SecureCookieSessionInterface):
    """Flask's signed cookies, with one for each port, marked secure behind TLS."""

    def get_cookie_name(self, app: Flask) -> str:
        # Browsers share a host's cookies among its ports, on each of which may be a console.
        return f"deftstream-{request.environ['SERVER_PORT']}"

    def get_cookie_secure(self, app: Flask) -> bool:
        # TLS ends at a proxy, so only the settings or the browser can tell.
        return super().get_cookie_secure(app) or session.get("https", False)


def protect(app: Flask, sessions: Sessions, address_token: str, *, behind_tls: bool) -> None:
    """Add the checks and the headers. Each request's user, or None, is in `g.user`.

    A request with `?token=` and the `address_token`, if there is one, signs in as `LOCAL_USER`.
    """
    app.secret_key, app.session_interface = secrets.token_bytes(32), _Cookies()
    app.config.update(
        SESSION_COOKIE_SAMESITE="Lax",
        SESSION_COOKIE_SECURE=behind_tls,
        MAX_CONTENT_LENGTH=LARGEST_REQUEST,
    )
    app.jinja_env.globals.update(csrf_token=_csrf_token, may=may, last_page=last_page)

    @app.before_request
    def check() -> ResponseReturnValue | None:
        g.user = sessions.user(session.get("id", ""))
        if address_token and equal_secrets(request.args.get("token", ""), address_token):
            if not g.user:
                begin_session(sessions, LOCAL_USER)
            if request.headers.get("Sec-Fetch-Mode") == "navigate":  # a program may keep no cookie
                return redirect(_without_token())
        changes = request.method not in ("GET", "HEAD", "OPTIONS")
        if changes and _is_cross_site():
            log.warning("Refused a request from %r for %r", request.origin, request.path)
            abort(403, "That request came from another site, and was refused.")
        if not may(request.endpoint):
            return _refuse(changes=changes)
        if changes and not equal_secrets(request.form.get("key", ""), _csrf_token()):
            abort(403, "That page is out of date, so nothing was changed. Go back, and try again.")
        return None

    @app.after_request
    def add_headers(response: Response) -> Response:
        for name, value in _HEADERS.items():
            if name != "Content-Security-Policy" or name not in response.headers:
                response.headers[name] = value
        return response


def begin_session(sessions: Sessions, user: User) -> None:
    """Sign the request's browser in, and end any session that it had."""
    log.info("%r at %s signed in as %s", user.name, request.remote_addr, user.role.name.lower())
    sessions.end(session.get("id", ""))
    session.clear()
    session.update(id=sessions.begin(user), https=(request.origin or "").startswith("https:"))
    g.user = user


def may(endpoint: str | None) -> bool:
    """Whether the request's user may use a route. Pages ask too, to offer no more than that."""
    return (g.user.role if g.user else Role.ANYONE) >= _role_for(endpoint)


def current_actor() -> Actor:
    return Actor(g.user.name, request.remote_addr or "", g.user.verified_as)


def own_page(address: str | None) -> str:
    """The path and query of an address if it is one of our pages, and else the first page.

    Any other would let a link to the console lead anywhere.
    """
    path, _, query = (address or "").partition("?")
    pages = (
        rule.rule for rule in current_app.url_map.iter_rules() if "GET" in (rule.methods or ())
    )
    return f"{path}?{query}".rstrip("?") if path in pages and query.isprintable() else "/"


def last_page() -> str:
    """The page of ours from which the request was made, or else the first page."""
    try:
        referrer = urlsplit(request.referrer or "")
    except ValueError:
        return "/"
    return own_page(f"{referrer.path}?{referrer.query}")


def equal_secrets(given: str, wanted: str) -> bool:
    return hmac.compare_digest(given.encode(), wanted.encode())


def _role_for(endpoint: str | None) -> Role:
    if endpoint is None:  # there is no such route
        return Role.VIEWER
    return Role.ANYONE if endpoint == "static" else least_role(current_app.view_functions[endpoint])


def _refuse(*, changes: bool) -> ResponseReturnValue:
    if g.user:
        held, needed = g.user.role.name.lower(), _role_for(request.endpoint).name.lower()
        log.warning("Refused %r to %r, whose role is %s", request.path, g.user.name, held)
        abort(403, f"Nothing was changed. That takes the role {needed}, and yours is {held}.")
    if request.headers.get("X-Requested-With"):
        abort(401, "You are signed out. Reload the page to sign in.")
    if changes:
        flash("You were signed out, so nothing was changed. Sign in, and try again.", "warning")
        return redirect(url_for("sign_in.form", next=last_page()), 303)
    return redirect(url_for("sign_in.form", next=_without_token()))


def _without_token() -> str:
    """The request's path and query, less any token, which belongs in no history or bookmark."""
    others = [(name, each) for name, each in request.args.items(multi=True) if name != "token"]
    return own_page(f"{request.path}?{urlencode(others)}")


def _csrf_token() -> str:
    """The session's secret, which each of our forms sends back as `key`."""
    return session.setdefault("key", secrets.token_urlsafe(24))


def _is_cross_site() -> bool:
    if site := request.headers.get("Sec-Fetch-Site"):
        return site != "same-origin"
    return request.origin is not None and request.origin.partition("://")[2] != request.host
