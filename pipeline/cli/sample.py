"""The `sample` command."""

from collections import Counter
from typing import TYPE_CHECKING, Any

import msgspec

from .options import (
    DEFAULT_HOME,
    HomeOption,
    JsonOption,
    latest_accepted_time,
    open_initialised,
)
from .terminal import show, table

if TYPE_CHECKING:
    from ...streams.kafka.cluster import Cluster
    from ...streams.records.columns import Input
    from ..config.config import Config

_EXAMPLES = 5


def sample(home_dir: HomeOption = DEFAULT_HOME, as_json: JsonOption = False) -> None:
    """Show how the newest messages of each input topic decode. It changes nothing."""
    from ..runtime.brokers import cluster_for

    home, config = open_initialised(home_dir)
    cluster, inputs = cluster_for(home, config), config.input_topics
    # The stream's own side topics may be yet to be made. Any other that is missing is an error.
    wanted = {*cluster.count_partitions(*inputs), *config.users_topics, config.topic_names.edges}
    reports = [_report(cluster, config, t, kind) for t, kind in inputs.items() if t in wanted]
    edges = reports[0]
    result = {name: edges[name] for name in ("messages", "rejected", "examples", "notes")}
    result |= {"edges": edges["records"], "topics": reports}
    show(result, as_json, "\n\n".join(map(_describe, reports)))


def _report(cluster: "Cluster", config: "Config", topic: str, kind: "Input") -> dict[str, Any]:
    from ...streams.serde.encoding import Encoder
    from ..operations import mapping_checks
    from ..operations.field_presence import FieldPresence
    from ..runtime.codecs import decoder_for

    batches, decoder = mapping_checks.newest_messages(cluster, topic), decoder_for(config)
    decoded = mapping_checks.decode_sample(batches, decoder, kind, latest_accepted_time(config))
    rows, encoder = decoded.rows, Encoder(config.axis, config.edge_features, config.node_features)
    rejections = Counter((each.reason, each.detail) for each in decoded.rejected).most_common(5)
    notes = [f"Rejected {count} as {reason}: {detail!r}" for (reason, detail), count in rejections]
    notes += mapping_checks.zone_warnings(decoder)
    if kind == "edges":
        (presence := FieldPresence(config)).observe(rows)
        notes += [*mapping_checks.mapping_warnings(rows, config), *presence.warnings().values()]
        if (mismatch := mapping_checks.find_prefix_mismatch(rows, config)) and mismatch.ongoing:
            notes.append(str(mismatch))
    return {
        "topic": topic,
        "input": kind,
        "messages": sum(len(batch.values) for batch in batches),
        "records": len(rows),
        "rejected": len(decoded.rejected),
        "examples": list(map(msgspec.json.decode, encoder.inputs(kind, rows[-_EXAMPLES:]))),
        "notes": notes,
    }


def _describe(report: dict[str, Any]) -> str:
    heading = "{records} of the newest {messages} messages in {topic} are {input}."
    lines = [(heading if report["messages"] else "{topic} has no messages.").format(**report)]
    if examples := report["examples"]:
        names = list({name: None for each in examples for name in each})
        lines += ["", table(names, [[each.get(name) for name in names] for each in examples]), ""]
    return "\n".join(lines + report["notes"]).rstrip()
