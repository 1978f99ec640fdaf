"""Decodes Kafka messages to Arrow tables. A message that is invalid becomes a `Rejected`."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from ..records import columns
from ..records.columns import TIME_COLUMN, FeatureNames, Input
from ..records.times import TimeAxis
from ..records.types import Kind, Rejected
from .deserializer import Deserializer
from .forms import Form, edge_form, label_form, node_form
from .mapping import Conventions, FieldMapping, LabelMapping, NodeMapping
from .messages import Batch, InvalidRecord, ValueColumn
from .validation import Problem
from .values.parser import InvalidValue, Values, as_list

# Added to the partitions of the topic `verdicts`, so that no two labels have the same origin.
VERDICT_PARTITIONS = 100_000

_NOUNS: dict[Input, str] = {"edges": "an edge", "nodes": "a node record", "labels": "a label"}


class DecodedEdge(NamedTuple):
    """One row of a table of edges, as plain values. Its time is in ticks."""

    id: str
    src: str
    dst: str
    time: int
    amount: float | None
    numbers: Sequence[float | None]
    categories: Sequence[str | None]
    links: Sequence[str | None]

    @classmethod
    def rows_of(cls, edges: pa.Table) -> "list[DecodedEdge]":
        return list(map(cls, *(edges[name].to_pylist() for name in cls._fields)))


class DecodedWatermark(NamedTuple):
    """A watermark record, with its time in ticks and its offset in the partition."""

    time: int
    hold: bool
    offset: int = -1


@dataclass(frozen=True, slots=True)
class Decoded:
    """A decoded batch. Each message is in exactly one of `rows`, `watermarks` and `rejected`."""

    rows: pa.Table
    watermarks: list[DecodedWatermark] = field(default_factory=list)
    rejected: list[Rejected] = field(default_factory=list)


@dataclass(frozen=True)
class Decoder:
    """Decodes and validates the messages of a stream's input topics.

    Attributes:
        axis: How the stream writes its times.
        edge_features: The features and links to keep of each edge.
        node_features: The features to keep of each node record.
        mapping: Where an edge's message has its fields.
        labelled: What the labels of a user's own topic are about, unless their mapping says.
        verdicts_topic: A topic of labels in deftstream's own form, whatever `label_mapping` is.
    """

    axis: TimeAxis = field(default_factory=TimeAxis)
    edge_features: FeatureNames = field(default_factory=FeatureNames)
    node_features: FeatureNames = field(default_factory=FeatureNames)
    mapping: FieldMapping = field(default_factory=FieldMapping)
    label_mapping: LabelMapping = field(default_factory=LabelMapping)
    node_mapping: NodeMapping = field(default_factory=NodeMapping)
    conventions: Conventions = field(default_factory=Conventions)
    deserializer: Deserializer = field(default_factory=Deserializer)
    labelled: Kind = "edge"
    verdicts_topic: str | None = None

    def decode(
        self, kind: Input, batch: Batch, latest: float = float("inf"), max_step: int | None = None
    ) -> Decoded:
        """Decode one batch.

        Args:
            kind: The input that the batch's topic holds.
            batch: The messages.
            latest: A record that is dated after this tick is rejected as `future_time`.
            max_step: If given, `latest` stays this many ticks ahead of each accepted record.

        Raises:
            SchemaRegistryError: If a schema cannot be had just now. The call can be repeated.
        """
        is_verdicts = batch.topic == self.verdicts_topic
        form = self.forms["verdicts" if is_verdicts else kind]
        positions, values, failures, marks = self._extract(kind, form, batch)
        found, problems = form.validator.validate(values)
        failures |= {int(positions[n]): _failure(kind, each) for n, each in problems.items()}
        found |= {name: pa.repeat(each, len(positions)) for name, each in form.constants.items()}
        partition = np.full(len(positions), batch.partition + VERDICT_PARTITIONS * is_verdicts)
        offsets = np.array(batch.offsets, np.int64)[positions]
        rows = columns.build(kind, **found, partition=partition, offset=offsets)
        if problems:
            usable = np.delete(np.arange(len(rows)), list(problems))
            rows, positions = rows.take(usable), positions[usable]

        times = columns.array(rows, TIME_COLUMN[kind])
        if times.max(initial=0) > latest or any(each.time > latest for each in marks.values()):
            dated = dict(zip(positions.tolist(), times.tolist(), strict=True))
            dated |= {n: each.time for n, each in marks.items()}
            failures |= self._too_far_ahead(dated, latest, max_step)
            rows = rows.filter(~np.isin(positions, list(failures)))
        rejected = [
            Rejected.of(
                reason, detail, batch.topic, batch.partition, batch.offsets[n], batch.values[n]
            )
            for n, (reason, detail) in sorted((n, each.args) for n, each in failures.items())
        ]
        return Decoded(rows, [each for n, each in marks.items() if n not in failures], rejected)

    def decode_edge(self, value: bytes, latest: float) -> DecodedEdge:
        """Decode one message that must be an edge, or raise `InvalidRecord`. See `decode`."""
        form, record = self.forms["edges"], self.deserializer.record(value)
        form.check(record)
        edge = form.validator.validate_one([path.get(record) for path in form.paths])
        if isinstance(edge, Problem):
            raise _failure("edges", edge)
        if edge["time"] > latest:
            raise self._too_far_ahead({0: edge["time"]}, latest, None)[0]
        return DecodedEdge(*(edge.get(name, ()) for name in DecodedEdge._fields))

    @cached_property
    def forms(self) -> dict[str, Form]:
        """The form of each input's messages, and of those on the topic of verdicts."""
        axis, conventions = self.axis, self.conventions
        return {
            "edges": edge_form(self.mapping, self.edge_features, axis, conventions),
            "nodes": node_form(self.node_mapping, self.node_features, axis, conventions),
            "labels": label_form(self.label_mapping, self.labelled, axis, conventions),
            "verdicts": label_form(LabelMapping(), self.labelled, axis, conventions),
        }

    def _extract(
        self, kind: Input, form: Form, batch: Batch
    ) -> tuple[Any, list[Values], dict[int, InvalidRecord], dict[int, DecodedWatermark]]:
        """Find each field's values.

        Returns:
            The positions of the records, in order; their values for each field; and the
            other messages' failures and watermarks, by position.
        """
        positions, values = form.reader.read(self.deserializer.json_within(batch.values) or ())
        if len(positions) == len(batch.values):
            return positions, values, {}, {}
        records, failures, marks = {}, {}, {}
        rest = np.delete(np.arange(len(batch.values)), positions)
        for n, value in zip(rest.tolist(), ValueColumn.of(batch.values).take(rest), strict=True):
            try:
                record = self.deserializer.record(value)
                if kind == "edges" and "watermark" in record and form.finds_nothing_in(record):
                    marks[n] = self._watermark(record, batch.offsets[n])
                    continue
                if form.envelope_keys and batch.envelopes:
                    envelope = self.deserializer.envelope(batch.envelopes[n], form.envelope_keys)
                    record = envelope | record
                form.check(record)
                records[n] = record
            except InvalidRecord as failure:
                failures[n] = failure.with_traceback(None)
        if not records:
            return positions, values, failures, marks
        listed = list(records.values())
        values = [
            as_list(fast) + path.get_each(listed)
            for fast, path in zip(values, form.paths, strict=True)
        ]
        is_mixed = len(positions) > 0
        positions = np.append(positions, np.fromiter(records, np.int64))
        if is_mixed:
            order = np.argsort(positions).tolist()
            positions, values = positions[order], [[each[n] for n in order] for each in values]
        return positions, values, failures, marks

    def _watermark(self, record: dict[str, Any], offset: int) -> DecodedWatermark:
        times = self.forms["edges"].validator.field("time")
        assert times
        try:
            time = times.parser.parse(record["watermark"])
        except InvalidValue as error:
            raise InvalidRecord("invalid_time", f"the watermark {error}") from None
        if time is None or type(hold := record.get("hold", False)) is not bool:
            raise InvalidRecord("invalid_field", "a watermark needs a time, and hold is a boolean")
        return DecodedWatermark(time, hold, offset)

    def _too_far_ahead(
        self, times: dict[int, int], latest: float, max_step: int | None
    ) -> dict[int, InvalidRecord]:
        now, failures = "its partition's last step" if self.axis.stepped else "the clock", {}
        for position, time in sorted(times.items()):
            if time > latest:
                shown = self.axis.format_one(time)
                detail = f"{shown} is ahead of {now} by more than window.future_tolerance"
                failures[position] = InvalidRecord("future_time", detail)
            elif max_step is not None:
                latest = max(latest, time + max_step)
        return failures


def _failure(kind: Input, problem: Problem) -> InvalidRecord:
    is_missing = problem.reason == "missing_field"
    detail = f"{_NOUNS[kind]} needs {problem.text}" if is_missing else problem.text
    return InvalidRecord(problem.reason, detail)
