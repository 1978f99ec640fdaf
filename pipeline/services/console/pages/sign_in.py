"""Signing in, through a provider or with the shared token, and signing out."""

import logging

from flask import Blueprint, g, redirect, render_template, request, session, url_for
from flask.typing import ResponseReturnValue

from ..explainer import Bulkhead
from ..openid import Provider, SignInError
from ..security import (
    LONGEST_NAME,
    Role,
    Sessions,
    User,
    begin_session,
    equal_secrets,
    own_page,
    requires,
)

log = logging.getLogger(__name__)


def blueprint(sessions: Sessions, token: str, provider: Provider | None, url: str) -> Blueprint:
    """The routes under `/sign-in`, and `/sign-out`. `url` is the setting `console.url`."""
    pages, bulkhead = Blueprint("sign_in", __name__), Bulkhead("the provider", 4)

    def page(refusal: str = "", who: str = "") -> ResponseReturnValue:
        if refusal:
            log.warning("%r at %s failed to sign in. %r", who, request.remote_addr, refusal)
        shown = {"has_token": bool(token), "has_provider": bool(provider), "who": who}
        return render_template("sign_in.html", refusal=refusal, **shown), 401 if refusal else 200

    def admit(user: User, next: str | None) -> ResponseReturnValue:
        begin_session(sessions, user)
        return redirect(own_page(next))

    @pages.route("/sign-in", methods=["GET", "POST"])
    @requires(Role.ANYONE)
    def form() -> ResponseReturnValue:
        if request.method != "POST":
            return page()
        if not (who := request.form.get("who", "").strip()[:LONGEST_NAME]):
            return page("Give your name.")
        if not (token and equal_secrets(request.form.get("token", "").strip(), token)):
            return page("That is not the console's token.", who)
        return admit(User(who, Role.ADMINISTRATOR), request.args.get("next"))

    @pages.post("/sign-out")
    @requires(Role.VIEWER)
    def sign_out() -> ResponseReturnValue:
        log.info("%r at %s signed out", g.user.name, request.remote_addr)
        sessions.end(session.get("id", ""))
        session.clear()
        session["signed_out"] = True  # the next person at this browser must not pass for this one
        return redirect(url_for(".form"), 303)

    if provider is None:
        return pages

    @pages.get("/sign-in/provider")
    @requires(Role.ANYONE)
    @bulkhead.slot()
    def to_provider() -> ResponseReturnValue:
        session["next"] = own_page(request.args.get("next"))[:1_000]  # it travels in the cookie
        callback = (url or request.host_url).rstrip("/") + url_for(".callback")
        try:
            return provider.redirect(callback, ask_again=session.get("signed_out", False))
        except SignInError as error:
            return page(str(error))

    @pages.get("/sign-in/callback")
    @requires(Role.ANYONE)
    @bulkhead.slot()
    def callback() -> ResponseReturnValue:
        try:
            return admit(provider.user(), session.get("next"))
        except SignInError as error:
            session["signed_out"] = True  # so that they can try as somebody else
            return page(str(error))

    return pages
