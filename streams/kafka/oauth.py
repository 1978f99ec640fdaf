"""Tokens for SASL's OAUTHBEARER, from an OAuth 2 provider or a file, for each client library."""

import asyncio
import base64
import json
import logging
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from threading import Lock
from typing import NamedTuple
from urllib.parse import quote_plus

import aiokafka.abc
import httpx

from ..credentials import read_secret, tls_context
from ..errors import DeftstreamError, Interrupted, without_secrets

log = logging.getLogger(__name__)

_TIMEOUT_S = 10
_UNKNOWN_LIFE_S = 300


@dataclass(frozen=True, slots=True)
class TokenSource:
    """Where tokens come from: the `file`, or else the client-credentials grant at the `url`."""

    file: str
    url: str
    client: str
    secret: str = field(repr=False)
    scope: str
    ca_file: str


class Token(NamedTuple):
    """A token, with the times in epoch seconds at which to renew it and at which it expires."""

    value: str
    renew_at_s: float
    expires_at_s: float


_tokens: dict[TokenSource, Token] = {}
_lock = Lock()


def current_token(source: TokenSource) -> Token:
    """The process's token, which is renewed once half its life is over. A file is read each time.

    Raises:
        Interrupted: If the provider gives none, and the last one has expired.
    """
    if source.file:
        return _with_times(read_secret("kafka.token", "", source.file).strip(), None)
    with _lock:
        last = _tokens.get(source)
        if last is None or time.time() >= last.renew_at_s:
            try:
                _tokens[source] = _fetch(source)
            except Interrupted:
                if last is None or time.time() >= last.expires_at_s:
                    raise
        return _tokens[source]


def _fetch(source: TokenSource) -> Token:
    context = tls_context("kafka", "")  # the provider's authority is seldom the brokers' own
    if source.ca_file:
        context.load_verify_locations(source.ca_file)
    form = {"grant_type": "client_credentials"} | ({"scope": source.scope} if source.scope else {})
    client = quote_plus(source.client), quote_plus(source.secret)  # RFC 6749, section 2.3.1
    try:
        reply = httpx.post(source.url, data=form, auth=client, verify=context, timeout=_TIMEOUT_S)
        if reply.is_success:
            granted = reply.json()
            return _with_times(str(granted["access_token"]), float(granted.get("expires_in", 0)))
        cause = f"it answered {reply.status_code}"
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        cause = str(error) or type(error).__name__
    except (ValueError, KeyError, TypeError):
        cause = "its answer holds none"
    raise Interrupted(
        f"No token for Kafka can be had from {without_secrets(source.url)}: {cause}. Check "
        "kafka.token_url, kafka.username and the password, which is the client's secret."
    )


def _with_times(value: str, life_s: float | None) -> Token:
    now_s = time.time()
    if not life_s:
        life_s = _UNKNOWN_LIFE_S
        with suppress(ValueError, LookupError, TypeError):  # a token need not be a JWT
            claims = json.loads(base64.urlsafe_b64decode(value.split(".")[1] + "=="))
            life_s = float(claims["exp"]) - now_s
    return Token(value, now_s + life_s / 2, now_s + life_s)


class TokenProvider(aiokafka.abc.AbstractTokenProvider):
    """Gives a client a token for each login, as when the broker has ended an expired session."""

    def __init__(self, source: TokenSource, extensions: Mapping[str, str]) -> None:
        self._source, self._extensions = source, dict(extensions)

    async def token(self) -> str:  # pyright: ignore[reportIncompatibleMethodOverride]
        """Without a token it gives one that the broker refuses, since aiokafka retries that."""
        try:
            return (await asyncio.to_thread(current_token, self._source)).value
        except DeftstreamError as error:
            log.warning("%s", error)
            return "none"

    def extensions(self) -> dict[str, str]:
        return self._extensions

    def for_librdkafka(self, _: object) -> tuple[str, float, str, dict[str, str]]:
        token = current_token(self._source)
        return token.value, token.expires_at_s, "", self._extensions
