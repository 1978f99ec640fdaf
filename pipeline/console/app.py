"""The Flask app: its pages, its template filters and its error handlers."""

import secrets
from functools import partial
from typing import Any

from flask import Flask, render_template, request
from flask.typing import ResponseReturnValue
from jinja2 import StrictUndefined
from werkzeug.exceptions import HTTPException

from ...models.core.errors import ModelError
from ...streams.errors import ConfigError, DeftstreamError, without_secrets
from ..features import formatting
from . import charts, neighbourhood, trends
from .cases.actions import CaseActions
from .context import AppContext
from .openid import Provider
from .pages import alerts, case, cases, models, results, search, sign_in, stream
from .security import protect
from .users import Role, Sessions, requires
from .verdicts import SAID, Verdicts


def create_app(context: AppContext, token: str = "") -> Flask:
    """The console as a WSGI app, to which users sign in with the `token` or by `[console.oidc]`.

    With neither, it makes a token of its own, `config["ADDRESS_TOKEN"]`, to be put in its address.
    """
    app, settings = Flask(__name__), context.config.console
    sessions, verdicts = Sessions(), Verdicts(context)
    case_actions = CaseActions(context, verdicts)
    provider = Provider(app, settings.oidc) if settings.oidc.issuer else None
    address_token = app.config["ADDRESS_TOKEN"] = "" if token or provider else secrets.token_hex(24)
    protect(app, sessions, address_token, behind_tls=settings.url.startswith("https:"))
    for blueprint in (
        sign_in.blueprint(sessions, token or address_token, provider, settings.url),
        cases.blueprint(context),
        case.blueprint(context, case_actions),
        alerts.blueprint(context, verdicts, case_actions),
        search.blueprint(context),
        results.blueprint(context),
        stream.blueprint(context),
        models.blueprint(context),
    ):
        app.register_blueprint(blueprint)
    _prepare_templates(app, context)

    @app.get("/healthz")
    @requires(Role.ANYONE)
    def healthz() -> ResponseReturnValue:
        return "ok\n", {"Content-Type": "text/plain"}

    for kind in (HTTPException, DeftstreamError, ModelError):
        app.register_error_handler(kind, _render_error)
    return app


def _prepare_templates(app: Flask, context: AppContext) -> None:
    templates, config = app.jinja_env, context.config
    templates.undefined = StrictUndefined
    templates.trim_blocks = templates.lstrip_blocks = True
    templates.globals.update(
        context=context,
        said=SAID,
        geometry=charts,
        layout_width=neighbourhood.WIDTH,
    )
    templates.filters.update(
        when=lambda ticks: formatting.moment(config.axis.format_one(ticks)),
        window_start=partial(trends.date_of, config),
        moment=formatting.moment,
        money=lambda amount: "" if amount is None else formatting.money(amount),
        number=formatting.number,
        probability=formatting.probability,
        share=formatting.share,
        counted=formatting.counted,
        whole=lambda count: f"{count:,.0f}",
        figure=lambda value: "" if value is None else f"{float(value):.3f}",
    )


def _render_error(error: Any) -> ResponseReturnValue:
    status, message, headers = 400 if isinstance(error, ConfigError) else 503, str(error), []
    if isinstance(error, HTTPException):
        status, message, headers = error.code or 500, error.description, error.get_headers()
    page = "parts/error.html" if request.headers.get("X-Requested-With") else "error.html"
    return render_template(page, message=without_secrets(message or "")), status, headers
