"""The Flask app, with its pages, template filters and error handlers, and its HTTP server."""

import re
import secrets
from datetime import UTC, datetime
from functools import partial
from typing import Any

from flask import Flask, g, render_template, request, url_for
from flask.typing import ResponseReturnValue
from jinja2 import StrictUndefined
from waitress.channel import HTTPChannel
from waitress.server import create_server
from werkzeug.exceptions import HTTPException

from ....models.core import ModelError
from ....streams.errors import ConfigError, DeftstreamError, without_secrets
from ...cases import OUTCOME_WORDS
from ...features import formatting
from ...policies import MAX_PROPOSED, TRIAL
from ..operations import Listener
from . import trends
from .backend import AppContext
from .cases.actions import CaseActions
from .openid import Provider
from .pages import alerts, cases, holds, models, monitoring, rules, search, sign_in
from .queries import QueryString
from .rules.actions import summary_of
from .security import LARGEST_REQUEST, Role, Sessions, protect, requires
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
        cases.queue_blueprint(context),
        cases.case_blueprint(context, case_actions),
        holds.blueprint(context),
        alerts.blueprint(context, verdicts, case_actions),
        search.blueprint(context, verdicts),
        rules.blueprint(context),
        rules.editing_blueprint(context),
        monitoring.results_blueprint(context),
        monitoring.stream_blueprint(context),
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
        outcome_words=OUTCOME_WORDS,
        geometry=trends,
        same_page=_same_page,
        today=lambda: datetime.now(UTC).date(),
        trial=TRIAL,
        most_proposed=MAX_PROPOSED,
    )
    templates.filters.update(
        when=lambda ticks: formatting.moment(config.axis.format_one(ticks)),
        window_start=partial(trends.date_of, config),
        moment=formatting.moment,
        duration=lambda seconds: formatting.duration(max(round(seconds), 0), stepped=False),
        money=lambda amount: (
            "" if amount is None else formatting.money(amount) if amount else "0.00"
        ),
        summary=summary_of,
        sql_name=lambda name: (
            name
            if re.fullmatch(r"[A-Za-z_][\w.]*", name)
            else '"{}"'.format(name.replace('"', '""'))
        ),
        number=formatting.number,
        probability=formatting.probability,
        share=formatting.share,
        counted=formatting.counted,
        whole=lambda count: f"{count:,.0f}",
        figure=lambda value: "" if value is None else f"{float(value):.3f}",
    )


def _same_page(filters: QueryString, **changes: Any) -> str:
    """The address of the queue that is being shown, with some of its filters changed."""
    return url_for(g.get("queue_endpoint", request.endpoint), **filters.changed(**changes))


def _render_error(error: Any) -> ResponseReturnValue:
    status, message, headers = 400 if isinstance(error, ConfigError) else 503, str(error), []
    if isinstance(error, HTTPException):
        status, message, headers = error.code or 500, error.description, error.get_headers()
    page = "parts/error.html" if request.headers.get("X-Requested-With") else "error.html"
    return render_template(page, message=without_secrets(message or "")), status, headers


_THREADS = 64  # more than all bulkheads together
_CONNECTIONS = 400  # which leaves files to spare under the usual limit of 1,024
_LARGEST_HEADERS = 1 << 16  # bytes, with the cookies of all that share the host's name
REQUEST_WITHIN_S = 15


class _Channel(HTTPChannel):
    """A connection whose time-out runs from its last answer, however many bytes trickle in."""

    def handle_read(self) -> None:
        answered_s = self.last_activity
        super().handle_read()
        if not self.requests:
            self.last_activity = answered_s


def server_for(app: Any, listener: Listener) -> Any:
    """A Waitress server for `app`. Its `run()` serves until a KeyboardInterrupt."""
    server: Any = create_server(
        app,
        sockets=[listener.socket],
        threads=_THREADS,
        ident=None,
        max_request_body_size=LARGEST_REQUEST,
        max_request_header_size=_LARGEST_HEADERS,
        connection_limit=_CONNECTIONS,
        asyncore_use_poll=True,
        channel_timeout=REQUEST_WITHIN_S,
        cleanup_interval=1,
    )
    server.channel_class = _Channel
    return server
