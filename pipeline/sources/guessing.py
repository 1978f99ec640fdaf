"""The settings for a user's file: those that `init` was given, and a guess at the rest."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from ...streams.errors import ConfigError
from ...streams.ingest.files import (
    FEW_ACCOUNTS,
    EdgeFile,
    Export,
    FileSource,
    Keys,
    TableSample,
    account_guessing,
    amount_guessing,
    guessing,
    label_guessing,
    vocabulary,
)
from ...streams.ingest.serde import plain
from ...streams.ingest.values import NumberParser
from ..config import Config, Settings, merge, to_config
from .hints import Hints
from .user_files import open_file_source
from .window_length import format_duration, window_length


@dataclass(frozen=True, slots=True)
class Guess:
    """The settings guessed for a user's file, with what to tell the user about them.

    Attributes:
        ignored: Each file's unused columns.
        notes: What the user should check.
        export: The file as it was read before its window and its prefixes were chosen.
    """

    settings: Settings
    ignored: dict[str, list[str]]
    notes: list[str]
    export: FileSource


def guess(export: Export, hints: Hints, labels: Export | None = None) -> Guess:
    """Guess the settings that `hints` leave open: from the columns, then from the edges.

    `labels` is read in place of the file of labels that the hints name.
    """
    settings, samples = _from_columns(export, hints, labels)
    settings = merge(settings, _chosen(_label_prefix(_config(settings))))
    whole = _WholeFile(open_file_source(export, _config(settings), labels), hints)
    whole.require_no_doubt(samples[0], _config(settings).edges.file)
    refinements = (whole.times, whole.values, whole.window, whole.accounts, _label_prefix)
    for refine in (*refinements, whole.labels, partial(_messages, samples[0])):
        settings = merge(settings, _chosen(refine(_config(settings))))
    hindsight = account_guessing.hindsight_in(whole.export, _config(settings).accounts)
    for name, why in hindsight.items():
        for key in settings["accounts"].keys() & {"features", "dates", "categories"}:
            settings["accounts"][key] = [each for each in settings["accounts"][key] if each != name]
        samples[-1].release(name)
        whole.notes.append(
            f"The accounts' {name} {why}, so it is left out. To use it, give each of its changes a "
            "dated row (accounts.known_at). If it never changes, list it under [accounts]."
        )
    ignored = {each.reader.path.name: each.unused for each in samples}
    notes = [note for each in samples for note in each.notes]
    return Guess(settings, ignored, notes + whole.notes, whole.export)


def _config(settings: Settings) -> Config:
    return to_config(settings, "The command line")


def _from_columns(
    export: Export, hints: Hints, of_labels: Export | None
) -> tuple[Settings, list[TableSample]]:
    only_encoding = merge({"edges": {"file": {"encoding": hints.edges.get("encoding")}}})
    encoding = _config(only_encoding).edges.file.encoding
    named = [*hints.edges.values(), *hints.labels.values(), *hints.features, *hints.categories]
    sample = TableSample(export, [*named, *hints.links], encoding)
    # Taken first, so that no other role is guessed for their columns.
    links = list(dict.fromkeys(sample.use(name, "--links") for name in hints.links))
    samples = [sample]
    labels = dict(hints.labels)
    if hints.task in ("edge", "node"):
        labels.setdefault("kind", hints.task)

    if "path" in labels:
        listing = TableSample(of_labels or Path(labels["path"]), named, encoding)
        samples.append(listing)
        edges = _edge_columns(sample, hints.edges)
        labels = label_guessing.label_columns(listing, labels)
        if labels.get("known_at") and hints.edges.get("zone") != "":
            labels["zone"] = guessing.zone_column(listing, labels["known_at"], may_refuse=False)
        is_fixed = "id" in hints.edges
        if shared := label_guessing.shared_id(listing, sample, edges, labels, is_fixed=is_fixed):
            sample.release(edges["id"])
            edges["id"] = sample.use(shared[1])
            labels |= {"id": listing.use(shared[0]), "kind": "edge"}
        else:
            labels |= label_guessing.label_subjects(listing, sample, edges, labels)
    else:
        labels = label_guessing.label_columns(sample, labels)
        edges = _edge_columns(sample, hints.edges)
        if labels.get("id") in (edges["src"], edges["dst"]):
            labels.setdefault("kind", "node")
        if labels.get("kind") == "node" and labels["label"]:
            labels.setdefault("id", edges["src"])

    accounts = {}
    if hints.account_labels:
        samples.append(TableSample(Path(hints.account_labels), [], encoding))
        accounts = label_guessing.account_columns(samples[-1], sample, edges)
        accounts["path"] = hints.account_labels

    table = {}
    if hints.accounts:
        samples.append(TableSample(Path(hints.accounts), [], encoding))
        table = account_guessing.account_columns(samples[-1], sample, edges) | {
            "path": hints.accounts
        }

    units, rates = amount_guessing.units(sample, edges, hints.rates)
    edges |= units
    features = guessing.features(sample, hints.features, hints.categories)
    verdict = {labels["label"], labels.get("known_at")} if "path" not in labels else set()
    for role, names in (("feature", features.numbers + features.categories), ("link", links)):
        if leaks := verdict.intersection(names):
            raise ConfigError(f"{leaks.pop()} gives the label away, so it cannot be a {role}.")
    if "time_unit" not in edges:
        steps = hints.window is None or hints.window.isdecimal()
        is_split = bool(edges.get("time_of_day"))
        edges["time_unit"] = (
            "auto" if is_split else guessing.time_unit(sample, edges["time"], steps=steps)
        )
    settings = {
        "stream": {"task": hints.task or labels.get("kind", "edge")},
        "window": {"length": hints.window},
        "edges": {
            "features": list(features.numbers),
            "categories": list(features.categories),
            "links": links,
            "normalise_ids": hints.normalise_ids or None,
            "rates": rates,
            "rates_file": hints.rates_file or None,
            "message": {"time_unit": "step" if edges["time_unit"] == "step" else None},
            "file": edges,
        },
        "labels": {"file": labels, "accounts": accounts},
        "accounts": table,
    }
    return _chosen(settings), samples


def _edge_columns(sample: TableSample, given: Keys) -> Keys:
    keys = guessing.named_columns(sample, given)
    keys = guessing.accounts_and_time(sample, keys | amount_guessing.debit_and_credit(sample, keys))
    keys |= amount_guessing.amount_columns(sample, keys, given)
    if "status" not in keys and (status := guessing.status_column(sample)):
        keys["status"] = status
    if "id" not in keys:
        keys["id"] = guessing.id_column(sample, keys.get("status", ""))
    return keys


def _messages(sample: TableSample, config: Config) -> Settings:
    """A row whose columns have deftstream's own names cannot be told from any other message."""
    file = config.edges.file
    if any(plain(getattr(file, name)) != name for name in ("src", "dst", "time")):
        return {}
    shared = ["date_order", "time_unit"]
    shared += ["decimal", "amount_scale", "negative"] if plain(file.amount) == "amount" else []
    values = {key: getattr(file, key) for key in shared}
    if values.get("negative") == "debit" and not amount_guessing.has_positive(sample, file.amount):
        values["negative"] = "payment"  # with no credits, a positive amount is in our own form
    return {"edges": {"message": {k: v for k, v in values.items() if v != getattr(EdgeFile(), k)}}}


def _label_prefix(config: Config) -> Settings:
    """Labelled accounts are payers, unless their column is called as the payees' is."""
    file, labels = config.edges.file, config.labels

    def prefix_for(column: str) -> Keys:
        kind = vocabulary.kind_of_account(column)
        paid = (
            plain(column) == plain(file.dst) or kind == vocabulary.kind_of_account(file.dst) != ""
        )
        return {"id_prefix": file.dst_prefix if paid else file.src_prefix} if column else {}

    of_file = prefix_for(labels.file.id) if labels.file.kind == "node" else {}
    of_labels = {"file": of_file, "accounts": prefix_for(labels.accounts.id)}
    return {"labels": of_labels, "accounts": prefix_for(config.accounts.id)}


def _chosen(settings: Settings) -> Settings:
    """The settings, without the keys that are empty or "auto"."""
    values = {k: _chosen(v) if isinstance(v, dict) else v for k, v in settings.items()}
    return {key: value for key, value in values.items() if value not in (None, "", "auto", [], {})}


class _WholeFile:
    """The guesses that take all of a file's rows. Each adds to the config so far."""

    def __init__(self, export: FileSource, hints: Hints) -> None:
        self.export, self._hints, self._survey = export, hints, export.survey()
        self.notes: list[str] = []

    def require_no_doubt(self, sample: TableSample, file: EdgeFile) -> None:
        """Refuse a file whose amounts or repeated ids could mean two things, unless a flag says."""
        given, repeats = self._hints.edges, self.export.repeats
        if file.amount and not file.currency and "currency" not in given:
            amount_guessing.require_one_unit(
                sample, file.amount, self._parser_of("amount").currencies
            )
        if "negative" not in given:
            amount_guessing.require_known_signs(sample, file, self._survey)
        if repeats.conflicts and "id" not in given:
            raise ConfigError(
                f"{sample.reader.path}: {repeats.conflicts:,} rows repeat an earlier {file.id} "
                f"with other values, as for {repeats.example!r}. If such rows are one payment, as "
                f"when it is pending and then posted, give --id {file.id!r}, and its first row "
                "counts. If every row is a payment of its own, give --id ''."
            )
        if repeats.rows:
            self.notes.append(f"Rows that repeat a payment, which counts once: {repeats.rows:,}.")

    def values(self, config: Config) -> Settings:
        """The fields that every row has, and a decimal mark that a single row would not show."""
        parsers = (each.parser for each in self.export.validator.fields)
        marks = {each.needed_mark for each in parsers if isinstance(each, NumberParser)} - {None}
        file = {"decimal": marks.pop()} if len(marks) == 1 else {}
        return {"edges": {"required": self._survey.complete, "file": file}}

    def times(self, config: Config) -> Settings:
        times, file = self._parser_of("time"), config.edges.file
        if times.unit:
            self.notes.append(f"{file.time} is read as epoch times in {times.unit} (--time-unit).")
        if config.axis.stepped:
            self.notes.append(f"{file.time} is read as step numbers (--time-unit).")
        if times.assumed_utc:
            self.notes.append(f"{file.time} names no time zone, and is read as UTC (--timezone).")
        # Kept, since a later export may cover too few days to show it.
        order = times.order or (
            "ymd" if times.met_compact_day and file.date_order == "auto" else None
        )
        return {"edges": {"file": {"date_order": order}}}

    def window(self, config: Config) -> Settings:
        axis, (first, last) = config.axis, self.export.bounds
        length = (
            config.spec.length
            if self._hints.window
            else window_length(last - first, self.export.count("edges"), self._survey.moments, axis)
        )
        settings: Settings = {
            "window": {"length": self._hints.window or format_duration(length, axis)}
        }
        # History's defaults suit days and single steps. It must outlast a label's delay.
        # So it also outlasts `labels.mature_after`, which is that delay in whole windows.
        delay = max(self._delay(config), config.labels.delay_ticks(axis) or 0)
        horizon = max(60 * length if axis.stepped else 8 * length, 2 * delay)
        if horizon > axis.span(config.history.label_horizon):
            horizon = -(-horizon // length) * length
            spans = {"label_horizon": horizon, "evict_after": 3 * horizon}
            settings["history"] = {
                key: format_duration(ticks, axis) for key, ticks in spans.items()
            }
        return settings

    def _delay(self, config: Config) -> int:
        """How long nearly all frauds take to be reported, where the file or the user says."""
        if config.labels.file.known_at:
            return max(self._survey.reporting_delay, 0)
        return config.labels.delay_ticks(config.axis) or 0

    def _parser_of(self, column: str) -> Any:
        return next(each.parser for each in self.export.validator.fields if each.column == column)

    def accounts(self, config: Config) -> Settings:
        file, survey, edges = config.edges.file, self._survey, self.export.count("edges")
        for role, count in zip(("src", "dst"), survey.accounts, strict=True):
            if count <= FEW_ACCOUNTS and edges >= 10 * count:
                self.notes.append(
                    f"{getattr(file, role)} has only about {count} values in {edges:,} rows. Check "
                    f"that they are accounts (--{role})."
                )
        if respelt := self._parser_of("src").respelt or self._parser_of("dst").respelt:
            self.notes.append(
                "Ids that differ only in form count as one, so {!a} is read as {!a} "
                "(edges.normalise_ids).".format(*respelt)
            )
        if alike := survey.alike_but_for_case:
            self.notes.append(
                "Some ids differ only in letter case, such as {!r} and {!r}, and count as two "
                "accounts. If they are the same, export them in one case.".format(*alike)
            )
        return {"edges": {"file": self._prefixes(file.src, file.dst)}}

    def _prefixes(self, src: str, dst: str) -> Keys:
        """Ids that two columns share are the same accounts, unless the columns' names say not."""
        is_given = self._hints.edges.keys() & {"src_prefix", "dst_prefix"}
        if is_given or not self._survey.ids_at_both_ends:
            return {}
        overlap = f"{self._survey.ids_at_both_ends:,} ids are in both {src} and {dst}"
        payer, payee = map(vocabulary.kind_of_account, (src, dst))
        if vocabulary.is_seller(src) != vocabulary.is_seller(dst):
            self.notes.append(
                f"{overlap}, which seem to name different things, so each has a prefix. "
                "If they are the same accounts, give --src-prefix ''."
            )
            return {"src_prefix": f"{payer or 'src'}:", "dst_prefix": f"{payee or 'dst'}:"}
        if payer != payee and not vocabulary.candidates("dst", [dst]):
            self.notes.append(
                f"{overlap}, and are taken for the same accounts. If they name different "
                "things, give --src-prefix and --dst-prefix."
            )
        return {}

    def labels(self, config: Config) -> Settings:
        file, spec, survey = config.labels.file, config.spec, self._survey
        settings: Settings = {}
        if not survey.illicit:
            if config.stream.task != "link":
                self.notes.append(
                    "No label says illicit, and `train` needs some (--label, --labels)."
                )
            return {"labels": settings}
        rows = self.export.count("edges") if file.kind == "edge" else max(survey.accounts)
        is_partial = survey.illicit + survey.licit < rows
        if not survey.licit or (is_partial and label_guessing.are_of_disputes(file)):
            settings["unlabelled"] = "licit"
            self.notes.append(
                f"Only {'disputes' if survey.licit else 'frauds'} are labelled, so the rest are "
                "presumed licit (labels.unlabelled)."
            )
        if file.kind == "node" and not file.known_at:
            self.notes.append(
                "The labels are on accounts and have no date (--known-at), so they never enter "
                "history, and models are measured on accounts that they have not learnt from."
            )
        elif file.kind == "edge" and not file.known_at and file.delay == "":
            self.notes.append(
                "The labels have no date, so they train and measure models, but never enter "
                "history. For models to use past frauds too, give --label-delay or --known-at."
            )
        # Frauds yet to be reported would be missing from the last windows, or pass for licit.
        if (file.known_at or "unlabelled" in settings) and (
            wait := spec.count(self._delay(config))
        ) > 1:
            settings["mature_after"] = format_duration(wait * spec.length, config.axis)
            self.notes.append(
                f"Frauds take up to about {settings['mature_after']} to be reported, so younger "
                "windows are not learnt from or measured (labels.mature_after)."
            )
        return {"labels": settings}
