"""The throughput benchmark's edges as Avro, and a stand-in for the registry of their one schema."""

import json
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, HTTPServer
from io import BytesIO
from typing import Any

import pyarrow as pa

from ...streams.records.columns import Input
from ...streams.serde.encoding import Encoder

_SCHEMA: Any = {
    "type": "record",
    "name": "Payment",
    "fields": [
        *({"name": name, "type": "string"} for name in ("id", "src", "dst")),
        {"name": "time", "type": {"type": "long", "logicalType": "timestamp-micros"}},
        {"name": "amount", "type": ["null", "double"]},
    ],
}
_FRAME = (1).to_bytes(5)


@dataclass(frozen=True, slots=True)
class AvroEncoder(Encoder):
    """Writes edges as Avro with a registry's frame. Labels and watermarks stay JSON."""

    def inputs(self, kind: Input, rows: pa.Table) -> list[bytes]:
        from fastavro import parse_schema, schemaless_writer

        if kind != "edges":
            return Encoder.inputs(self, kind, rows)
        schema, messages = parse_schema(_SCHEMA), []
        for edge in rows.select([each["name"] for each in _SCHEMA["fields"]]).to_pylist():
            schemaless_writer(message := BytesIO(), schema, edge)
            messages.append(_FRAME + message.getvalue())
        return messages


class _Handler(BaseHTTPRequestHandler):
    """Answers any request with the schema. A worker asks once, so this is no part of its rate."""

    def do_GET(self) -> None:
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"schema": json.dumps(_SCHEMA)}).encode())

    def log_message(self, format: str, *args: Any) -> None:
        """Log nothing."""


@contextmanager
def schema_server() -> Iterator[str]:
    """Serve the schema on loopback, and yield the address."""
    with HTTPServer(("127.0.0.1", 0), _Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
