"""Cases against the laundering patterns that a simulator planted. `--chaos -s` for figures."""

from collections import Counter
from statistics import fmean, harmonic_mean

import duckdb
import pytest

from deftstream.pipeline.archive import Archive
from deftstream.pipeline.cli.options import open_with_source
from deftstream.pipeline.query import query
from tests.support import fit, stream_into


def b_cubed(pairs):
    """The precision, recall and F1 of some items, each given as its (case, true pattern)."""
    both, cases, patterns = Counter(pairs), *map(Counter, zip(*pairs, strict=True))
    precision = fmean(both[case, pattern] / cases[case] for case, pattern in pairs)
    recall = fmean(both[case, pattern] / patterns[pattern] for case, pattern in pairs)
    return precision, recall, harmonic_mean([precision, recall])


def test_b_cubed_on_an_example_worked_by_hand():
    assert b_cubed([(1, "a"), (1, "a"), (1, "b"), (2, "b")])[:2] == pytest.approx((2 / 3, 3 / 4))


@pytest.mark.long
@pytest.mark.parametrize(
    ("name", "delay", "categories", "split", "least"),
    [("amlgentex", "14d", [], (70, 34), 0.7), ("tide", "30d", ["type"], (200, 70), 0.5)],
)
def test_cases_match_the_planted_patterns(dataset, tmp_path, name, delay, categories, split, least):
    folder = dataset(name)
    settings = {
        "window": {"length": "1d"},
        "edges": {"categories": categories},
        "labels": {"file": {"delay": delay}},
        "train": {"split": "{}/{}".format(*split), "scorer": "trees"},
        "arrival": {"enabled": False},
    }
    _, source, config = open_with_source(tmp_path, str(folder / "transactions.parquet"), settings)
    archive = Archive(str(tmp_path / "archive"), config.axis)
    stream_into(archive, source, config, fit(source, config))

    patterns = duckdb.read_csv(folder / "patterns.csv", all_varchar=True).select("id, pattern_id")
    truth, alerts = dict(patterns.fetchall()), query(archive, "FROM case_alerts").to_pylist()
    first = source.span(config.spec).start + sum(split)
    alerts = [each for each in alerts if each["window"] >= first]
    pairs = [(each["case_id"], truth[each["id"]]) for each in alerts if each["id"] in truth]
    precision, recall, f1 = b_cubed(pairs)
    print(f"\n{len(alerts):,} alerts in {len({each['case_id'] for each in alerts}):,} cases")
    print(f"{len(pairs):,} true: precision {precision:.3f}, recall {recall:.3f}, F1 {f1:.3f}")
    assert f1 >= least
