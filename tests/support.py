"""Small streams and configs for tests."""

import json
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from deftstream.pipeline.benchmarks import harness
from deftstream.pipeline.config import Rule, merge, to_config
from deftstream.pipeline.engine import (
    History,
    Model,
    Policy,
    PolicyDefinition,
    TrainingRows,
    replay,
    row_keys,
)
from deftstream.pipeline.lifecycle.evaluation import offline
from deftstream.pipeline.maintenance import Backfill
from deftstream.pipeline.state.catalog import STATE_COMPONENTS
from deftstream.streams.datasets import Recording
from deftstream.streams.records import DAY, Batch, columns

SMALL = {
    "model": {"hidden": 12, "attention_heads": 2, "filter_heads": 3},
    "train": {"epochs": 3, "scorer": "deft"},
    "arrival": {"rounds": 30, "learning_rate": 0.3},
}
STEPS = {"edges": {"message": {"time_unit": "step"}}}


def aggregate(name, by, how, of, over):
    """One table of `[[aggregates]]`."""
    return {"name": name, "by": by, "how": how, "of": of, "over": over}


def config_of(*layers, **sections):
    return to_config(merge(*layers, sections), "the test")


def policy_of(config, *rules, **lists):
    """Each rule is a `Rule`, or a condition on which to review."""
    rules = [Rule(f"r{n}", r, "review") if isinstance(r, str) else r for n, r in enumerate(rules)]
    return Policy(PolicyDefinition.of(rules, lists, config), config)


def config_for(recording, **sections):
    return config_of(SMALL, recording.preset, sections)


def fit(recording, config):
    """A model for which its windows are `in_sample` whole, as if no label had come too late."""
    model = harness.fit(recording, config)
    history, fitted = History(config.history_config, config.task), model.metadata.fitted
    keys = (
        (context.window.index, row_keys(context, by_id=recording.own_ids))
        for context in replay(history, recording.windows(config.spec), fitted)
    )
    return replace(model, training_rows=TrainingRows.of(keys, fitted.start))


def reloaded(model, config):
    """As the registry would give it, with the digest of its files."""
    return Model.load(model.files(), model.version, config)


def scores_of(recording, config, model):
    return pa.concat_tables(each.scores for each in offline.score(recording, config, model))


def history_for(config):
    """With every kind of state component."""
    return History(config.history_config, config.task, STATE_COMPONENTS)


def last_context(recording, config):
    *_, last = map(history_for(config).advance, recording.windows(config.spec))
    return last.context


def backfill(archive, recording, config, model, **options):
    job = Backfill(archive, config, model)
    list(job.run(recording, **options))
    return job.loaded


def stream_into(archive, recording, config, model, windows_at_once=5):
    """As a worker would have, alerts included. Returns them."""
    job = Backfill(archive, config, model, alerts=True, windows_at_once=windows_at_once)
    return pa.concat_tables(work.alerts for work in job.run(recording, close_all=True)).to_pylist()


def until(recording, config, window):
    """The part of a recording that comes before a window."""
    end = config.spec.start(window)
    edges = recording.edges.filter(pc.field("time") < end)
    return replace(
        recording, edges=edges, labels=recording.labels.filter(pc.field("known_at") < end)
    )


def by_account(recording):
    """The same payments as a stream of accounts, of which those that made a fraud are illicit."""
    edges = recording.edges.append_column("label", recording.labels["label"])
    payers = edges.group_by("src", use_threads=False).aggregate([("label", "max")])
    labels = columns.build(
        "labels",
        kind=pa.repeat("node", len(payers)),
        id=payers["src"],
        label=payers["label_max"],
        known_at=pa.repeat(pc.min(edges["time"]).as_py() + 9 * DAY, len(payers)),
    )
    preset = merge(recording.preset, {"stream": {"task": "node"}})
    return replace(recording, labels=labels, preset=preset)


def has_scores(checkpoint):
    return "scores" in json.loads(checkpoint)["tables"]


def register(registry, model):
    with registry.run("a test", {}) as run:
        return registry.register(run, model, {})


def table(kind, names, rows):
    return columns.build(kind, **{name: [row[n] for row in rows] for n, name in enumerate(names)})


def recording_of(edges=(), labels=(), nodes=()):
    """Edges are (id, src, dst, time, amount), labels (kind, id, label, known_at), and nodes
    (id, time, numbers)."""
    return Recording(
        "by hand",
        table("edges", ["id", "src", "dst", "time", "amount"], edges),
        table("labels", ["kind", "id", "label", "known_at"], labels),
        table("nodes", ["id", "time", "numbers"], nodes),
    )


def edge(id, time, **fields):
    return {"id": id, "src": "a", "dst": "b", "time": time, **fields}


def as_bytes(record):
    return json.dumps(record).encode() if isinstance(record, dict) else record


def batch(records, topic="edges", partition=0, first=0):
    return Batch(topic, partition, range(first, first + len(records)), list(map(as_bytes, records)))
