"""The OpenAPI description of a stream's server. Its request is in the stream's own mapping."""

from importlib.metadata import version
from typing import Any

import msgspec

from ...streams.records.types import Answer
from ...streams.serde.paths import Path
from ..config.config import Config
from .replies import Problem

MAX_BODY_BYTES = 64 << 10

_REFUSALS = {
    400: "The body is not JSON.",
    401: "The token is missing or wrong.",
    403: "The server has no token, and the caller is a web page or names another host.",
    409: "An earlier edge with other content has this id.",
    413: f"The body has over {MAX_BODY_BYTES:,} bytes.",
    422: "A field is missing or invalid. The detail names it.",
    503: "The server is starting, is overloaded, or cannot record decisions. Nothing was decided.",
}
_PROBES = {
    "/healthz": ("Whether the process is alive.", ["200"]),
    "/readyz": ("Whether it has caught up with the stream.", ["200", "503"]),
    "/metrics": ("Prometheus metrics.", ["200"]),
}


def describe(config: Config, needs_token: bool) -> dict[str, Any]:
    """The document at /openapi.json."""
    (answer, problem), schemas = msgspec.json.schema_components(
        [Answer, Problem], ref_template="#/components/schemas/{name}"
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
        "paths": {"/v1/decisions": {"post": decide}} | probes,
        "components": {
            "schemas": schemas,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _json(schema: dict[str, Any]) -> dict[str, Any]:
    return {"content": {"application/json": {"schema": schema}}}


def _edge_schema(config: Config) -> dict[str, Any]:
    """The JSON Schema of a message on the edge topic, with each field at its mapped path."""
    mapping, names = config.edges.message, config.edge_features
    number = ["number", "string", "null"]
    time = "A step." if config.axis.stepped else "RFC 3339, or a number since the epoch."
    root: dict[str, Any] = {"type": "object"}
    for name, types, text in (
        ("id", ["string", "integer"], "The payment's id."),
        ("src", ["string", "integer"], "The account that pays."),
        ("dst", ["string", "integer"], "The account that is paid."),
        ("time", ["string", "number"], time),
        ("amount", number, "The sum that is paid."),
    ):
        leaf = {"type": types, "description": text}
        _place(root, mapping.path_of(name), leaf, required=name != "amount")
    if mapping.currency not in ("", mapping.amount):
        _place(root, mapping.path_of("currency"), {"enum": list(config.edges.rates)})
    for name in names.numbers:
        _place(root, mapping.path_to("features", name), {"type": number})
    for name in names.categories:
        _place(
            root,
            mapping.path_to("features", name),
            {"type": ["string", "number", "boolean", "null"]},
        )
    for name in names.links:
        _place(root, mapping.path_to("links", name), {"type": ["string", "integer", "null"]})
    return root


def _place(
    root: dict[str, Any], path: Path, leaf: dict[str, Any], *, required: bool = False
) -> None:
    for keys in (part.keys for part in path.parts):
        schema = root
        for depth, key in enumerate(keys, 1):
            if required and key not in schema.setdefault("required", []):
                schema["required"].append(key)
            properties = schema.setdefault("properties", {})
            schema = properties.setdefault(key, dict(leaf) if depth == len(keys) else {})
