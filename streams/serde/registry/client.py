"""A Schema Registry's client, which tells a record that is bad from a registry that is away."""

import math
import time
from collections.abc import Callable
from typing import Any, NamedTuple
from urllib.parse import quote

from ...credentials import read_secret, tls_context
from ...errors import ConfigError, SchemaRegistryError, without_secrets
from ..messages import InvalidRecord
from .settings import RegistrySettings

Reader = Callable[[bytes], Any]

FRAME_BYTES = 5  # a zero, then the id of the schema

_TIMEOUT_S = 5
_NO_SUCH_SCHEMA = 40403  # any other 404 may be a proxy's, or that of a wrong path
# A replica of the registry may be a moment behind the one with which a producer has registered.
_REPLICA_LAG_S, _UNKNOWN_FOR_S = 2, 30
_MOST_UNKNOWN, _MOST_REFERENCES = 10_000, 1_000


def is_framed(data: bytes) -> bool:
    """Whether a key or a value begins with a registry's frame, as no JSON does."""
    return len(data) >= FRAME_BYTES and data[0] == 0


class _Refusal(NamedTuple):
    """Why a schema cannot be used, and until when that is taken to hold."""

    detail: str
    until_s: float


class SchemaRegistry:
    """Fetches each schema once, and registers those of outputs. Threads may share it.

    Raises:
        SchemaRegistryError: From any method, for whatever may be mended without a new record: an
            outage, a certificate, a password or a permission.
    """

    def __init__(self, settings: RegistrySettings) -> None:
        self._settings = settings
        self._readers: dict[bytes, Reader | None] = {}
        self._refusals: dict[bytes, _Refusal] = {}
        self._waited_s = -math.inf

    def reader(self, frame: bytes) -> Reader | None:
        """What reads the bytes after a frame, or None if they are JSON.

        Raises:
            InvalidRecord: If the registry has no such schema, or the schema is not valid.
        """
        if frame in self._readers:
            return self._readers[frame]
        refusal = self._refusals.get(frame)
        if refusal is None or time.monotonic() > refusal.until_s:
            try:
                return self._readers.setdefault(frame, self._load(int.from_bytes(frame)))
            except ValueError as error:
                if len(self._refusals) >= _MOST_UNKNOWN:
                    self._refusals.clear()
                refusal = _Refusal(str(error), time.monotonic() + _UNKNOWN_FOR_S)
                self._refusals[frame] = refusal
        raise InvalidRecord("unknown_schema", refusal.detail)

    def register(self, subject: str, schema: str) -> bytes:
        """The frame of an Avro schema under a subject. It is registered unless it is there."""
        path, body = f"/subjects/{quote(subject, safe='')}", {"schema": schema}
        try:  # which needs no permission to write
            found = self._request(path, body)
        except SchemaRegistryError:
            found = None
        found = found or self._request(f"{path}/versions", body)
        if not (found and isinstance(found.get("id"), int)):
            raise SchemaRegistryError(f"The Schema Registry gave no id for {subject}.")
        return found["id"].to_bytes(FRAME_BYTES)

    def check(self) -> None:
        """Ask something of the registry, to see that it answers and lets us in."""
        self._request("/schemas/ids/1")

    def _load(self, id: int) -> Reader | None:
        found = self._request(f"/schemas/ids/{id}") if id < 1 << 31 else {}
        if found is None and time.monotonic() - self._waited_s > _UNKNOWN_FOR_S:
            time.sleep(_REPLICA_LAG_S)
            self._waited_s, found = time.monotonic(), self._request(f"/schemas/ids/{id}")
        if not found:
            raise ValueError(f"the Schema Registry has no schema {id}")
        if (kind := found.get("schemaType") or "AVRO") == "JSON":
            return None
        references: dict[str, str] = {}
        self._gather(found, references)
        try:
            if kind == "PROTOBUF":
                from .protobuf import protobuf_reader

                return protobuf_reader(_text_of(found), references)
            from .avro import avro_reader

            return avro_reader(_text_of(found), references)
        except ValueError as error:
            raise ValueError(f"its schema, {id}, cannot be used: {error}") from None

    def _gather(self, schema: dict[str, Any], references: dict[str, str]) -> None:
        """Add the schemas that one refers to by their names, each after those that it needs."""
        for each in schema.get("references") or ():
            if (name := each["name"]) not in references and len(references) < _MOST_REFERENCES:
                path = f"/subjects/{quote(each['subject'], safe='')}/versions/{each['version']}"
                referred = self._request(f"{path}?deleted=true") or {}
                references[name] = ""  # so that a cycle ends
                self._gather(referred, references)
                del references[name]
                references[name] = _text_of(referred)

    def _request(self, path: str, body: Any = None) -> dict[str, Any] | None:
        """The answer of the first address that gives one. None means no such schema."""
        import httpx

        settings, cause = self._settings, ""
        for url in settings.urls:
            try:
                method = "GET" if body is None else "POST"
                response = httpx.request(method, url + path, json=body, **self._options())
            except (httpx.HTTPError, httpx.InvalidURL, ConfigError, OSError) as error:
                cause = f"{type(error).__name__}: {error}"
                continue
            try:
                answer = dict(response.json())
            except (ValueError, TypeError):
                answer = {}
            if response.is_success and answer.keys() & {"schema", "id"}:
                return answer
            if response.status_code == 404 and answer.get("error_code") == _NO_SUCH_SCHEMA:
                return None
            cause = f"HTTP {response.status_code} for {path}: {answer.get('message', 'no schema')}"
        problem = (
            f"The Schema Registry at {settings.url} cannot be used ({cause[:300].rstrip('.')})"
        )
        raise SchemaRegistryError(without_secrets(f"{problem}. Check [schema_registry]."))

    def _options(self) -> dict[str, Any]:
        """Each request reads the files anew, so that secrets can be rotated."""
        settings, headers = (
            self._settings,
            {"Content-Type": "application/vnd.schemaregistry.v1+json"},
        )
        tls = tls_context(
            "schema_registry", settings.ca_file, settings.cert_file, settings.key_file
        )
        options: dict[str, Any] = {"headers": headers, "verify": tls, "timeout": _TIMEOUT_S}
        if token := read_secret("schema_registry.token", "", settings.token_file).strip():
            if not (token.isascii() and token.isprintable()):  # the library's error would quote it
                raise ConfigError("schema_registry.token_file must hold one line of plain text")
            headers["Authorization"] = f"Bearer {token}"
        if settings.username:
            secret = read_secret(
                "schema_registry.password", settings.password, settings.password_file
            )
            options["auth"] = settings.username, secret
        return options


def _text_of(schema: dict[str, Any]) -> str:
    if not isinstance(text := schema.get("schema"), str):
        raise SchemaRegistryError("The Schema Registry lacks a schema that another refers to.")
    return text
