"""The Flask app: its pages, its template filters and its error handlers."""

from typing import Any

from flask import Flask, render_template, request
from flask.typing import ResponseReturnValue
from jinja2 import StrictUndefined
from werkzeug.exceptions import HTTPException

from ...models.core.errors import ModelError
from ...streams.errors import ConfigError, DeftstreamError, without_secrets
from ..features import formatting
from . import charts, neighbourhood
from .actions import Actions
from .context import AppContext
from .pages import alerts, models, stream
from .security import protect


def create_app(context: AppContext, token: str = "") -> Flask:
    """The console as a WSGI app. With a `token`, users must sign in."""
    app, config, actions = Flask(__name__), context.config, Actions(context)
    protect(app, token)
    for blueprint in (
        alerts.blueprint(context, actions),
        stream.blueprint(context),
        models.blueprint(context, actions),
    ):
        app.register_blueprint(blueprint)

    templates = app.jinja_env
    templates.undefined = StrictUndefined
    templates.trim_blocks = templates.lstrip_blocks = True
    templates.globals.update(context=context, geometry=charts, layout_width=neighbourhood.WIDTH)
    templates.filters.update(
        when=lambda ticks: formatting.moment(config.axis.format_one(ticks)),
        moment=formatting.moment,
        money=lambda amount: "" if amount is None else formatting.money(amount),
        number=formatting.number,
        probability=formatting.probability,
        counted=formatting.counted,
        whole=lambda count: f"{count:,.0f}",
        figure=lambda value: "" if value is None else f"{float(value):.3f}",
    )

    @app.get("/healthz")
    def healthz() -> ResponseReturnValue:
        return "ok\n", {"Content-Type": "text/plain"}

    def render_error(error: Any) -> ResponseReturnValue:
        status, message, headers = 400 if isinstance(error, ConfigError) else 503, str(error), []
        if isinstance(error, HTTPException):
            status, message, headers = error.code or 500, error.description, error.get_headers()
        page = "parts/error.html" if request.headers.get("X-Requested-With") else "error.html"
        return render_template(page, message=without_secrets(message or "")), status, headers

    for kind in (HTTPException, DeftstreamError, ModelError):
        app.register_error_handler(kind, render_error)
    return app
