"""The `sample` command."""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import msgspec
import typer

from .options import (
    DEFAULT_HOME,
    HomeOption,
    JsonOption,
    LabelsOption,
    latest_accepted_time,
    open_home,
    open_initialised,
    with_labels,
)
from .terminal import show, table

if TYPE_CHECKING:
    from ...streams.kafka.cluster import Cluster
    from ...streams.records.columns import Input
    from ..config.config import Config
    from ..config.home import Home
    from ..config.reading import Settings

_EXAMPLES, _FIRST_ROWS = 5, 10


def sample(
    file: Annotated[
        Path | None,
        typer.Argument(
            metavar="[FILE]", exists=True, help="A file of your own. Left out: the topics."
        ),
    ] = None,
    labels: LabelsOption = None,
    home_dir: HomeOption = DEFAULT_HOME,
    as_json: JsonOption = False,
) -> None:
    """Show how a file's first rows, or each input topic's newest messages, are read.

    It changes nothing. With no config in the home, a file is read as `init` would guess.
    """
    overrides = with_labels(file and str(file), labels)
    if file:
        report = _file_report(open_home(home_dir), file, overrides)
        show(report, as_json, _describe_file(report))
    else:
        _sample_topics(home_dir, as_json)


def _file_report(home: "Home", path: Path, overrides: "Settings") -> dict[str, Any]:
    from ..runtime.sources.first_rows import first_edges, first_labels
    from ..runtime.sources.homes import config_to_try
    from ..runtime.sources.reading import open_file_source

    config, notes = config_to_try(home, path, overrides)
    source = open_file_source(path, config)
    return {
        "file": str(path),
        **{kind: source.count(kind) for kind in ("edges", "labels")},
        "skipped": source.skipped,
        "examples": first_edges(source, config, _FIRST_ROWS),
        "label_examples": first_labels(source, config, _FIRST_ROWS),
        "notes": notes,
    }


def _describe_file(report: dict[str, Any]) -> str:
    paragraphs = []
    for kind, examples in (("edges", report["examples"]), ("labels", report["label_examples"])):
        if examples:
            heading = f"The first {len(examples)} of {report[kind]:,} {kind}, in order of time:"
            paragraphs += [heading, _table(examples)]
        else:
            paragraphs.append(f"There are no {kind}.")
    return "\n\n".join(filter(None, [*paragraphs, "\n".join(report["notes"])]))


def _sample_topics(home_dir: Path, as_json: bool) -> None:
    from ..runtime.brokers import cluster_for

    home, config = open_initialised(home_dir, migrate=False)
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
    notes += dict.fromkeys(f"Scored without its amount: {each}" for each in decoded.unpriced)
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
        lines += ["", _table(examples), ""]
    return "\n".join(lines + report["notes"]).rstrip()


def _table(records: list[dict[str, Any]]) -> str:
    """A table of records, in which each feature and each link has a column."""
    rows = []
    for record in records:
        groups = [each for each in record.values() if isinstance(each, dict)]
        row = {name: value for name, value in record.items() if not isinstance(value, dict)}
        rows.append(
            row | {name: v for each in groups for name, v in each.items() if name not in row}
        )
    names = list({name: None for row in rows for name in row})
    return table(names, [[row.get(name) for name in names] for row in rows])
