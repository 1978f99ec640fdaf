import pyarrow as pa
import pytest

from deftstream.pipeline.engine import Engine, ServedModel, reasons
from deftstream.pipeline.features import RowFeature
from tests.support import config_for


def outcomes(recording, eager_model, max_edges=1_000, **settings):
    config = config_for(recording, reasons=settings, window={"max_edges": max_edges})
    engine = Engine(config, ServedModel(eager_model), with_reasons=True)
    return [engine.step(window) for window in recording.windows(config.spec)]


@pytest.mark.parametrize("max_edges", [1_000, 120])
def test_every_alert_has_reasons_which_change_no_score(recording, eager_model, max_edges):
    given, without = (outcomes(recording, eager_model, max_edges, per_alert=n) for n in (2, 0))
    for outcome, plain in zip(given, without, strict=True):
        assert outcome.scores == plain.scores
        alerts = outcome.alerts.select(plain.scores.column_names)
        assert alerts == plain.scores.filter(plain.scores["alert"])
        assert not any(plain.alerts["reasons"].to_pylist())
    every = pa.concat_tables(each.alerts for each in given)["reasons"].to_pylist()
    assert len(every) > 20
    assert {len({reason["code"] for reason in each}) for each in every} == {2}


def test_reasons_that_fail_do_not_stop_the_stream(recording, eager_model, monkeypatch, caplog):
    monkeypatch.setattr(RowFeature, "sentence", lambda *_: 1 / 0)
    alerts = pa.concat_tables(each.alerts for each in outcomes(recording, eager_model))
    assert len(alerts) > 20 and not any(alerts["reasons"].to_pylist())
    assert caplog.text.count("go without reasons") == 1


def test_a_flood_of_alerts_costs_a_fixed_share_and_the_highest_keep_theirs(
    recording, eager_model, monkeypatch
):
    monkeypatch.setattr(reasons, "ALWAYS_EXPLAINED", 1)
    busiest = max(
        outcomes(recording, eager_model, max_share=0.01), key=lambda each: len(each.alerts)
    )
    alerts = busiest.alerts.sort_by([("score", "descending")])["reasons"].to_pylist()
    assert len(alerts) > 3
    assert [bool(each) for each in alerts] == [True] * 3 + [False] * (len(alerts) - 3)
