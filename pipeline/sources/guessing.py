"""The settings for a user's file: those that `init` was given, and a guess at the rest."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Any, Self, get_args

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
from ...streams.records import IdForm, Status
from ..config import Config, Home, Settings, merge, to_config
from .user_files import open_file_source
from .window_length import format_duration, window_length

# The flags of `init` that are no keys of `[edges.file]`.
_LABEL_FLAGS = {"labels": "path", "label_id": "id", "label_delay": "delay"}
_LABEL_FLAGS |= {name: name for name in ("label", "illicit", "known_at")}
_OWN_FLAGS = ("features", "categories", "links", "window", "task", "rates")
_FILE_FLAGS = ("account_labels", "accounts", "rates_file")


@dataclass(frozen=True, slots=True)
class Hints:
    """What the user said of a file. `edges` and `labels` are keys of the two `file` sections."""

    edges: Keys = field(default_factory=dict)
    labels: Keys = field(default_factory=dict)
    features: Sequence[str] = ()
    categories: Sequence[str] = ()
    window: str | None = None
    task: str | None = None
    links: Sequence[str] = ()
    rates: dict[str, float] = field(default_factory=dict)
    normalise_ids: IdForm = "all"
    account_labels: str = ""
    accounts: str = ""
    rates_file: str = ""

    @property
    def describes_files(self) -> bool:
        files = (getattr(self, name) for name in _FILE_FLAGS)
        return any([self.edges, self.labels, self.rates, *files])

    @classmethod
    def of_flags(cls, home: Home, **flags: Any) -> Self:
        """The hints in the flags of `init`, by their names in Python. None stands for no flag."""
        flags = {name: value for name, value in flags.items() if value is not None}
        for name in flags.keys() & {"features", "categories", "links", "illicit"}:
            flags[name] = listed_flag(flags[name])
        for name in flags.keys() & {"window", "label_delay"}:
            given = flags[name]
            flags[name] = (
                f"{given.total_seconds():.0f}s" if isinstance(given, timedelta) else str(given)
            )
        if not isinstance(flags.get("rates", {}), dict):
            raise ConfigError('rates must be a dict, such as {"EUR": 1, "GBP": 1.17}.')
        for name in flags.keys() & _FILE_FLAGS:
            flags[name] = str(Path(flags[name]).absolute())
        if "statuses" in flags:
            flags["statuses"] = _by_status(flags["statuses"])
        if flags.pop("skip_bad_rows", False):
            flags["skip_bad_rows_to"] = str(home.skipped_folder)
        labels = {key: flags.pop(flag) for flag, key in _LABEL_FLAGS.items() if flag in flags}
        own = {name: flags.pop(name) for name in _OWN_FLAGS + _FILE_FLAGS if name in flags}
        return cls(flags, labels, **own, normalise_ids=home.normalises_ids)


def _by_status(meanings: Any) -> dict[str, list[str]]:
    """The setting `statuses`, given the status that each word means."""
    known = get_args(Status)
    if not (isinstance(meanings, dict) and all(meanings) and set(meanings.values()) <= set(known)):
        raise ConfigError(f"--statuses takes WORD=STATUS, with one of: {', '.join(known)}.")
    return {
        status: [str(word) for word in meanings if meanings[word] == status]
        for status in dict.fromkeys(meanings.values())
    }


def listed_flag(given: Any) -> list[str]:
    """The items of a list that a program gave as one, as a single value, or with commas between."""
    if isinstance(given, str):
        return [each.strip() for each in given.split(",")]
    return list(map(str, given if isinstance(given, Iterable) else [given]))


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
