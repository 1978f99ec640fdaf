import json
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator

from deftstream.streams.records import INPUTS
from deftstream.streams.records.json_schemas import json_schemas
from tests.rig import ORIGIN
from tests.support import edge

FOLDER = Path(__file__).parents[3] / "docs/schemas"


def test_published_schemas_are_those_of_the_types():
    published = {path.stem: json.loads(path.read_text()) for path in FOLDER.iterdir()}
    assert published == json_schemas(), "run `make schemas`"


def test_real_records_fit_their_schemas(rig):
    rig.replay()
    rig.send({"id": "a", "time": ORIGIN, "features": []}, topic="nodes")
    rig.send({"id": "no edge", "src": "a", "dst": "b", "time": 10**10})
    rig.work()
    for topic in (*INPUTS, "scores", "alerts", "windows", "rejected"):
        Draft202012Validator.check_schema(schema := json_schemas()[topic])
        records = rig.read(topic)
        assert records, topic
        for record in records[:20] + records[-20:]:
            Draft202012Validator(schema).validate(record)


@pytest.mark.parametrize(
    ("topic", "record"),
    [
        ("edges", {"id": "1", "time": 1}),
        ("labels", {"kind": "edge", "id": "1", "label": 2, "known_at": 1}),
        ("alerts", {"code": "edge.amount", "text": "A reason alone."}),
        ("scores", edge("1", 1)),
    ],
)
def test_wrong_records_do_not(topic, record):
    assert not Draft202012Validator(json_schemas()[topic]).is_valid(record)
