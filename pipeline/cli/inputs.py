"""The commands that set a home up for its input: `init` and `sample`."""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import msgspec
import typer

from ...streams.errors import ConfigError
from .options import (
    DEFAULT_HOME,
    SOURCES,
    HomeOption,
    JsonOption,
    LabelsOption,
    latest_accepted_time,
    open_home,
    open_initialised,
    with_labels,
)
from .terminal import log, show, table

if TYPE_CHECKING:
    from ...streams.kafka import Cluster
    from ...streams.records import Input
    from ..config import Config, Home, Settings
    from ..sources import Hints


def _option(metavar: str, text: str) -> Any:
    return typer.Option(metavar=metavar, help=text)


def _column(text: str) -> Any:
    return _option("COLUMN", text)


def init(
    source: Annotated[
        str | None,
        typer.Argument(
            metavar="[SOURCE]", help=f"{SOURCES} Left out: a config to fill in by hand."
        ),
    ] = None,
    window: Annotated[str | None, _option("LENGTH", "Such as 1h or 7d, or steps.")] = None,
    task: Annotated[
        Literal["edge", "node", "link"] | None, typer.Option(help="What to score.")
    ] = None,
    src: Annotated[str | None, _column("The account that pays.")] = None,
    dst: Annotated[str | None, _column("The account that is paid.")] = None,
    time: Annotated[str | None, _column("The time, or the date.")] = None,
    time_of_day: Annotated[str | None, _column("Where --time is only the date.")] = None,
    id: Annotated[str | None, _column("The transaction's id.")] = None,
    zone: Annotated[str | None, _column("Each time's zone.")] = None,
    amount: Annotated[str | None, _column("The amount, or the debits.")] = None,
    credit: Annotated[str | None, _column("The credits, which --dst pays to --src.")] = None,
    direction: Annotated[str | None, _column("DBIT if --src pays, CRDT if it is paid.")] = None,
    negative: Annotated[
        Literal["refund", "debit", "payment"] | None,
        typer.Option(help="What a negative amount is. With debit, a positive one is a credit."),
    ] = None,
    features: Annotated[list[str] | None, _option("A,B", "More columns for the model.")] = None,
    categories: Annotated[
        list[str] | None, _option("A,B", "The same, for numbers that are codes.")
    ] = None,
    links: Annotated[
        list[str] | None, _option("A,B", "Columns that tie payments together, such as a device.")
    ] = None,
    src_prefix: Annotated[str | None, _option("TEXT", "Goes before each payer's id.")] = None,
    dst_prefix: Annotated[str | None, _option("TEXT", "Goes before each payee's id.")] = None,
    label: Annotated[str | None, _column("The label, here or in --labels.")] = None,
    labels: LabelsOption = None,
    account_labels: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", exists=True, help="Confirmed and cleared accounts, with dates."
        ),
    ] = None,
    accounts: Annotated[
        Path | None,
        typer.Option(metavar="FILE", exists=True, help="Your own accounts, with their features."),
    ] = None,
    label_id: Annotated[str | None, _column("What a label is about.")] = None,
    illicit: Annotated[list[str] | None, _option("A,B", "The labels that mean illicit.")] = None,
    known_at: Annotated[str | None, _column("When a label became known.")] = None,
    label_delay: Annotated[
        str | None, _option("LENGTH", "How late a label with no date is known.")
    ] = None,
    time_unit: Annotated[
        Literal["s", "ms", "us", "ns", "excel", "step"] | None,
        typer.Option(help="Of times that are numbers."),
    ] = None,
    timezone: Annotated[str | None, _option("ZONE", "Of times that name none.")] = None,
    date_order: Annotated[
        Literal["dmy", "mdy", "ymd"] | None, typer.Option(help="How to read 03/04/24.")
    ] = None,
    decimal: Annotated[Literal[".", ","] | None, typer.Option(help="The decimal mark.")] = None,
    amount_scale: Annotated[float | None, _option("X", "0.01 for amounts in cents.")] = None,
    minor_units: Annotated[
        bool | None,
        typer.Option(help="Amounts count each currency's minor unit: cents, yen, fils."),
    ] = None,
    encoding: Annotated[str | None, _option("NAME", "If not Unicode or Windows-1252.")] = None,
    currency: Annotated[str | None, _column("The amount's currency, with --rates.")] = None,
    rates: Annotated[
        list[str] | None, _option("EUR=1,GBP=1.17", "What a unit of each currency is worth.")
    ] = None,
    rates_file: Annotated[
        Path | None,
        typer.Option(metavar="FILE", exists=True, help="Rates with dates, which go before those."),
    ] = None,
    status: Annotated[str | None, _column("Pending, completed, declined and so on.")] = None,
    statuses: Annotated[
        list[str] | None, _option("05=declined,…", "What unusual words in --status mean.")
    ] = None,
    skip_bad_rows: Annotated[
        bool, typer.Option("--skip-bad-rows", help="Save unusable rows in the home, and go on.")
    ] = False,
    force: Annotated[bool, typer.Option("--force", help="Replace the config file.")] = False,
    home_dir: HomeOption = DEFAULT_HOME,
    as_json: JsonOption = False,
) -> None:
    """Write a commented deftstream.toml for a source.

    A file's columns are guessed, unless they are named here. Name '' for none, and A+B to join two.
    """
    from ...streams.datasets import users_file
    from ..sources import Hints

    home = open_home(home_dir)
    hints = Hints.of_flags(
        home,
        **{"id": id, "src": src, "dst": dst, "src_prefix": src_prefix, "dst_prefix": dst_prefix},
        **{"time": time, "time_of_day": time_of_day, "time_unit": time_unit, "timezone": timezone},
        **{"date_order": date_order, "decimal": decimal, "encoding": encoding},
        **{"amount": amount, "amount_scale": amount_scale, "currency": currency},
        **{"credit": credit, "direction": direction, "negative": negative},
        **{"zone": zone, "minor_units": minor_units, "status": status},
        statuses={w: s for w, _, s in (each.rpartition("=") for each in _items(statuses))} or None,
        rates_file=rates_file,
        **{"label": label, "label_id": label_id, "known_at": known_at, "label_delay": label_delay},
        labels=labels and str(labels.absolute()),
        account_labels=account_labels,
        accounts=accounts,
        illicit=_items(illicit) or None,
        features=_items(features),
        categories=_items(categories),
        links=_items(links),
        rates=dict(map(_rate, _items(rates))),
        window=window,
        task=task,
        skip_bad_rows=skip_bad_rows,
    )
    if source is None:
        _for_topics(home, hints, force)
        text = (
            f"Wrote {home.config_file}. Fill in [kafka], [topics] and [edges.message], and try "
            "them with `deftstream sample`."
        )
        show({"config": str(home.config_file)}, as_json, text)
        return
    if path := users_file(source):
        report = _for_file(home, path, hints, force)
    else:
        report = _for_dataset(home, source, hints, force)
    report = {"config": str(home.config_file), "source": source, **report}
    show(report, as_json, _describe_home(report))


def _for_topics(home: "Home", hints: "Hints", force: bool) -> None:
    """Write the config for a stream that starts from its topics, with no file."""
    from ..config import merge

    if hints.describes_files:
        raise ConfigError("The flags that describe a file's columns need a file as SOURCE.")
    named = {"features": hints.features, "categories": hints.categories, "links": hints.links}
    edges = {key: names for key, names in named.items() if names}
    edges = edges | {"normalise_ids": hints.normalise_ids}
    chosen = {"window": {"length": hints.window}, "stream": {"task": hints.task}, "edges": edges}
    home.write_config(merge(chosen), replace=force)


def _for_dataset(home: "Home", name: str, hints: "Hints", force: bool) -> dict[str, Any]:
    """Write the config for a dataset, and return what to report."""
    from ...streams.datasets import open_source
    from ..sources import initialise

    recording = open_source(name)
    if any([hints.describes_files, hints.features, hints.categories, hints.links]):
        raise ConfigError(f"{name} is a dataset, and takes only --window and --task.")
    overrides = {"window": {"length": hints.window}, "stream": {"task": hints.task}}
    chosen = initialise(home, recording, overrides, replace=force)
    config = home.config()
    if config.stream.task not in ["link", *recording.labels["kind"].unique().to_pylist()]:
        log.warning("%s has no labels on %ss to train on", name, config.stream.task)
    counts = {kind: recording.count(kind) for kind in ("edges", "nodes", "labels")}
    return counts | {"windows": len(recording.span(config.spec)), "settings": chosen}


def _for_file(home: "Home", path: Path, hints: "Hints", force: bool) -> dict[str, Any]:
    """Guess a file's columns, write its config, and return what to report."""
    from ..sources import guess

    guessed = guess(path, hints)
    home.write_config(guessed.settings, replace=force)
    config = home.config()
    export = guessed.export
    return {kind: export.count(kind) for kind in ("edges", "nodes", "labels")} | {
        "windows": len(export.span(config.spec)),
        "times": list(map(config.axis.format_one, export.bounds)),
        "settings": guessed.settings,
        "skipped": export.skipped,
        "ignored": guessed.ignored,
        "notes": guessed.notes,
    }


def _describe_home(report: dict[str, Any]) -> str:
    from ...streams.ingest.files import listed

    names = ("edges", "nodes", "labels", "windows")
    counts = ", ".join(f"{report[name]:,} {name}" for name in names if report[name])
    times = ", from {} to {}".format(*report["times"]) if "times" in report else ""
    ignored = [
        f"Ignored in {file}: {listed(columns)}."
        for file, columns in report.get("ignored", {}).items()
        if columns
    ]
    if ignored:
        ignored.append("A column may give the label away, so only --features makes it a feature.")
    paragraphs = [
        f"Wrote {report['config']} for {report['source']}: {counts}{times}.",
        table(["setting", "value"], sorted(_flatten(report["settings"]))),
        "\n".join(ignored),
        "\n".join(report.get("notes", ())),
    ]
    return "\n\n".join(filter(None, paragraphs))


def _rate(text: str) -> tuple[str, float]:
    currency, _, rate = text.partition("=")
    try:
        return currency.strip(), float(rate)
    except ValueError:
        raise ConfigError(f"--rates {text} must look like EUR=1,GBP=1.17.") from None


def _items(lists: list[str] | None) -> list[str]:
    """The values of an option that may be repeated, each time with a comma-separated list."""
    return [item.strip() for each in lists or () for item in each.split(",") if item.strip()]


def _flatten(settings: "Settings", prefix: str = "") -> list[tuple[str, Any]]:
    rows = []
    for key, value in settings.items():
        if isinstance(value, dict):
            rows += _flatten(value, f"{prefix}{key}.")
        else:
            rows.append((prefix + key, ", ".join(value) if isinstance(value, list) else value))
    return rows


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
    from ..sources import config_to_try, first_edges, first_labels, open_file_source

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
    from ..sources import cluster_for

    home, config = open_initialised(home_dir, migrate=False)
    cluster, inputs = cluster_for(home, config), config.input_topics
    # The stream's own side topics may be yet to be made. Any other that is missing is an error.
    wanted = {*cluster.count_partitions(*inputs), *config.users_topics, config.topic_names.edges}
    reports = [_report(cluster, config, t, kind) for t, kind in inputs.items() if t in wanted]
    edges = reports[0]
    result = {name: edges[name] for name in ("messages", "rejected", "examples", "notes")}
    result |= {"edges": edges["records"], "topics": reports}
    show(result, as_json, "\n\n".join(map(_describe_sample, reports)))


def _report(cluster: "Cluster", config: "Config", topic: str, kind: "Input") -> dict[str, Any]:
    from ...streams.ingest.serde import Encoder
    from ..services.operations import FieldPresence, mapping_checks
    from ..sources import decoder_for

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


def _describe_sample(report: dict[str, Any]) -> str:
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
