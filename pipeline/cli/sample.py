"""The `sample` command."""

from collections import Counter
from dataclasses import replace
from itertools import chain

import msgspec

from ...streams.serde.mapping import FieldMapping
from .options import (
    DEFAULT_HOME,
    HomeOption,
    JsonOption,
    latest_accepted_time,
    open_initialised,
)
from .terminal import show, table


def sample(home_dir: HomeOption = DEFAULT_HOME, as_json: JsonOption = False) -> None:
    """Show how the edge topic's newest messages decode. It changes nothing."""
    from ...streams.kafka.reading import read
    from ...streams.serde.decoding import Batch
    from ..operations.mapping_checks import mapping_warnings
    from ..runtime.brokers import cluster_for
    from ..runtime.codecs import decoder_for, encoder_for

    home, config = open_initialised(home_dir)
    topic, decoder = config.topic_names.edges, decoder_for(config)
    values = list(
        chain.from_iterable(read(cluster_for(home, config), topic, back=100, follow=False))
    )
    decoded = decoder.decode(
        "edges", Batch(topic, 0, range(len(values)), values), latest_accepted_time(config)
    )
    native = replace(encoder_for(config), mapping=FieldMapping())
    edges = [msgspec.json.decode(each) for each in native.inputs("edges", decoded.rows[-5:])]
    refusals = Counter((each.reason, each.detail) for each in decoded.rejected).most_common(5)
    notes = [f"Rejected {count} as {reason}: {detail!r}" for (reason, detail), count in refusals]
    notes += mapping_warnings(decoded.rows, config)

    counts = {
        "messages": len(values),
        "edges": len(decoded.rows),
        "rejected": len(decoded.rejected),
    }
    lines = [f"{len(decoded.rows)} of the newest {len(values)} messages in {topic} are edges."]
    if edges:
        names = ["id", "src", "dst", "time", "amount", "features"]
        lines += ["", table(names, [[each.get(name) for name in names] for each in edges]), ""]
    show(counts | {"examples": edges, "notes": notes}, as_json, "\n".join(lines + notes).rstrip())
