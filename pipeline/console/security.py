"""Signing in, protection against CSRF and DNS rebinding, and security headers."""

import hmac
import logging
import math
import secrets
import time

from flask import Flask, abort, redirect, render_template, request, session, url_for
from flask.sessions import SecureCookieSessionInterface
from flask.typing import ResponseReturnValue
from werkzeug import Response

from ..operations.listener import names_loopback
from .actions import Actor

log = logging.getLogger(__name__)

_SIGNED_IN_FOR_S = 12 * 3_600
_PUBLIC_ENDPOINTS = ("static", "healthz", "sign_in")
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; form-action 'self'; "
    "frame-ancestors 'none'; object-src 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
}


class _Sessions(SecureCookieSessionInterface):
    """Flask's cookie sessions, with one cookie for each port, marked secure behind TLS."""

    def get_cookie_name(self, app: Flask) -> str:
        # Browsers share a host's cookies among its ports, on each of which may be a console.
        return f"deftstream-{request.environ['SERVER_PORT']}"

    def get_cookie_secure(self, app: Flask) -> bool:
        return session.get("https", False)  # TLS ends at a proxy, so only the browser can tell


def protect(app: Flask, token: str) -> None:
    """Add the checks, headers and sign-in routes. With no token, listen only on loopback."""
    app.secret_key, app.session_interface = secrets.token_bytes(32), _Sessions()
    app.config.update(SESSION_COOKIE_SAMESITE="Lax", MAX_CONTENT_LENGTH=1 << 16)
    app.jinja_env.globals.update(csrf_token=_csrf_token, needs_token=bool(token))

    @app.before_request
    def check() -> ResponseReturnValue | None:
        if not token and not names_loopback(request.host):
            # The other site can read this answer, so send plain text rather than one of our pages.
            text = "Without a token, the console answers only to localhost and its addresses.\n"
            return text, 403, {"Content-Type": "text/plain"}
        if time.time() > session.get("until", math.inf):
            session.clear()
        if token and request.endpoint not in _PUBLIC_ENDPOINTS and "who" not in session:
            if request.method != "GET" or request.headers.get("X-Requested-With"):
                abort(401, "You are not signed in. Reload the page.")
            return redirect(url_for("sign_in", next=request.full_path))
        if request.method not in ("GET", "HEAD", "OPTIONS"):
            if _is_cross_site():
                log.warning("Refused a request from %r for %r", request.origin, request.path)
                abort(403, "That request came from another site, and was refused.")
            if not _equal_secrets(request.form.get("key", ""), _csrf_token()):
                abort(403, "That page is out of date, so nothing was changed. Reload it.")
        return None

    @app.after_request
    def add_headers(response: Response) -> Response:
        response.headers.update(_HEADERS)
        return response

    @app.route("/sign-in", methods=["GET", "POST"])
    def sign_in() -> ResponseReturnValue:
        if not token:
            return redirect("/")
        if request.method != "POST":
            return render_template("sign_in.html")
        who = request.form.get("who", "").strip()[:100]
        if not (who and _equal_secrets(request.form.get("token", "").strip(), token)):
            log.warning("%r at %s failed to sign in", who, request.remote_addr)
            return render_template("sign_in.html", refused=True, who=who), 401
        log.info("%r at %s signed in", who, request.remote_addr)
        session.clear()
        https = (request.origin or "").startswith("https:")
        session.update(who=who, https=https, until=time.time() + _SIGNED_IN_FOR_S)
        # Only to one of our own pages, or a link to this one could lead anywhere.
        path, _, query = request.args.get("next", "").partition("?")
        known = any(path == rule.rule for rule in app.url_map.iter_rules())
        return redirect(f"{path}?{query}".rstrip("?") if known and query.isprintable() else "/")

    @app.post("/sign-out")
    def sign_out() -> ResponseReturnValue:
        session.clear()
        return redirect("/")


def current_actor() -> Actor:
    """The request's user. The name is the one given at signing in, which nothing verifies."""
    return Actor(session.get("who", "local"), request.remote_addr or "")


def _csrf_token() -> str:
    """The session's secret, which each of our forms sends back as `key`."""
    return session.setdefault("key", secrets.token_urlsafe(24))


def _equal_secrets(given: str, wanted: str) -> bool:
    return hmac.compare_digest(given.encode(), wanted.encode())


def _is_cross_site() -> bool:
    if site := request.headers.get("Sec-Fetch-Site"):
        return site != "same-origin"
    return request.origin is not None and request.origin.partition("://")[2] != request.host
