"""Guesses the columns of labels, and whether a label file is about transactions or accounts."""

import re
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from ...errors import ConfigError
from ..serde import plain
from ..values import LabelParser, Section, is_date
from . import vocabulary
from .guessing import Keys, columns_of_dates, guess, is_key, zone_column
from .mapping import LabelFile
from .sample import TableSample
from .table_reader import listed

_MOST_COMPARED_COLUMNS, _MOST_OUTCOMES = 50, 10
# Row numbers, amounts and the like, which two columns may share by chance.
_COMMONPLACE = re.compile(r"-?\d{1,7}|-?\d+[.,]\d+")
_WON_OR_LOST = re.compile(r"(?i)(?:.*[\W_])?(?:won|lost|charged.?back|upheld)(?:[\W_].*)?")
_CLEARED = re.compile(r"(?i)(?:.*[\W_])?won|.*reversed")


def label_columns(sample: TableSample, given: Keys) -> Keys:
    """Guess the keys of `LabelFile` that name the columns of the label and of its time."""
    keys = given | {
        key: sample.use(given[key], flag)
        for key, flag in (("id", "--label-id"), ("label", "--label"), ("known_at", "--known-at"))
        if key in given
    }
    if "label" not in keys:
        keys["label"] = _column_with(sample, keys.get("illicit", ())) or guess(sample, "label")
        if "path" in keys and not keys["label"]:
            _require_frauds_only(sample)
    if "known_at" not in keys and "delay" not in keys and (keys["label"] or "path" in keys):
        keys["known_at"] = guess(sample, "known_at")
        if "path" in keys and not keys["known_at"] and (dated := columns_of_dates(sample)):
            sample.notes.append(
                f"{sample.reader.path.name} has dates in {listed(dated)}. If they say when a label "
                "became known, give --known-at."
            )
    return keys


def account_columns(labels: TableSample, edges: TableSample, columns: Keys) -> Keys:
    """Guess the keys of `AccountLabelFile`, given the edge file's `columns`."""
    path, by_hand = labels.reader.path, "fill in [labels.accounts] in deftstream.toml instead"
    try:
        keys = {"label": guess(labels, "label"), "known_at": guess(labels, "known_at")}
        if not keys["label"]:
            _require_frauds_only(labels)
        if not keys["known_at"] and len(dated := columns_of_dates(labels)) == 1:
            keys["known_at"] = labels.use(dated[0])
        keys["id"] = label_subjects(labels, edges, columns, {"kind": "node"})["id"]
    except ConfigError as error:  # whose remedy is a flag of the other file of labels
        raise ConfigError(
            f"{path}: its columns cannot be told apart ({listed(labels.reader.names)}). Call them "
            f"account, label and known_at, or {by_hand}."
        ) from error
    if not keys["known_at"]:
        raise ConfigError(
            f"{path} must say when each account was confirmed, or earlier payments would be held "
            f"by what nobody knew yet. Add a column known_at, or {by_hand}."
        )
    return keys | {"zone": zone_column(labels, keys["known_at"], may_refuse=False)}


def _column_with(sample: TableSample, illicit: Sequence[str]) -> str:
    """Mark the one column that has a value of `--illicit` as used, and return its name or ""."""
    if not illicit:
        return ""
    # A number such as 1 may be in any column, so there the name must tell too.
    parser = LabelParser(Section("labels.file"), illicit)
    names = sample.candidates("label")
    if not any(map(_COMMONPLACE.fullmatch, illicit)):
        names += [name for name in sample.unused[:_MOST_COMPARED_COLUMNS] if name not in names]
    found = [
        name
        for name, values in zip(names, sample.values(*names), strict=True)
        if 1 in parser.parse_column(values)[0].to_pylist()
    ]
    if len(found) == 1:
        return sample.use(found[0])
    if sample.candidates("label"):
        return ""
    where = f"is in {listed(found)}" if found else "names no column"
    raise ConfigError(
        f"{sample.reader.path}: --illicit {','.join(illicit)} {where}. Give --label, the column "
        "of the label."
    )


def _require_frauds_only(sample: TableSample) -> None:
    """Refuse to take every row of a label file as a fraud if a column looks like an outcome."""
    names, parser = sample.unused, LabelParser(Section("labels.file"))
    for name, values in zip(names, sample.values(*names), strict=True):
        labels, refused = parser.parse_column(values)
        is_few = len(values) <= _MOST_OUTCOMES
        # Among other numbers, 0 and 1 say nothing.
        are_words = is_few and not any(values[n][:1].isdecimal() for n in refused)
        if len(labels.drop_null().unique()) == 2 and (not refused or are_words):
            raise ConfigError(
                f"{sample.reader.path}: {name} may be the label. Give --label {name!r} if it is, "
                "or --label '' if every row is a fraud."
            )
        is_outcome = vocabulary.is_outcome(name) or any(map(_WON_OR_LOST.fullmatch, values))
        differ = len(values) > 1 or (values and name in sample.with_gaps)
        if is_few and ((is_outcome and differ) or any(map(_CLEARED.fullmatch, values))):
            raise ConfigError(
                f"{sample.reader.path}: {name} may say which rows are frauds "
                f"({listed(values, 5)}). If only some are, give --label {name!r} and list their "
                "values in --illicit. If every row is, give --label ''."
            )


def are_of_disputes(file: LabelFile) -> bool:
    """Whether labels are the outcomes of disputes or reviews, which most payments never have."""
    return vocabulary.is_outcome(file.label) or any(map(_WON_OR_LOST.fullmatch, file.illicit))


def shared_id(
    labels: TableSample, edges: TableSample, columns: Keys, given: Keys, *, is_fixed: bool
) -> tuple[str, str] | None:
    """Find a transaction's id in both files by its values, whatever either calls it.

    Args:
        labels: The label file.
        edges: The edge file.
        columns: The edge file's columns.
        given: The keys of `LabelFile` so far.
        is_fixed: Whether the user has said which column is the edges' id.

    Returns:
        The id's column in the label file and its column in the edge file, or None if none match.
    """
    taken = {plain(columns[key]) for key in ("src", "dst", "time", "amount")}
    accounts = vocabulary.candidates("account", labels.unused)
    theirs = [name for name in labels.unused if plain(name) not in taken and name not in accounts]
    theirs = [given["id"]] if given.get("id") else theirs[:_MOST_COMPARED_COLUMNS]
    others = [] if is_fixed else edges.unused[:_MOST_COMPARED_COLUMNS]
    edges.cells(*others)
    ours = [*filter(None, [columns["id"]]), *(name for name in others if is_key(edges, name))]
    if given.get("kind") == "node" or not ours:
        return None

    listed_ids = zip(theirs, labels.values(*theirs), strict=True)
    wanted = {name: ids for name, ids in listed_ids if ids and not is_date(ids[0])}
    every_id = pa.array([id for ids in wanted.values() for id in ids], pa.string())
    met: dict[str, set[str]] = {name: set() for name in ours}
    for rows in edges.reader.read(*ours):
        for name in ours:
            met[name].update(
                rows[name].text.filter(pc.is_in(rows[name].text, every_id)).to_pylist()
            )

    ranked = {}
    for their, ids in wanted.items():
        is_telling = not all(map(_COMMONPLACE.fullmatch, ids))
        for our in ours:
            is_named = plain(their) == plain(our) != "id"
            if (is_telling or is_named) and (share := len(met[our] & set(ids)) / len(ids)) >= 0.5:
                ranked[their, our] = is_telling, our == columns["id"], is_named, share
    return max(ranked, key=ranked.__getitem__, default=None)


def label_subjects(labels: TableSample, edges: TableSample, columns: Keys, given: Keys) -> Keys:
    """Guess the `id` and `kind` of a separate label file, given the edge file's `columns`."""
    names = [given["id"]] if given.get("id") else labels.unused

    def called_as(*keys: str) -> list[str]:
        return [name for name in names if plain(name) in {plain(columns[key]) for key in keys}]

    of_edges = called_as("id") + vocabulary.candidates("id", names)
    by_kind = {
        # A bare "id" is often the label's own.
        "edge": sorted(of_edges, key=lambda name: plain(name) == "id"),
        "node": called_as("src", "dst") + vocabulary.candidates("account", names),
    }
    kind = given.get("kind")
    found = [*by_kind.get(kind or "edge", []), *by_kind["node"], *by_kind["edge"]]
    if not found and len(names) != 1:
        raise ConfigError(
            f"{labels.reader.path}: give --label-id, the column that names the transaction or the "
            f"account. Its columns are: {listed(labels.reader.names)}."
        )
    name = labels.use((found or names)[0], "--label-id")
    if kind is None and name in by_kind["node"]:
        kind = "node"
    elif kind is None and name in by_kind["edge"] and plain(name) != "id":
        kind = "edge"
    elif kind is None:  # the name does not tell, so the values must
        ids = set(labels.cells(name)[0].values)
        shared = {
            key: len(ids.intersection(edges.cells(columns[key])[0].values))
            for key in ("id", "src", "dst")
            if columns[key]
        }
        kind = "edge" if max(shared, key=shared.__getitem__) == "id" else "node"
    if kind == "edge" and not columns["id"]:
        raise ConfigError(
            f"{labels.reader.path} labels transactions by {name}, but {edges.reader.path} has no "
            "column that is known for their id. Give --id, or --task node if these are accounts."
        )
    if len(set(found)) > 1:
        subject = "transaction" if kind == "edge" else "account"
        labels.notes.append(f"Each label is about the {subject} in {name} (--label-id).")
    return {"id": name, "kind": kind}
