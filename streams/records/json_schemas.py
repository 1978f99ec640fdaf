"""Each topic's JSON Schema, from its record type. `make schemas` writes them to docs/schemas/."""

import json
import sys
from pathlib import Path
from typing import Any

import msgspec

from . import types

_TYPES: dict[str, list[type]] = {
    "edges": [types.Edge, types.Watermark],
    "nodes": [types.Node],
    "labels": [types.Label],
    "retrain": [types.RetrainRequest],
    "scores": [types.Score],
    "previews": [types.Score],
    "revisions": [types.Revision],
    "account_scores": [types.AccountScore],
    "alerts": [types.Alert],
    "resolutions": [types.Resolution],
    "cases": [types.CaseUpdate],
    "decisions": [types.Decision],
    "windows": [types.WindowSummary],
    "rejected": [types.Rejected],
}


def json_schemas() -> dict[str, Any]:
    """The JSON Schema of each topic's records, by the topic's short name."""
    schemas = {}
    for topic, kinds in _TYPES.items():
        _, parts = msgspec.json.schema_components(kinds)
        forms = [parts.pop(each.__name__) for each in kinds]
        schemas[topic] = {
            "$schema": "https://json-schema.org/draft/2020-12/schema",
            **(forms[0] if len(forms) == 1 else {"anyOf": forms}),
            **({"$defs": parts} if parts else {}),
        }
    return schemas


if __name__ == "__main__":
    for name, schema in json_schemas().items():
        Path(sys.argv[1], f"{name}.json").write_text(json.dumps(schema, indent=2) + "\n")
