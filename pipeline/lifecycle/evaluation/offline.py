"""Scores a source with the engine alone, with no broker and no archive, into a file of scores."""

import os
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, Self

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyarrow import csv

from ....streams.errors import ConfigError
from ....streams.ingest.serde import Encoder
from ....streams.records import PAYMENT_DETAILS, TimeAxis, columns, inert
from ....streams.windowing import Source, split_by_window
from ...archive import for_files, with_column
from ...config import MOMENTS, Config, Home
from ...engine import (
    ACCOUNT_SCORES,
    OUTCOME,
    Engine,
    Model,
    Policy,
    ServedModel,
    WindowResult,
)
from ...policies import read_policy
from ..registry import CHAMPION, Registry

SUFFIXES = (".parquet", ".csv", ".jsonl", ".ndjson")


def check_target(path: Path, flag: str = "--out") -> None:
    """Refuse a file that cannot be written, before the work is done."""
    if path.suffix.lower() not in SUFFIXES:
        raise ConfigError(f"{flag} {path}: the name must end in one of {', '.join(SUFFIXES)}.")
    if path.is_dir() or not path.parent.is_dir():
        raise ConfigError(f"{flag} {path}: name a file in a folder that exists.")


def write_scores(windows: Iterable[pa.Table], given: pa.Schema, path: Path, axis: TimeAxis) -> None:
    """Write each window's rows to `path`, which appears whole or not at all.

    Args:
        given: Their columns: `SCORES`, `DECIDED` or `ACCOUNT_SCORES`.
    """
    temporary = path.with_name(f".{path.name}.{os.getpid()}.draft")
    write = {".parquet": _parquet, ".csv": _csv}.get(path.suffix.lower(), _json_lines)
    try:
        write(windows, given, temporary, axis)
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def as_records(scores: pa.Table) -> pa.Table:
    """The scores with the fields of their topic."""
    unpublished = ("threshold", "amount", *PAYMENT_DETAILS)
    names = [name for name in scores.column_names if name not in unpublished]
    return scores.select(names).add_column(0, "v", pa.repeat(1, len(scores)))


def _parquet(windows: Iterable[pa.Table], given: pa.Schema, path: Path, axis: TimeAxis) -> None:
    schema = for_files(as_records(given.empty_table()).schema, axis)
    with pq.ParquetWriter(path, schema, compression="zstd") as writer:
        for scores in windows:
            writer.write_table(as_records(scores).cast(schema))


def _csv(windows: Iterable[pa.Table], given: pa.Schema, path: Path, axis: TimeAxis) -> None:
    def as_text(scores: pa.Table) -> pa.Table:
        rows = as_records(scores)
        texts: dict[str, Any] = {n: inert(rows[n]) for n in {"id", "src", "dst"} & set(given.names)}
        if "time" in given.names:
            kind = pa.int64() if axis.stepped else pa.string()
            texts["time"] = pa.array(axis.format(columns.array(rows, "time")), kind)
        for name in {"rules", "shadow_rules"} & set(given.names):  # no name can begin a formula
            texts[name] = pc.binary_join(rows[name], ",")
        if "reasons" in given.names:  # nor can any of these
            listed: Any = rows["reasons"].to_pylist()
            joined = (". ".join(reason["text"] for reason in each) for each in listed)
            texts["reasons"] = pa.array(joined, pa.string())
        return pa.table({name: texts.get(name, rows[name]) for name in rows.column_names})

    with csv.CSVWriter(str(path), as_text(given.empty_table()).schema) as writer:
        for scores in windows:
            writer.write_table(as_text(scores))


def _json_lines(windows: Iterable[pa.Table], given: pa.Schema, path: Path, axis: TimeAxis) -> None:
    more, encoder = [name for name in OUTCOME if name in given.names], Encoder(axis)
    with path.open("wb") as file:
        for rows in windows:
            is_of_accounts = given == ACCOUNT_SCORES
            records = (
                encoder.account_scores(rows) if is_of_accounts else encoder.scores(rows, *more)
            )
            file.writelines(record + b"\n" for record in records.to_pylist())


def score(
    source: Source, config: Config, model: Model | None, policy: Policy | None = None
) -> Iterator[WindowResult]:
    """Each window's result, starting from an empty history. With no model the rules decide."""
    engine = Engine(config, model and ServedModel(model), policy=policy)
    span = source.span(config.spec)
    for window in source.windows(config.spec):
        if window.index < span.stop:
            yield engine.step(window)


class OfflineScoring:
    """What `score` does, as a command and in Python.

    Args:
        at: "arrival", "close", or a duration after the close.

    Attributes:
        model: The champion or its arrival model, if there is one.
        with_actions: Whether rules or a threshold for blocking make an action worth a column.
    """

    def __init__(self, champion: Model | None, policy: Policy, at: str | int) -> None:
        self._at = at
        self.model = champion.require_arrival() if champion and at == "arrival" else champion
        detectors = filter(None, (champion.detector, champion.arrival) if champion else ())
        blocks = any(each.operating_point.block_threshold is not None for each in detectors)
        self._policy, self.with_actions = policy, blocks or bool(policy.rules)

    @classmethod
    def of(cls, home: Home, config: Config, at: str | int) -> Self:
        """By a home's champion and its rules, of which it needs at least one."""
        _windows_after(at, config)
        policy = read_policy(home, config)
        if policy.rules and not home.has_registry(config):
            return cls(None, policy, at)
        registry = Registry(home, config)
        by_rules_alone = policy.rules and CHAMPION not in registry.aliases()
        return cls(None if by_rules_alone else registry.champion(), policy, at)

    def run(self, source: Source, config: Config) -> Iterator[tuple[WindowResult, pa.Table]]:
        """Each window's result, and its rows for the user, as they stand at the chosen time."""
        after = _windows_after(self._at, config)
        waiting: deque[tuple[WindowResult, pa.Table]] = deque()
        revised: dict[int, list[pa.Table]] = defaultdict(list)  # by the payments' own window

        def oldest() -> tuple[WindowResult, pa.Table]:
            result, rows = waiting.popleft()
            return result, _with_revisions(rows, revised.pop(result.window.index, []))

        for result in score(source, config, self.model, self._policy):
            now = result.window.index
            for window, revisions in split_by_window(result.revisions):
                if now <= window + after:
                    revised[window].append(revisions)
            waiting.append((result, result.decided if self.with_actions else result.scores))
            while waiting and waiting[0][0].window.index + after <= now:
                yield oldest()
        while waiting:
            yield oldest()


def _windows_after(at: str | int, config: Config) -> int:
    """How many later windows have closed by a moment, or by a duration after a window's close."""
    if at in MOMENTS:
        return 0
    try:
        return config.axis.span(at) // config.spec.length
    except (ValueError, OverflowError):
        span = "a number of steps" if config.axis.stepped else 'a duration such as "7d"'
        raise ConfigError(f'at must be "close", "arrival" or {span}, not {at!r}.') from None


def _with_revisions(rows: pa.Table, revisions: list[pa.Table]) -> pa.Table:
    """A window's rows with their latest scores. One alerts if it has at any time."""
    if not revisions:
        return rows
    latest_first = pa.concat_tables(revisions[::-1]).combine_chunks()
    latest = pc.index_in(rows["id"], latest_first["id"])
    raised = pc.is_in(rows["id"], latest_first.filter(latest_first["alert"])["id"])
    changes: dict[str, Any] = {
        "score": pc.coalesce(latest_first["score"].take(latest), rows["score"]),
        "alert": pc.or_(rows["alert"], raised),
    }
    if "action" in rows.column_names:
        changes["action"] = pc.if_else(raised, pa.scalar("review"), rows["action"])
    for name, column in changes.items():
        rows = with_column(rows, name, column)
    return rows
