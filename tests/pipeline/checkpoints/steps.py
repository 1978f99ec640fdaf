"""Fills an archive commit by commit, with no broker, and verifies it."""

import pyarrow.compute as pc

from deftstream.pipeline.checkpoints import CheckpointedEngine, PendingCommit
from deftstream.pipeline.engine import ServedModel
from deftstream.pipeline.maintenance import Verifier
from deftstream.streams.ingest import Progress
from deftstream.streams.windowing import Windower

# Trees have no evolving state, so their scores show whether the features are right.
TREES = {"train": {"scorer": "trees"}, "trees": {"rounds": 10}}


def _resumed(archive, config, model):
    writer = CheckpointedEngine(archive, config, model and ServedModel(model))
    windower = Windower(config.spec)
    if last := archive.last():
        windower.close(last.progress.first_open)
        writer.resume(last, windower)
    return writer, windower


def step(archive, config, model, recording, start, stop):
    """As a new process: resume, take in the records of a span of time, and stage a commit."""
    writer, windower = _resumed(archive, config, model)
    for kind, time in (("edges", pc.field("time")), ("labels", pc.field("known_at"))):
        windower.add(
            kind,
            windower.place(kind, getattr(recording, kind).filter((time >= start) & (time < stop))),
        )
    outcomes = [writer.engine.step(each) for each in windower.close(config.spec.index(stop))]
    return writer.stage(PendingCommit(outcomes), Progress({}, windower.first_open), windower)


def fill(archive, config, model, recording, windows):
    """One commit for each window, each by a new process."""
    for n in windows:
        bounds = map(config.spec.start, (n, n + 1))
        archive.publish(commit := step(archive, config, model, recording, *bounds))
    return commit


def write(archive, config, model, recording, windows, *, compacting=False):
    """The same by one process, which is quicker."""
    writer, windower = _resumed(archive, config, model)
    for window in recording.windows(config.spec):
        if window.index in windows:
            work = PendingCommit([writer.engine.step(window)]), Progress({}, window.index + 1)
            if compacting:
                windower.close(window.index + 1)
                writer.commit(*work, windower)
            else:
                archive.publish(writer.stage(*work, windower))
    return archive.last()


def differences(archive, config, models, windows=range(20)):
    verifier = Verifier(config, models.__getitem__)
    list(verifier.check(archive, windows))
    assert verifier.report.windows
    return verifier.report.differences
