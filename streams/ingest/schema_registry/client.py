"""A Schema Registry, through Confluent's client. It tells a bad record from an outage."""

import math
import ssl
import time
import warnings
from collections.abc import Callable
from json import JSONDecodeError
from typing import Any, NamedTuple, TypeVar
from uuid import UUID

from ...credentials import read_secret, tls_context
from ...errors import ConfigError, SchemaRegistryError, without_secrets
from ...records import InvalidRecord
from .frames import ID_FRAME_BYTES
from .settings import RegistrySettings

Reader = Callable[[bytes], Any]

_T = TypeVar("_T")

_TIMEOUT_S = 5
_NO_SUBJECT, _NO_SCHEMA = 40401, 40403  # any other 404 may be a proxy's, or that of a wrong path
# A replica of the registry may be a moment behind the one with which a producer has registered.
_REPLICA_LAG_S, _UNKNOWN_FOR_S = 2, 30
_MOST_UNKNOWN, _MOST_REFERENCES = 10_000, 1_000


class _Refusal(NamedTuple):
    """Why a schema cannot be used, and until when that is taken to hold."""

    detail: str
    until_s: float


class _SchemaWithReferences(NamedTuple):
    """A schema and those that it refers to, each after the ones that it needs.

    Attributes:
        registered: The schema as it was registered.
        schema: The same, but for Protobuf a serialised descriptor if the registry gives one.
    """

    kind: str
    registered: str
    schema: str
    references: dict[str, str]


class SchemaRegistry:
    """Fetches each schema once, and registers those of outputs. Threads may share it.

    Raises:
        SchemaRegistryError: From any method, for whatever may be mended without a new record: an
            outage, a certificate, a password or a permission.
    """

    def __init__(self, settings: RegistrySettings) -> None:
        self._settings = settings
        self._readers: dict[tuple[bytes, str, str], Reader | None] = {}
        self._refusals: dict[tuple[bytes, str, str], _Refusal] = {}
        self._waited_s = -math.inf

    def reader(self, frame: bytes, topic: str = "", part: str = "value") -> Reader | None:
        """What reads the bytes after a frame, or None if they are JSON.

        Each context of a registry numbers its schemas anew. The subject `<topic>-<part>`, where
        the part is `key` or `value`, tells the registry which context is meant.

        Raises:
            InvalidRecord: If the registry has no such schema, or the schema is not valid.
        """
        if (key := (frame, topic, part)) in self._readers:
            return self._readers[key]
        refusal = self._refusals.get(key)
        if refusal is None or time.monotonic() > refusal.until_s:
            try:
                return self._readers.setdefault(key, self._load(frame, topic and f"{topic}-{part}"))
            except ValueError as error:
                if len(self._refusals) >= _MOST_UNKNOWN:
                    self._refusals.clear()
                refusal = _Refusal(str(error), time.monotonic() + _UNKNOWN_FOR_S)
                self._refusals[key] = refusal
        raise InvalidRecord("unknown_schema", refusal.detail)

    def register(self, subject: str, schema: str) -> bytes:
        """The frame of an Avro schema under a subject. It is registered unless it is there."""
        confluent = _confluent()

        def frame(client: Any) -> bytes:
            try:  # which needs no permission to write
                id = client.lookup_schema(subject, confluent.Schema(schema)).schema_id
            except confluent.SchemaRegistryError:
                id = client.register_schema(subject, confluent.Schema(schema))
            return id.to_bytes(ID_FRAME_BYTES)

        return self._ask(f"register {subject}", frame)

    def check(self) -> None:
        """Ask something of the registry, to see that it answers and lets us in."""
        self._ask("fetch schema 1", lambda client: _schema(client, 1, ""))

    def _load(self, frame: bytes, subject: str) -> Reader | None:
        id = int.from_bytes(frame) if len(frame) == ID_FRAME_BYTES else UUID(bytes=frame[1:])

        def fetch() -> _SchemaWithReferences | None:
            return self._ask(f"fetch schema {id}", lambda client: _fetch(client, id, subject))

        found = None
        if isinstance(id, UUID) or id < 1 << 31:
            found = fetch()
            if found is None and time.monotonic() - self._waited_s > _UNKNOWN_FOR_S:
                time.sleep(_REPLICA_LAG_S)
                self._waited_s, found = time.monotonic(), fetch()
        if found is None:
            raise ValueError(f"the Schema Registry has no schema {id}")
        if found.kind == "JSON":
            return None
        try:
            if found.kind == "PROTOBUF":
                from .protobuf import protobuf_reader

                return protobuf_reader(found.schema, found.references, found.registered)
            from .avro import avro_reader

            return avro_reader(found.schema, found.references)
        except ValueError as error:
            raise ValueError(f"its schema, {id}, cannot be used: {error}") from None

    def _ask(self, purpose: str, question: Callable[[Any], _T]) -> _T:
        """What `question` gets from a client of the first address that answers it.

        The clients are new each time, so that certificates and secrets can be rotated.
        """
        settings, confluent = self._settings, _confluent()
        cause, remedy = "", "Check [schema_registry]."
        for url in settings.urls:
            try:
                with confluent.SchemaRegistryClient(_options(settings, url)) as client:
                    return question(client)
            except confluent.SchemaRegistryError as error:
                cause = f"HTTP {error.http_status_code}: {error.error_message}"
                if error.http_status_code in (401, 403) and settings.token_file:
                    remedy = (
                        "Check schema_registry.token_file and, for Confluent Cloud, "
                        "logical_cluster and identity_pool."
                    )
            except JSONDecodeError:
                cause = "its answer is not JSON"
            except Exception as error:  # it passes on whatever the network or a strange body raise
                cause = f"{type(error).__name__}: {error}"
        problem = f"The Schema Registry at {settings.url} cannot be used to {purpose}"
        raise SchemaRegistryError(
            without_secrets(f"{problem} ({cause[:300].rstrip('.')}). {remedy}")
        )


def _confluent() -> Any:
    """Confluent's package. It is slow to import, and most streams have no registry."""
    from authlib.deprecate import AuthlibDeprecationWarning

    # It imports a module that Authlib has deprecated, which is nothing that a user could mend.
    warnings.filterwarnings("ignore", "The httpx module", AuthlibDeprecationWarning)
    from confluent_kafka import schema_registry

    return schema_registry


def _options(settings: RegistrySettings, url: str) -> dict[str, Any]:
    """The client's configuration. It never retries, since its callers wait and say so."""
    # The client's own errors would not name the setting, and it would prompt for a key's password.
    if settings.ca_file or settings.cert_file:
        tls_context("schema_registry", settings.ca_file, settings.cert_file, settings.key_file)
    system = ssl.get_default_verify_paths()  # the client's default is certifi's list
    options = {
        "url": url,
        "timeout": _TIMEOUT_S,
        "max.retries": 0,
        "ssl.ca.location": settings.ca_file or system.cafile or system.capath,
    }
    if settings.cert_file:
        options["ssl.certificate.location"] = settings.cert_file
        options["ssl.key.location"] = settings.key_file or None
    if settings.username:
        secret = read_secret("schema_registry.password", settings.password, settings.password_file)
        options["basic.auth.user.info"] = f"{settings.username}:{secret}"
    if token := read_secret("schema_registry.token", "", settings.token_file).strip():
        if not (token.isascii() and token.isprintable()):  # the library's error would quote it
            raise ConfigError("schema_registry.token_file must hold one line of plain text")
        options |= {
            "bearer.auth.credentials.source": "STATIC_TOKEN",
            "bearer.auth.token": token,
            "bearer.auth.logical.cluster": settings.logical_cluster,
            "bearer.auth.identity.pool.id": settings.identity_pool,
        }
    return options


def _fetch(client: Any, id: int | UUID, subject: str) -> _SchemaWithReferences | None:
    if (registered := _schema(client, id, subject)) is None:
        return None
    kind, schema, form, references = registered.schema_type or "AVRO", registered, None, {}
    if kind == "PROTOBUF":  # asked only now, since a registry may refuse the format for Avro
        client.clear_caches()
        schema = _schema(client, id, subject, form := "serialized") or registered

    def gather(referring: Any) -> None:
        for each in referring.references:
            if each.name not in references and len(references) < _MOST_REFERENCES:
                found = client.get_version(each.subject, each.version, deleted=True, fmt=form)
                references[each.name] = ""  # so that a cycle ends
                gather(found.schema)
                del references[each.name]
                references[each.name] = _checked(found.schema).schema_str

    if kind != "JSON":
        gather(schema)
    return _SchemaWithReferences(kind, registered.schema_str, schema.schema_str, references)


def _schema(client: Any, id: int | UUID, subject: str, form: str | None = None) -> Any:
    """The client's `Schema`, or None if the registry itself says that it has none."""
    try:
        if isinstance(id, UUID):
            return _checked(client.get_schema_by_guid(str(id), form))
        return _checked(client.get_schema(id, subject or None, form))
    except _confluent().SchemaRegistryError as error:
        if error.http_status_code != 404:
            raise
        if isinstance(id, UUID):
            _schema(client, 1, "")  # older registries lack the path, so see that this is one
            return None
        if subject and error.error_code in (_NO_SUBJECT, _NO_SCHEMA):
            return _schema(client, id, "", form)  # subjects need not be named after their topics
        if error.error_code != _NO_SCHEMA:
            raise
    return None


def _checked(schema: Any) -> Any:
    if not isinstance(schema.schema_str, str):
        raise ValueError("its answer holds no schema")
    return schema
