"""The server's HTTP routes, as an ASGI app."""

import asyncio
import hmac
import logging
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Protocol

from starlette.applications import Starlette
from starlette.datastructures import QueryParams
from starlette.exceptions import HTTPException
from starlette.requests import Request as HttpRequest
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from ....streams.ingest.serde import Deserializer, encode
from ....streams.ingest.values import IdParser, InvalidValue
from ....streams.records import SECOND, InvalidRecord, Reason
from ....streams.windowing import FOREVER
from ...config import Config
from ...sources import decoder_for
from ..operations import metrics_route, names_loopback, probe_route
from .api import MAX_BODY_BYTES, Reply, Request, describe
from .resources import ServeMetrics

log = logging.getLogger(__name__)

_PATH, _JSON = "/v1/decisions", "application/json"
_CONTENT_TYPE = b"content-type", _JSON.encode()
_HEADERS = {
    401: [(b"www-authenticate", b"Bearer")],
    413: [(b"connection", b"close")],
    503: [(b"retry-after", b"1")],
}
_TOO_LARGE = Reply.refusal(413, "too_large", f"a request may have {MAX_BODY_BYTES:,} bytes")
_OVERLOADED = Reply.refusal(503, "overloaded", "serve.max_waiting requests are waiting already.")
_FAILED = Reply.refusal(500, "internal", "The decision failed. See the server's log.")

Answerer = Callable[[list[Request]], list[Reply]]

_names_loopback = lru_cache(maxsize=16)(names_loopback)


class Service(Protocol):
    """What the routes need of the rest of the server."""

    @property
    def answerer(self) -> Answerer | None:
        """What answers requests, or None while there is no history to answer from."""
        ...

    @property
    def doubts(self) -> tuple[Reason, ...]:
        """What every decision has to do without just now. See `Request.doubts`."""
        ...

    def standing(self, shard: int, id: str) -> Reply:
        """Where a payment stands. It may wait for the archive."""
        ...

    def why_not_ready(self) -> str | None: ...

    def warnings(self) -> list[str]: ...


def create_app(config: Config, service: Service, metrics: ServeMetrics, token: str) -> ASGIApp:
    """The app. With no `token`, it must listen only on loopback."""
    decisions = _Decisions(config, service, metrics, token)
    description = encode(describe(config, bool(token)))

    async def openapi(_: HttpRequest) -> Response:
        return Response(description, media_type=_JSON)

    def standing(request: HttpRequest) -> Response:  # which Starlette runs in a thread
        reply = decisions.standing(request.scope, request.path_params["id"])
        headers = {k.decode(): v.decode() for k, v in _HEADERS.get(reply.status, ())}
        return Response(reply.body, reply.status, headers, _JSON)

    async def no_route(_: HttpRequest, error: Exception) -> Response:
        assert isinstance(error, HTTPException)
        reply = Reply.refusal(
            error.status_code, "no_route", f"POST to {_PATH}, or GET /openapi.json."
        )
        return Response(reply.body, reply.status, error.headers, _JSON)

    routes = [
        Route(_PATH, decisions, methods=["POST"]),
        Route(_PATH + "/{id:path}", standing),
        Route("/openapi.json", openapi),
        probe_route("/healthz", lambda: None, lambda: "alive"),
        probe_route(
            "/readyz", service.why_not_ready, lambda: "\n".join(["ready", *service.warnings()])
        ),
        metrics_route(metrics.registry),
    ]
    router = Starlette(routes=routes, exception_handlers={HTTPException: no_route})

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        # Starlette's layers and objects would add a tenth to a decision's delay.
        is_decision = scope["path"] == _PATH and scope["method"] == "POST"
        await (decisions if is_decision else router)(scope, receive, send)

    return app


@dataclass(slots=True)
class _Batch:
    """Some requests that wait together and, once they are `decided`, their replies."""

    requests: list[Request] = field(default_factory=list)
    replies: list[Reply] = field(default_factory=list)
    decided: asyncio.Event = field(default_factory=asyncio.Event)


class _Decisions:
    """The ASGI app that checks requests, and hands all that are waiting to the decider at once.

    So a lone request waits for nothing, and under load the cost of each one falls.
    """

    def __init__(self, config: Config, service: Service, metrics: ServeMetrics, token: str) -> None:
        # A request is JSON, and so never waits for a Schema Registry.
        self._decoder = replace(decoder_for(config), deserializer=Deserializer())
        self._service, self._metrics, self._token = service, metrics, token.encode()
        self._sharded, self._most = config.sharded, config.serve.max_waiting
        self._tolerance = None if config.axis.stepped else config.future_tolerance
        self._batch, self._ids = _Batch(), IdParser("", normalise=config.edges.normalise_ids)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        began_s = time.perf_counter()
        status, body = await self._reply(scope, receive)
        self._metrics.requests[status].inc()
        self._metrics.seconds.observe(time.perf_counter() - began_s)
        headers = [_CONTENT_TYPE, (b"content-length", b"%d" % len(body)), *_HEADERS.get(status, ())]
        await send({"type": "http.response.start", "status": status, "headers": headers})
        await send({"type": "http.response.body", "body": body})

    def standing(self, scope: Scope, id: str) -> Reply:
        if refusal := self._refuse_caller(dict(reversed(scope["headers"]))):
            return refusal
        try:
            return self._service.standing(
                self._shard(scope["query_string"]), self._ids.parse(id) or ""
            )
        except InvalidRecord as error:
            return Reply.refusal(422, *error.args)
        except InvalidValue as error:
            return Reply.refusal(422, error.reason, f"the id {error}")

    async def _reply(self, scope: Scope, receive: Receive) -> Reply:
        headers = dict(reversed(scope["headers"]))  # of two with one name, the first counts
        if refusal := self._refuse_caller(headers):
            return refusal
        if (body := await _read_body(headers, receive)) is None:
            return _TOO_LARGE
        if len(self._batch.requests) >= self._most:
            return _OVERLOADED
        try:
            latest = FOREVER if self._tolerance is None else time.time() * SECOND + self._tolerance
            edge, unpriced = self._decoder.decode_request(body, latest)
            shard = self._shard(scope["query_string"])
        except InvalidRecord as error:
            reason, detail = error.args
            return Reply.refusal(
                {"invalid_json": 400, "too_large": 413}.get(reason, 422), reason, detail
            )
        if (answerer := self._service.answerer) is None:
            return Reply.refusal(503, "starting", self._service.why_not_ready() or "")
        doubts = self._service.doubts
        if unpriced:
            doubts += (Reason("server.no_rate", f"The amount is unknown: {unpriced}"),)
        return await self._answer(Request(edge, shard, doubts), answerer)

    async def _answer(self, request: Request, answerer: Answerer) -> Reply:
        """Join the waiting batch. Its first request has them all decided."""
        batch, position = self._batch, len(self._batch.requests)
        batch.requests.append(request)
        if position:
            await batch.decided.wait()
            return batch.replies[position]
        try:
            # What came during the last batch takes one turn of the loop to be read, and one to
            # join. Without them, each turn would decide a small batch, and keep the others waiting.
            await asyncio.sleep(0)
            await asyncio.sleep(0)
            batch.replies = answerer(batch.requests)
        except Exception:
            log.exception("Decisions failed")
        finally:
            self._batch, batch.replies = _Batch(), batch.replies or [_FAILED] * len(batch.requests)
            batch.decided.set()
        return batch.replies[position]

    def _refuse_caller(self, headers: dict[bytes, bytes]) -> Reply | None:
        if self._token:
            scheme, _, given = headers.get(b"authorization", b"").partition(b" ")
            if scheme.lower() == b"bearer" and hmac.compare_digest(given.strip(), self._token):
                return None
            return Reply.refusal(
                401, "unauthorised", "Send the header Authorization: Bearer TOKEN."
            )
        # Any web page can make a browser post to loopback, and a decision changes history.
        host = headers.get(b"host", b"localhost").decode("latin-1")
        if b"origin" in headers or not _names_loopback(host):
            detail = "Without a token, only programs on this machine are answered, and no web page."
            return Reply.refusal(403, "forbidden", detail)
        return None

    def _shard(self, query: bytes) -> int:
        given = QueryParams(query).get("shard") if query else None
        if given is None and self._sharded:
            raise InvalidRecord(
                "missing_field", "this stream is sharded, so add ?shard=N to the URL"
            )
        if given is not None and not (given.isascii() and given.isdecimal() and len(given) < 10):
            raise InvalidRecord("invalid_field", "shard must be a partition of the edge topic")
        return int(given or 0)


async def _read_body(headers: dict[bytes, bytes], receive: Receive) -> bytes | None:
    """A request's body: None once it is known to be too large, and empty if the client left."""
    if int(headers.get(b"content-length", 0)) > MAX_BODY_BYTES:
        return None
    body = b""
    while (message := await receive())["type"] == "http.request":
        if len(body := body + message.get("body", b"")) > MAX_BODY_BYTES:
            return None
        if not message.get("more_body"):
            return body
    return b""
