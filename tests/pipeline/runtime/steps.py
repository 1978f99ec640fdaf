"""Fills an archive commit by commit, with no broker, and verifies it."""

import pyarrow.compute as pc

from deftstream.pipeline.runtime.checkpointing import CheckpointedEngine
from deftstream.pipeline.runtime.pending_commit import PendingCommit
from deftstream.pipeline.runtime.verify import Verifier
from deftstream.pipeline.scoring.active_models import ServedModel
from deftstream.streams.windowing.intake import Progress
from deftstream.streams.windowing.windower import Windower

# Trees have no evolving state, so their scores show whether the features are right.
TREES = {"train": {"scorer": "trees"}, "trees": {"rounds": 10}}


def step(archive, config, model, recording, start, stop):
    """As a new process: resume, take in the records of a span of time, and stage a commit."""
    last = archive.last()
    writer, windower = (
        CheckpointedEngine(archive, config, model and ServedModel(model)),
        Windower(config.spec),
    )
    if last:
        windower.close(last.progress.first_open)
        writer.resume(last, windower)
    for kind, time in (("edges", pc.field("time")), ("labels", pc.field("known_at"))):
        windower.add(
            kind,
            windower.place(kind, getattr(recording, kind).filter((time >= start) & (time < stop))),
        )
    outcomes = [writer.engine.step(each) for each in windower.close(config.spec.index(stop))]
    return writer.stage(PendingCommit(outcomes), Progress({}, windower.first_open), windower)


def fill(archive, config, model, recording, windows):
    """One commit for each window."""
    for n in windows:
        bounds = map(config.spec.start, (n, n + 1))
        archive.publish(commit := step(archive, config, model, recording, *bounds))
    return commit


def differences(archive, config, models, windows=range(20)):
    verifier = Verifier(config, models.__getitem__)
    list(verifier.check(archive, windows))
    assert verifier.report.windows
    return verifier.report.differences
