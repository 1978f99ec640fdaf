from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest

from deftstream.pipeline.archive import Archive
from deftstream.pipeline.explain import ScoreReconstructor, explain, explanation, find_score
from deftstream.pipeline.features import Glossary, feature_set_for
from deftstream.pipeline.lifecycle.registry import Registry
from deftstream.pipeline.sources import initialise
from deftstream.streams.errors import ConfigError, StorageError
from tests.pipeline.maintenance.test_verify import edit, file_of
from tests.support import by_account, config_for, fit, history_for, register, stream_into


@pytest.fixture
def archived(tmp_path, recording, model):
    """Returns a ScoreReconstructor, and the alerts, the highest first."""

    def archived(recording=recording, model=model, **sections):
        config = config_for(recording, **sections)
        archive = Archive(str(tmp_path / "archive"), config.axis)
        alerts = stream_into(archive, recording, config, model, 1)
        return ScoreReconstructor(archive, config, lambda _: model), sorted(
            alerts, key=lambda a: -a["score"]
        )

    return archived


def test_taking_a_transaction_away_is_as_if_the_stream_had_never_held_it(archived, recording):
    reconstructor, alerts = archived()
    config, checked = config_for(recording), set()
    alert = next(
        a
        for a in alerts
        if any(s.label for s in reconstructor.candidates(a, reconstructor.counterfactual(a)))
    )
    counterfactual = reconstructor.counterfactual(alert)
    # Of an earlier one, only the counts are taken back.
    counts = [
        n
        for each in Glossary(feature_set_for(config)).features
        if ".past_" in each.code or "degree" in each.code or "usual" in each.code
        for name, n in each.columns.items()
        if "_age" not in name
    ]
    for candidate in reconstructor.candidates(alert, counterfactual):
        if (kind := (candidate.window == alert["window"], candidate.label)) in checked:
            continue
        checked.add(kind)
        history = history_for(config)
        lacking = replace(recording, edges=recording.edges.filter(pc.field("id") != candidate.id))
        windows = (w for w in lacking.windows(config.spec) if w.index <= alert["window"])
        *_, context = (history.advance(each).context for each in windows)
        truly = replace(
            counterfactual,
            context=context,
            subject=context.window.edges["id"].to_pylist().index(alert["id"]),
        )
        ours = counterfactual._without([candidate]).row
        assert not np.allclose(ours, counterfactual.row, equal_nan=True)
        np.testing.assert_allclose(ours[counts], truly.row[counts], rtol=1e-3, atol=1e-3)
        if kind[0]:
            assert counterfactual.logit(transactions=[candidate]) == truly.logit()
    assert checked >= {(True, None), (False, 1)}


@pytest.mark.parametrize("how", ["whole", "in parts", "narrowed", "after retention", "by trees"])
def test_each_named_piece_lowers_the_score_as_far_as_is_said(archived, recording, monkeypatch, how):
    if how == "narrowed":
        monkeypatch.setattr(explanation, "_SEARCHED_EDGES", 60)
    settings = {
        "in parts": {"window": {"max_edges": 120}},
        "after retention": {"storage": {"retention": "8d"}},
    }.get(how, {})
    if how == "by trees":
        train = {"scorer": "deft+trees", "threshold": "budget", "alert_budget": 0.1}
        trees = config_for(recording, train=train, trees={"rounds": 20})
        settings = {"model": fit(recording, trees)}
    reconstructor, alerts = archived(**settings)
    alert = next(each for each in alerts if each["window"] >= 15)
    result, counterfactual = (
        explain(reconstructor, find_score(reconstructor._archive, "edge", alert["id"])),
        reconstructor.counterfactual(alert),
    )
    assert (result.score, result.threshold) == (alert["score"], alert["threshold"])
    for named in (result.features, result.transactions):
        left = [each.score_without for each in named]
        assert left == sorted(left) and left[-1] < result.score
    feature = next(
        f
        for f in Glossary(counterfactual.feature_set).features
        if f.code == result.features[0].code
    )
    assert result.features[0].score_without == counterfactual.probability(
        counterfactual.logit([feature])
    )
    nearest = next(
        s
        for s in reconstructor.candidates(alert, counterfactual)
        if s.id == result.transactions[0].id
    )
    assert result.transactions[0].score_without == counterfactual.probability(
        counterfactual.logit([], [nearest])
    )
    # The record's quick estimates point the same way.
    codes = [each["code"] for each in alert["reasons"]]
    quick = [each for each in Glossary(counterfactual.feature_set).features if each.code in codes]
    assert counterfactual.logit(quick) < counterfactual.logit()
    assert all({each.src, each.dst} & {result.src, result.dst} for each in result.transactions)
    assert max(each.window for each in result.transactions) <= result.window


def test_an_account_that_pays_itself_is_told_of_once(archived, recording, eager_model):
    edges = recording.edges
    reconstructor, alerts = archived(
        replace(recording, edges=edges.set_column(2, "dst", edges["src"])), eager_model
    )
    codes = [each.code for each in explain(reconstructor, alerts[0]).features]
    codes += [reason["code"] for each in alerts for reason in each["reasons"]]
    assert {code.partition(".")[0] for code in codes} == {"src", "edge"}


def test_an_account_is_explained_at_its_latest_alert(archived, recording):
    accounts = by_account(recording)
    reconstructor, alerts = archived(
        accounts, fit(accounts, config_for(accounts)), window={"max_edges": 200}
    )
    id = alerts[0]["id"]
    result = explain(reconstructor, find_score(reconstructor._archive, "node", id))
    assert result.window == max(each["window"] for each in alerts if each["id"] == id)
    assert {each.code[:5] for each in result.features} == {"node."}
    assert all(id in (each.src, each.dst) for each in result.transactions)
    assert {each["code"][:5] for each in alerts[0]["reasons"]} == {"node."}


def test_a_score_that_cannot_be_reproduced_is_not_explained(archived, model):
    reconstructor, [alert, *_] = archived()
    other = ScoreReconstructor(
        reconstructor._archive, reconstructor._config, lambda _: replace(model, digest="another")
    )
    with pytest.raises(ConfigError, match="not the one that scored"):
        other.counterfactual(alert)
    last = reconstructor._archive.last()
    commit = next(reconstructor._archive.commits_from(last, alert["window"]))
    edit(
        file_of(reconstructor._archive, commit.sequence, "edges"),
        "amount",
        lambda a: pa.repeat(1.0, len(a)),
    )
    with pytest.raises(StorageError, match="deftstream verify"):
        reconstructor.counterfactual(alert)


def test_command(cli, recording, model, mlflow_uri, stream):
    from deftstream.pipeline.config import Home

    home = Home(cli.home)
    initialise(home, recording, {"storage": {"mlflow": mlflow_uri}, "stream": {"name": stream}})
    assert "holds no score of the edge '7'" in cli.refusal("explain", "7")
    registry, config = Registry(home, home.config()), home.config()
    served = registry.load(register(registry, model))
    [alert, *_] = stream_into(
        Archive(home.archive_uri(config), config.axis), recording, config, served
    )

    result, text = cli.json("explain", alert["id"]), cli.run("explain", alert["id"]).out
    assert (result["model"], result["threshold"]) == ("1", model.detector.threshold)
    assert f"is an alert. Model version 1 has the threshold {result['threshold']:.3f}." in text
    assert all(each["text"] in text for each in result["features"])
    assert f"  {result['transactions'][0]['id']}  " in text
    assert "no alert, as its model was fitted on it" in cli.run("explain", "7").out
    assert "in window 3. Check the id" in cli.refusal("explain", "7", "--window", "3")
    assert "holds no score" in cli.refusal("explain", "' OR 1=1 --\udcff")
