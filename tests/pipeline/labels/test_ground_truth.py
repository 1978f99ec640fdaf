"""Which label a row is fitted to and measured by. A window is one step, or one hour."""

import numpy as np
import pytest

from deftstream.models.core import UNLABELLED
from deftstream.pipeline.engine import replay
from deftstream.pipeline.labels import LABEL, LabelLog, Maturity
from deftstream.pipeline.lifecycle.training import RecordedTrainingSource, ground_truth
from deftstream.streams.records import DAY
from tests.support import STEPS, config_of, fit, history_for, recording_of, scores_of

HOUR = DAY // 24


def targets(recording, config):
    """The target of each window's first row, as 0, 1 or a dot."""
    source = RecordedTrainingSource(recording, config.spec)
    truth = ground_truth(source, config, Maturity.of(config))
    contexts = replay(history_for(config), source.windows())
    found = [truth.example(context, None).y[0] for context in contexts]
    return "".join("." if each == UNLABELLED else str(each) for each in found)


@pytest.mark.parametrize(
    ("labels", "unknown", "presumed"),
    [
        ([(1, 3)], "111.......", "111......."),
        ([(0, 3)], "000.......", "0000000000"),
        ([(0, 3), (1, 7)], "0001111...", "0001111..."),  # cleared, and then goes bad
        ([(0, 3), (0, 7)], "0000000...", "0000000000"),  # cleared again
        ([(1, 3), (0, 7)], "000.......", "000....000"),  # overturned
        ([(1, 2), (0, 4), (1, 7)], "00..111...", "00..111..."),
        ([(0, 3), (1, 3)], "111.......", "111......."),  # corrected at once
        ([(0, 3), (1, 4)], "1111......", "1111......"),  # or within a window's length
        ([(0, 2), (0, 3), (0, 4), (1, 5)], "00011.....", "00011....."),
        ([(0, 3), (None, 5)], "..........", "0000000000"),
        ([(1, 3), (None, 5)], "..........", "000..00000"),
        ([(0, 3), (None, 7), (1, 7)], "1111111...", "1111111..."),  # the clearance was a mistake
    ],
)
def test_an_accounts_labels_hold_over_time(labels, unknown, presumed):
    recording = recording_of(
        [(str(step), "a", "a", step, None) for step in range(10)],
        [("node", "a", *each) for each in labels],
    )
    for unlabelled, expected in {"unknown": unknown, "licit": presumed}.items():
        config = config_of(STEPS, stream={"task": "node"}, labels={"unlabelled": unlabelled})
        assert targets(recording, config) == expected


def test_cleared_accounts_that_go_bad_alert_and_the_others_do_not():
    """Nobody labels a cleared account again unless it goes bad. Frauds move larger sums."""
    rng, edges, labels = np.random.default_rng(0), [], []
    for step in range(24):
        for n in range(60):
            for account in (f"cleared-{n}", f"new-{step}-{n}", f"other-{step}-{n}"):
                bad = n < 6
                if account.startswith("cleared"):
                    bad = (n < 6 and step >= 5) or (n < 12 and step >= 18)
                amount = rng.uniform(1, 2) * (100 if bad else 1)
                edges.append((f"{step}-{account}", account, account, step, amount))
                if not account.startswith("cleared"):
                    labels.append(("node", account, int(bad), step + 1))
    labels += [("node", f"cleared-{n}", 0, 5 if n < 6 else 0) for n in range(60)]
    labels += [("node", f"cleared-{n}", 1, 10) for n in range(6)]
    recording = recording_of(edges, sorted(labels, key=lambda each: each[3]))
    config = config_of(STEPS, stream={"task": "node"}, train={"scorer": "trees", "split": "12/5"})
    scores = scores_of(recording, config, fit(recording, config)).to_pylist()
    last = {each["id"]: each["alert"] for each in scores if each["window"] == 23}
    assert [last[f"cleared-{n}"] for n in range(6, 60)] == [True] * 6 + [False] * 48


@pytest.mark.parametrize(
    ("labels", "expected", "in_history"),
    [
        ([(1, 2)], "1.", [(1, 2)]),
        ([(1, 150)], "1.", []),  # past the horizon, and waiting when the id comes again
        ([(0, 202)], ".0", [(0, 202)]),
        ([(1, 150), (0, 202)], "10", [(0, 202)]),
        ([(1, 2), (None, 202)], "1.", [(1, 2)]),
        ([(1, 192)], ".1", [(1, 201)]),  # dated by the day
        ([(1, 400)], ".1", []),
    ],
)
def test_a_label_is_about_one_of_the_edges_that_share_an_id(labels, expected, in_history):
    config = config_of(window={"length": "1h"}, history={"label_horizon": "4d"})
    start = config.spec.start(0)
    recording = recording_of(
        # The second is only a repeat.
        [("x", "a", "b", start + hours * HOUR, None) for hours in (0, 90, 200)],
        [("edge", "x", label, start + hours * HOUR) for label, hours in labels],
    )
    assert targets(recording, config) == expected
    steps = map(history_for(config).advance, recording.windows(config.spec))
    applied = [row for each in steps for row in each.context.applied_labels.to_pylist()]
    applied = [(row["label"], row["applied_window"]) for row in applied]
    assert [each for each in applied if each[0] is not None] == in_history


def test_a_log_that_follows_a_stream_stays_bounded():
    log = LabelLog()
    for window in range(1_000):
        log.forget_before(window - 9)
        log.add(np.array([(window, window, window, 1)], LABEL))
        assert len(log) <= 30
    assert log.find(np.arange(1_000, dtype=np.uint64))[0].tolist() == list(range(990, 1_000))
