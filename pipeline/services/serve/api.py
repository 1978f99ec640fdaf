"""A server's replies, and the OpenAPI description of them and of the stream's own request."""

from collections.abc import Sequence
from importlib.metadata import version
from typing import Any, NamedTuple

import msgspec

from ....streams.ingest.serde import DecodedEdge, Field, FieldPath, encode
from ....streams.records import Answer, Reason, Resolution
from ...config import Config
from ...sources import decoder_for
from ..operations import MAX_HEADER_BYTES


class Request(NamedTuple):
    """A valid request: its edge, and the graph that it is for.

    Attributes:
        doubts: What the decision has to do without, such as a currency's rate or the model. With
            any, the payment is at least reviewed, and these are among the reasons.
    """

    edge: DecodedEdge
    shard: int
    doubts: tuple[Reason, ...] = ()


class Problem(msgspec.Struct, frozen=True):
    """Why there is no decision.

    Attributes:
        error: A stable name, for programs. For a bad edge it is that of a rejected record.
        detail: The cause, with the field in question.
    """

    error: str
    detail: str


class Standing(msgspec.Struct, frozen=True):
    """Where a payment stands.

    Attributes:
        id: The payment's id.
        decision: The first answer on it, unless the server no longer remembers that.
        resolution: An analyst's answer, once there is one.
    """

    id: str
    decision: Answer | None
    resolution: Resolution | None


class Reply(NamedTuple):
    """An HTTP status, with an `Answer` or a `Problem` as JSON."""

    status: int
    body: bytes

    @classmethod
    def refusal(cls, status: int, error: str, detail: str) -> "Reply":
        return cls(status, encode(Problem(error, detail[:1_000])))


MAX_BODY_BYTES = 64 << 10

_REFUSALS = {
    400: "The body is not JSON.",
    401: "The token is missing or wrong.",
    403: "The server has no token, and the caller is a web page or names another host.",
    409: "An earlier edge with other content has this id, and this is no update of it.",
    413: f"The body has over {MAX_BODY_BYTES:,} bytes.",
    422: "A field is missing or invalid. The detail names it.",
    431: f"The headers have over {MAX_HEADER_BYTES:,} bytes.",
    503: "The server is starting, is overloaded, or cannot record decisions. Nothing was decided.",
}
_ID, _NUMBER = ["string", "integer"], ["number", "string", "null"]
_LEAVES: dict[str, dict[str, Any]] = {
    "id": {"type": _ID, "description": "The payment's id."},
    "src": {"type": _ID, "description": "The account that pays."},
    "dst": {"type": _ID, "description": "The account that is paid."},
    "amount": {"type": _NUMBER, "description": "The sum that is paid."},
    "status": {"description": "Such as pending. Another status than before updates the payment."},
    "currency": {
        "description": "Its currency. A payment in one with no rate is at least reviewed."
    },
    "numbers": {"type": _NUMBER},
    "categories": {"type": [*_NUMBER, "boolean"]},
    "links": {"type": [*_ID, "null"]},
}
_PROBES = {
    "/healthz": ("Whether the process is alive.", ["200"]),
    "/readyz": ("Whether it has its model, and has caught up with the stream.", ["200", "503"]),
    "/metrics": ("Prometheus metrics.", ["200"]),
}


def describe(config: Config, needs_token: bool) -> dict[str, Any]:
    """The document at /openapi.json."""
    (answer, standing, problem), schemas = msgspec.json.schema_components(
        [Answer, Standing, Problem], ref_template="#/components/schemas/{name}"
    )
    responses = {
        "200": {"description": "The decision, or the first one on this id."} | _json(answer)
    }
    responses |= {
        str(code): {"description": text} | _json(problem) for code, text in _REFUSALS.items()
    }
    shard = {"name": "shard", "in": "query", "required": True, "schema": {"type": "integer"}}
    decide = {
        "operationId": "decide",
        "summary": "Decide on one payment. It is safe to retry.",
        "parameters": [shard] if config.sharded else [],
        "requestBody": {"required": True} | _json(_edge_schema(config)),
        "responses": responses,
        "security": [{"token": []}] if needs_token else [],
    }
    id = {"name": "id", "in": "path", "required": True, "schema": {"type": "string"}}
    find = {
        "operationId": "find",
        "summary": "Ask for a payment's decision, and for an analyst's answer if it was held.",
        "parameters": [id, *decide["parameters"]],
        "responses": {"200": {"description": "Where it stands."} | _json(standing)}
        | {"404": {"description": "No such payment is known."} | _json(problem)}
        | {code: responses[code] for code in ("401", "403", "422", "503")},
        "security": decide["security"],
    }
    probes = {
        path: {
            "get": {
                "summary": text,
                "responses": {c: {"description": "Plain text."} for c in codes},
            }
        }
        for path, (text, codes) in _PROBES.items()
    }
    return {
        "openapi": "3.1.0",
        "info": {"title": f"deftstream: {config.stream.name}", "version": version("deftstream")},
        "paths": {"/v1/decisions": {"post": decide}, "/v1/decisions/{id}": {"get": find}} | probes,
        "components": {
            "schemas": schemas,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _json(schema: dict[str, Any]) -> dict[str, Any]:
    return {"content": {"application/json": {"schema": schema}}}


def _edge_schema(config: Config) -> dict[str, Any]:
    """The JSON Schema of a request: a message on the edge topic, or else a row of the file."""
    forms = decoder_for(config).edge_forms
    assert forms
    message = _schema_of(forms.usual.validator.fields, config)
    if not config.edges.file.src:
        return message
    row = _schema_of(forms.row_fields, config)
    return {"anyOf": [{"title": "Edge"} | message, {"title": "Row of the export"} | row]}


def _schema_of(fields: Sequence[Field], config: Config) -> dict[str, Any]:
    time = "A step." if config.axis.stepped else "RFC 3339, or a number since the epoch."
    leaves = _LEAVES | {"time": {"type": ["string", "number"], "description": time}}
    has_credit = any(each.column == "credit" for each in fields)
    root: dict[str, Any] = {"type": "object"}
    for each in fields:
        required = each.required and not (has_credit and each.column == "amount")
        _place(root, each.path, leaves.get(each.column, {}), required=required)
    return root


def _place(
    root: dict[str, Any], path: FieldPath, leaf: dict[str, Any], *, required: bool = False
) -> None:
    for keys in (part.keys for part in path.parts):
        schema = root
        for depth, key in enumerate(keys, 1):
            if required and key not in schema.setdefault("required", []):
                schema["required"].append(key)
            properties = schema.setdefault("properties", {})
            schema = properties.setdefault(key, dict(leaf) if depth == len(keys) else {})
