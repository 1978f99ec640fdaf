"""The `init` command."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from ...streams.errors import ConfigError
from .logs import log
from .options import DEFAULT_HOME, SOURCES, HomeOption, JsonOption, LabelsOption, open_home
from .terminal import show, table

if TYPE_CHECKING:
    from ..config.home import Home
    from ..config.reading import Settings
    from ..runtime.sources.guessing import Hints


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
    from ...streams.datasets.catalog import users_file
    from ..runtime.sources.guessing import Hints

    home = open_home(home_dir)
    hints = Hints.of_flags(
        home,
        **{"id": id, "src": src, "dst": dst, "src_prefix": src_prefix, "dst_prefix": dst_prefix},
        **{"time": time, "time_of_day": time_of_day, "time_unit": time_unit, "timezone": timezone},
        **{"date_order": date_order, "decimal": decimal, "encoding": encoding},
        **{"amount": amount, "amount_scale": amount_scale, "currency": currency},
        **{"credit": credit, "direction": direction, "negative": negative},
        **{"zone": zone, "minor_units": minor_units},
        **{"label": label, "label_id": label_id, "known_at": known_at, "label_delay": label_delay},
        labels=labels and str(labels.absolute()),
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
    show(report, as_json, _describe(report))


def _for_topics(home: "Home", hints: "Hints", force: bool) -> None:
    """Write the config for a stream that starts from its topics, with no file."""
    from ..config.reading import merge

    if hints.edges or hints.labels or hints.rates:
        raise ConfigError("The flags that describe a file's columns need a file as SOURCE.")
    named = {"features": hints.features, "categories": hints.categories, "links": hints.links}
    edges = {key: names for key, names in named.items() if names}
    edges = edges | {"normalise_ids": hints.normalise_ids}
    chosen = {"window": {"length": hints.window}, "stream": {"task": hints.task}, "edges": edges}
    home.write_config(merge(chosen), replace=force)


def _for_dataset(home: "Home", name: str, hints: "Hints", force: bool) -> dict[str, Any]:
    """Write the config for a dataset, and return what to report."""
    from ...streams.datasets.catalog import open_source
    from ..runtime.sources.homes import initialise

    recording = open_source(name)
    if any([hints.edges, hints.labels, hints.features, hints.categories, hints.links, hints.rates]):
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
    from ..runtime.sources.guessing import guess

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


def _describe(report: dict[str, Any]) -> str:
    from ...streams.files.table_reader import listed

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
