"""Each topic's JSON Schema, from its record type. `make schemas` writes them to docs/schemas/."""

import json
import sys
from pathlib import Path
from typing import Any

import msgspec

from . import records

_TYPES: dict[str, list[type]] = {
    "edges": [records.Edge, records.Watermark],
    "nodes": [records.Node],
    "labels": [records.Label],
    "retrain": [records.RetrainRequest],
    "scores": [records.Score],
    "previews": [records.Score],
    "alerts": [records.Alert],
    "windows": [records.WindowSummary],
    "rejected": [records.Rejected],
}


def json_schemas() -> dict[str, Any]:
    schemas = {}
    for topic, types in _TYPES.items():
        _, parts = msgspec.json.schema_components(types)
        forms = [parts.pop(each.__name__) for each in types]
        schemas[topic] = {
            "$schema": "https://json-schema.org/draft/2020-12/schema",
            **(forms[0] if len(forms) == 1 else {"anyOf": forms}),
            **({"$defs": parts} if parts else {}),
        }
    return schemas


if __name__ == "__main__":
    for name, schema in json_schemas().items():
        Path(sys.argv[1], f"{name}.json").write_text(json.dumps(schema, indent=2) + "\n")
