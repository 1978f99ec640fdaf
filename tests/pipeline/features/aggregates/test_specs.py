import math

import pytest

from deftstream.pipeline.features import Glossary, feature_set_for
from tests.support import STEPS, aggregate, config_of

FIELDS = {"features": ["fee"], "categories": ["mcc"], "links": ["device"]}
CARDS = ("device", "distinct", "src", "1d")


def reason(definition, value, *layers):
    config = config_of(*layers, edges=FIELDS, aggregates=[aggregate("mine", *definition)])
    feature = Glossary(feature_set_for(config)).features[-1]
    assert feature.code == "edge.aggregate.mine"
    return feature.sentence(feature.format([value] * 999), "")


@pytest.mark.parametrize(
    ("definition", "value", "text"),
    [
        (CARDS, 11, "11 distinct payers used this device in 24 hours"),
        (CARDS, 1, "1 distinct payer used this device in 24 hours"),
        (CARDS, math.nan, "Distinct payers that used this device in 24 hours: unknown"),
        (("src", "count", "", "90m"), 1234, "1,234 payments by this payer in 90 minutes"),
        (
            (["dst", "src"], "sum", "amount", "7d"),
            8200,
            "8,200.00 was the total amount of payments by this payer to this payee in 7 days",
        ),
        (
            (["src", "mcc"], "max", "fee", "1h"),
            2.5,
            "2.5 was the largest fee of payments by this payer with this mcc in 1 hour",
        ),
        (
            ("src", "distinct", "device", "30d"),
            3,
            "3 distinct device values among payments by this payer in 30 days",
        ),
    ],
)
def test_reason_is_in_counts_durations_and_money(definition, value, text):
    assert reason(definition, value) == text


def test_reason_on_a_stream_of_steps():
    assert reason(("dst", "count", "", 7), 2, STEPS) == "2 payments to this payee in 7 steps"
