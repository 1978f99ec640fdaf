"""Taking away what an explanation names must lower a score more than taking away something else.

The random evidence is as many pieces of each kind, drawn from those that could have been named:
features that are not typical, and the accounts' own transactions.
"""

import random
from collections import defaultdict
from statistics import mean

import pytest

from deftstream.pipeline.archive import Archive
from deftstream.pipeline.explain import ScoreReconstructor
from deftstream.pipeline.explain.explanation import unusual_features, weigh
from deftstream.pipeline.features import Glossary, feature_set_for
from deftstream.streams.datasets import open_source
from tests.support import config_of, fit, reloaded, stream_into

ALERTS, DRAWS = 100, 5


def beats_chance(counterfactual, named, pools, draw):
    chance = mean(
        counterfactual.logit(
            *(draw.sample(pool, len(own)) for own, pool in zip(named, pools, strict=True))
        )
        for _ in range(DRAWS)
    )
    return counterfactual.logit(*named) < chance - 1e-4


@pytest.mark.long
def test_named_evidence_matters_more_than_random_evidence(dataset, tmp_path):
    dataset("bitcoin-otc")
    recording = open_source("bitcoin-otc")
    config = config_of(recording.preset)
    model = reloaded(fit(recording, config), config)
    archive = Archive(str(tmp_path), config.axis)
    alerts = stream_into(archive, recording, config, model, 200)
    assert len(alerts) > 500

    reconstructor, glossary = (
        ScoreReconstructor(archive, config, lambda _: model),
        Glossary(feature_set_for(config)),
    )
    by_code, draw, wins = (
        {f.code: f for f in glossary.features},
        random.Random(0),
        defaultdict(list),
    )
    for alert in draw.sample([each for each in alerts if each["revised_in"] is None], ALERTS):
        counterfactual = reconstructor.counterfactual(alert)
        pools = unusual_features(counterfactual, glossary), []
        # The suspicion around a payment is a reason, but no feature.
        if named := [by_code[r["code"]] for r in alert["reasons"] if r["code"] in by_code]:
            wins["a record's reasons"].append(
                beats_chance(counterfactual, (named, []), pools, draw)
            )
        pools = pools[0], reconstructor.candidates(alert, counterfactual)
        attribution = weigh(counterfactual, *pools)
        features, transactions = list(attribution.features), list(attribution.transactions)
        wins["explain"].append(beats_chance(counterfactual, (features, transactions), pools, draw))
        wins["its features alone"].append(beats_chance(counterfactual, (features, []), pools, draw))
        wins["its transactions alone"].append(
            beats_chance(counterfactual, ([], transactions), pools, draw)
        )
    for name, each in wins.items():
        print(f"{name}: {sum(each):,} of {len(each):,} ({mean(each):.1%})")
    assert mean(wins["explain"]) >= 0.9
    assert mean(wins["a record's reasons"]) >= 0.9
