"""Fills an archive commit by commit, with no broker."""

import pyarrow.compute as pc

from deftstream.pipeline.archive.journal import Journal
from deftstream.pipeline.archive.work import Work
from deftstream.pipeline.serving import Serving
from deftstream.streams.windows.intake import Progress
from deftstream.streams.windows.windower import Windower


def step(archive, config, model, recording, start, stop):
    """As a new process: resume, take in the records of a span of time, and stage a commit."""
    last = archive.last()
    writer, windower = Journal(archive, config, model and Serving(model)), Windower(config.spec)
    if last:
        windower.close(last.progress.first_open)
        writer.resume(last, windower)
    for kind, time in (("edges", pc.field("time")), ("labels", pc.field("known_at"))):
        windower.add(
            kind,
            windower.place(kind, getattr(recording, kind).filter((time >= start) & (time < stop))),
        )
    outcomes = [writer.engine.step(each) for each in windower.close(config.spec.index(stop))]
    return writer.stage(Work(outcomes), Progress({}, windower.first_open), windower)


def fill(archive, config, model, recording, windows):
    """One commit for each window."""
    for n in windows:
        bounds = map(config.spec.start, (n, n + 1))
        archive.publish(commit := step(archive, config, model, recording, *bounds))
    return commit
