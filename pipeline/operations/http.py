"""The HTTP server that `serve` and a worker's metrics share, and their probes."""

from collections.abc import Callable
from functools import partial
from typing import Any

import uvicorn
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, generate_latest
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp

from .connections import IDLE_S, BoundedConnection, Connections


def http_server(app: ASGIApp, connections: Connections) -> uvicorn.Server:
    """A quiet Uvicorn server whose clients are held to the limits of `connections`."""
    protocol: Any = partial(BoundedConnection, connections)
    settings = uvicorn.Config(
        app,
        http=protocol,
        log_config=None,
        log_level="error",
        access_log=False,
        lifespan="off",
        ws="none",
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=IDLE_S,
        timeout_graceful_shutdown=5,
    )
    return uvicorn.Server(settings)


def probe_route(path: str, why_not: Callable[[], str | None], state: Callable[[], str]) -> Route:
    """A route that answers 503 with the reason if there is one, and else 200 with the state."""

    async def probe(_: Request) -> Response:
        reason = why_not()
        return PlainTextResponse(f"{reason or state()}\n", 503 if reason else 200)

    return Route(path, probe)


def metrics_route(registry: CollectorRegistry) -> Route:
    async def series(_: Request) -> Response:
        return Response(generate_latest(registry), media_type=CONTENT_TYPE_LATEST)

    return Route("/metrics", series)
