"""Which labels count: maturity, presumed licit, and the split by account."""

import numpy as np
import pytest

from deftstream.models.core import UNLABELLED
from deftstream.pipeline.lifecycle.training import Accounts, RecordedTrainingSource, prepare
from deftstream.pipeline.sources import open_file_source
from deftstream.streams.errors import ConfigError
from tests.support import STEPS, config_of, recording_of

_ = UNLABELLED
# One edge a step. Those of steps 1, 5 and 9 are frauds, reported two steps later.
FRAUDS_ONLY = recording_of(
    [(str(step), "a", "b", step, None) for step in range(12)],
    [("edge", str(step), 1, step + 2) for step in (1, 5, 9)],
)


@pytest.fixture
def labels(tmp_path):
    def labels(split="", test=True, **settings):
        config = config_of(STEPS, train={"split": split}, labels=settings)
        examples = prepare(
            RecordedTrainingSource(FRAUDS_ONLY, config.spec), config, tmp_path, test=test
        )
        parts = examples.train, examples.validation, examples.test
        return [[each.y.item() for each in part] for part in parts]

    return labels


def test_only_mature_windows_count_and_there_the_unlabelled_may_be_licit(labels):
    assert labels("3/4") == [[_, 1, _], [_, _, 1, _], [_, _, 1, _, _]]
    assert labels("3/4", mature_after=3) == [[_, 1, _], [_, _], [_] * 7]
    assert labels("3/4", mature_after=2, unlabelled="licit") == [
        [0, 1, 0],
        [0, 0, 1],
        [_, 0, 0, 1, _, _],
    ]


def test_default_split_leaves_mature_windows_to_validate_on(labels):
    assert labels(test=False, mature_after=2, unlabelled="licit") == [
        [0, 1, 0, 0, 0, 1, 0, 0],
        [0, 1],
        [_, _],
    ]


@pytest.mark.parametrize(
    ("split", "mature_after", "message"),
    [
        ("3/2", 3, "more than 3 windows to validate on"),
        ("", 6, "shorter labels.mature_after"),
        ("", "45d", "labels.mature_after: '45d' is not a whole number of steps"),
    ],
)
def test_too_little_that_is_mature_is_refused(labels, split, mature_after, message):
    with pytest.raises(ConfigError, match=message):
        labels(split, mature_after=mature_after)


def test_undated_account_labels_are_split_by_account_and_change_no_feature(tmp_path):
    config = config_of(
        STEPS,
        stream={"task": "node"},
        train={"split": "2/2"},
        edges={"file": {"src": "src", "dst": "dst", "time": "time"}},
        labels={"file": {"kind": "node", "id": "src", "label": "y"}},
    )

    def examples(illicit):
        rows = (
            f"{n},{(n + 1) % 50},{t},{int(n % 2 == illicit)}" for t in range(6) for n in range(50)
        )
        (folder := tmp_path / str(illicit)).mkdir()
        (folder / "edges.csv").write_text("\n".join(["src,dst,time,y", *rows]))
        past = RecordedTrainingSource(open_file_source(folder / "edges.csv", config), config.spec)
        return prepare(past, config, folder, test=True)

    first, flipped = examples(0), examples(1)
    assert not any(each.missing.any() for each in (*first.train, *first.validation))
    labelled = [
        {
            key
            for keys, each in zip(windows, getattr(first, part), strict=True)
            for key in keys[each.y != _]
        }
        for part, windows in first.accounts.items()
    ]
    assert all(labelled) and sum(map(len, labelled)) == len(set.union(*labelled)) == 50
    np.testing.assert_array_equal(first.test[-1].snapshot.x, flipped.test[-1].snapshot.x)


def test_account_has_its_highest_score():
    accounts = Accounts([np.array([7, 3], np.uint64), np.array([3, 9], np.uint64)])
    assert accounts.highest(np.array([0.1, 0.2, 0.5, 0.4])).tolist() == [0.5, 0.1, 0.4]
