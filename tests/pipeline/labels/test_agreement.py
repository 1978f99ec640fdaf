"""History, training, quality, the monitor, `explain` and the console agree on every row's label.

The streams are random, with few ids, so they are full of corrections, withdrawals, ties, late
arrivals and reused ids. The rule is restated here as plain loops.
"""

from contextlib import closing
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pytest

from deftstream.models.core import UNLABELLED
from deftstream.pipeline.archive import Archive, labelled_as_of
from deftstream.pipeline.checkpoints import CheckpointedEngine, PendingCommit
from deftstream.pipeline.engine import ServedModel, replay
from deftstream.pipeline.labels import Maturity
from deftstream.pipeline.lifecycle.monitoring import (
    LabelledScores,
    MatureWindows,
    Monitor,
    scored_windows,
)
from deftstream.pipeline.lifecycle.training import ArchiveTrainingSource, ground_truth
from deftstream.pipeline.services.console import Index
from deftstream.streams.ingest import Progress
from deftstream.streams.windowing import NEVER, Windower
from tests.support import STEPS, config_of, fit, recording_of, table

START, STOP, HORIZON, LEAD = 100, 124, 3, 2  # the model is fitted on earlier windows


@dataclass(frozen=True, order=True)
class Label:
    known_at: int
    window: int
    offset: int
    id: str
    label: int | None


def alerting_model(config):
    edges = [(f"{t}-{n}", f"a{t}-{n}", "b", t, 1.0 + n) for t in range(12) for n in range(8)]
    column = 0 if config.task == "edge" else 1
    labels = [(config.task, each[column], n % 2, each[3] + 1) for n, each in enumerate(edges)]
    model = fit(recording_of(edges, labels), config)
    point = replace(model.detector.operating_point, threshold=0.0)
    return replace(model, detector=replace(model.detector, operating_point=point))


def run_stream(archive, config, rng, on_commit):
    """Returns the labels that it sent."""
    engine = CheckpointedEngine(archive, config, ServedModel(alerting_model(config)))
    windower, pending, sent = Windower(config.spec, START), PendingCommit(), []
    for now in range(START, STOP):
        edges = [
            (f"{n}", f"{n}", f"{n}", now - rng.choice([0, 0, 0, 3]), 1.0)
            for n in rng.choice(60, 12, replace=False)
        ]
        windower.add("edges", windower.place("edges", recording_of(edges).edges))
        for _ in range(12):
            known_at = now - int(rng.choice([0, 0, 1, 2, 6]))
            label = [0, 0, 1, 1, None][rng.integers(5)]
            sent.append(Label(known_at, now, len(sent), str(rng.integers(60)), label))
        rows = [(config.task, it.id, it.label, it.known_at, it.offset) for it in sent[-12:]]
        labels = table("labels", ["kind", "id", "label", "known_at", "offset"], rows)
        windower.add("labels", windower.place("labels", labels))
        pending.results += map(engine.engine.step, windower.close(now + 1))
        if now % 3 == 0:
            archive.publish(engine.stage(pending, Progress({}, now + 1), windower))
            pending = PendingCommit()
            on_commit()
    return sorted(sent)


def labels_of_edge(edge, edges, labels):
    def owner(label):
        fitting = [
            it for it in edges if it["id"] == label.id and it["time"] - LEAD <= label.known_at
        ]
        remembered = [it for it in fitting if label.window <= it["window"] + HORIZON]
        return remembered[0] if remembered else fitting[-1] if fitting else None

    return [each for each in labels if each.id == edge["id"] and owner(each) == edge]


def expected_for_account(row, labels):
    """The row's target, and what its alert shows."""
    own, window = [each for each in labels if each.id == row["id"]], row["window"]
    clearances = [
        each
        for n, each in enumerate(own)
        if each.label == 0
        and each.known_at > window
        and not any(it.label is None for it in own[n + 1 :])
        and not any(it.label == 1 and it.known_at <= each.known_at + 1 for it in own[n + 1 :])
    ]
    if not own:
        return None, None
    holding = (clearances or own)[-1]
    shown = None if holding.label == 0 and not clearances else holding.label
    given_away = holding.window <= window or last(own, window) == 1
    return None if given_away else holding.label, shown


def last(labels, window=STOP):
    return next((each.label for each in reversed(labels) if each.window <= window), None)


def as_list(codes):
    return [None if each == UNLABELLED else each for each in codes.tolist()]


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("task", ["edge", "node"])
def test_every_reader_of_labels_agrees(task, seed, tmp_path):
    config = config_of(
        STEPS,
        stream={"task": task},
        history={"label_horizon": HORIZON},
        train={"scorer": "trees"},
        trees={"rounds": 2},
    )
    archive = Archive(str(tmp_path / "archive"), config.axis)
    monitor = Monitor(archive, config, lambda _: None, NEVER)
    with closing(Index(archive, config, tmp_path)) as index:

        def follow():
            index.refresh()
            list(monitor.catch_up())

        labels = run_stream(archive, config, np.random.default_rng(seed), follow)
        with index.transaction() as cursor:
            alerts = {
                (it["id"], it["window"]): it["label"] for it in cursor.rows("FROM labelled_alerts")
            }

    commits = list(archive.commits(archive.last()))
    scores = pa.concat_tables(archive.rows(commit, "scores") for commit in commits)
    rows = scores.select(["id", "window", "time"]).to_pylist()
    if task == "edge":
        about = [labels_of_edge(row, rows, labels) for row in rows]
        targets = shown = list(map(last, about))
    else:
        targets, shown = map(
            list, zip(*(expected_for_account(row, labels) for row in rows), strict=True)
        )
    assert min(map(targets.count, (0, 1, None))) > 15

    assert [alerts[row["id"], row["window"]] for row in rows] == shown

    source = ArchiveTrainingSource.open(archive, config)
    truth = ground_truth(source, config, Maturity.of(config))
    contexts = list(replay(source.history(config, []), source.windows()))

    def by_row(of_context):
        found = {
            (id, each.window.index): code
            for each in contexts
            for id, code in zip(
                each.subjects()["id"].to_pylist(), as_list(of_context(each)), strict=True
            )
        }
        return [found[row["id"], row["window"]] for row in rows]

    assert by_row(lambda context: truth.example(context, None).y) == targets

    windows = [each for commit in commits for each in scored_windows(archive, commit)]
    labelled = [each for each in targets if each is not None]
    for truth in (MatureWindows.of(archive, config, STOP).truth, monitor._truth):
        assert LabelledScores.look_up(windows, truth).labels.tolist() == labelled

    if task == "node":
        assert by_row(lambda context: context.accounts["label"]) == [
            last([each for each in labels if each.id == row["id"]], row["window"]) for row in rows
        ]
        return
    # History takes only the labels that come within the horizon of their edge, either way.
    held = labelled_as_of(archive, range(len(commits)), scores, STOP, horizon=HORIZON)
    held = held["label"].to_pylist()
    timely = [
        n
        for n, row in enumerate(rows)
        if all(abs(each.window - row["window"]) <= HORIZON for each in about[n])
    ]
    assert len(timely) > len(rows) / 2
    assert [held[n] for n in timely] == [targets[n] for n in timely]
