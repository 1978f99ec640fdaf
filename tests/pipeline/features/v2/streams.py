"""Hand-made and random streams, and what set 2 says of them."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from deftstream.pipeline.features import Glossary, feature_set_for
from deftstream.streams.records import DAY, columns
from tests.support import config_of, history_for, last_context, recording_of

HOUR = DAY // 24
MINUTE = HOUR // 60
DEVICES = {"edges": {"links": ["device"]}}


def payments(*edges, labels=(), devices=None):
    """Edges are (src, dst, time, amount), with their positions as ids. Labels are (position, label,
    known_at)."""
    rows = [(f"{n:04}", *each) for n, each in enumerate(edges)]
    made = recording_of(rows, [("edge", f"{n:04}", *rest) for n, *rest in labels])
    if devices is None:
        return made
    fields = {name: made.edges[name] for name in ("id", "src", "dst", "time", "amount")}
    links = columns.by_row([pa.array(devices, pa.string())])
    return replace(made, edges=columns.build("edges", **fields, links=links))


def random_payments(seed, count=400, accounts=25, days=6):
    """With ties, loops and hubs, and labels that are corrected and withdrawn within hours."""
    rng = np.random.default_rng(seed)
    ends = (rng.random((count, 2)) ** 2 * accounts).astype(int).astype(str).tolist()
    times = np.sort(rng.integers(days * 48, size=count)) * (HOUR // 2)
    amounts = rng.choice([100, 97, 95, 20, 3.5], count)
    labels = [
        (n, rng.choice([0, 1, 1, None]), int(times[n] + delay))
        for n in range(count)
        for delay in np.cumsum(rng.integers(1, 60, rng.integers(3))) * (HOUR // 2)
    ]
    devices = [None if n == 0 else f"d{n}" for n in rng.integers(6, size=count)]
    edges = [(*pair, int(t), float(a)) for pair, t, a in zip(ends, times, amounts, strict=True)]
    return payments(*edges, labels=sorted(labels, key=lambda each: each[2]), devices=devices)


def by_window(recording, config, columns_of, id="v2"):
    """Some columns of every window with edges, joined."""
    feature_set, history = feature_set_for(config, id), history_for(config)
    contexts = (history.advance(each).context for each in recording.windows(config.spec))
    parts = [columns_of(feature_set, each) for each in contexts if len(each.graph.src)]
    return {name: np.concatenate([each[name] for each in parts]) for name in parts[0]}


def at_arrival(recording, window="1d", **sections):
    config = config_of(sections, window={"length": window})

    def columns_of(features, context):
        names = features.column_names
        every = [f"{end}.{name}" for end in ("src", "dst") for name in names["nodes"]]
        return dict(
            zip(every + names["edges"], features.compute(context).rows("edge").T, strict=True)
        )

    return by_window(recording, config, columns_of, "v2-arrival")


def at_close(recording, window="1d", **sections):
    config = config_of(sections, window={"length": window})
    return by_window(recording, config, lambda features, each: features.edge_columns(each))


def said(recording, **sections):
    """Each feature of the last edge in words, by its reason code."""
    config = config_of(sections)
    feature_set, context = feature_set_for(config, "v2"), last_context(recording, config)
    [row] = feature_set.compute(context).rows("edge", slice(-1, None)).tolist()
    features = Glossary(feature_set).features
    return {each.code: each.sentence(each.format(row), "") for each in features}
