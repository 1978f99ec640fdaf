"""The `sample` command."""

from collections import Counter
from dataclasses import replace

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
    from ..operations import mapping_checks
    from ..runtime.brokers import cluster_for
    from ..runtime.codecs import encoder_for

    home, config = open_initialised(home_dir)
    topic = config.topic_names.edges
    values = mapping_checks.newest_messages(cluster_for(home, config), config)
    decoded = mapping_checks.decode_edges(values, config, latest_accepted_time(config))
    native_encoder = replace(encoder_for(config), mapping=FieldMapping())
    edges = [
        msgspec.json.decode(each) for each in native_encoder.inputs("edges", decoded.rows[-5:])
    ]
    rejections = Counter((each.reason, each.detail) for each in decoded.rejected).most_common(5)
    notes = [f"Rejected {count} as {reason}: {detail!r}" for (reason, detail), count in rejections]
    notes += mapping_checks.mapping_warnings(decoded.rows, config)
    if (mismatch := mapping_checks.find_prefix_mismatch(decoded.rows, config)) and mismatch.ongoing:
        notes.append(str(mismatch))

    counts = {
        "messages": len(values),
        "edges": len(decoded.rows),
        "rejected": len(decoded.rejected),
    }
    lines = [f"{len(decoded.rows)} of the newest {len(values)} messages in {topic} are edges."]
    if edges:
        names = ["id", "src", "dst", "time", "amount", "features"]
        if config.edges.links:
            names.append("links")
        lines += ["", table(names, [[each.get(name) for name in names] for each in edges]), ""]
    show(counts | {"examples": edges, "notes": notes}, as_json, "\n".join(lines + notes).rstrip())
