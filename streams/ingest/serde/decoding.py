"""Decodes Kafka messages to Arrow tables. A message that is invalid becomes a `Rejected`."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa

from ...records import (
    TIME_COLUMN,
    Batch,
    FeatureNames,
    Input,
    InvalidRecord,
    Kind,
    Rejected,
    Status,
    TimeAxis,
    ValueColumn,
    columns,
)
from ...windowing import DecodedWatermark
from ..values import InvalidValue, Values, as_list
from .deserializer import Deserializer
from .forms import EdgeForms, Export, MessageForm, Record, edge_form, label_form, node_form
from .mapping import Conventions, FieldMapping, LabelMapping, NodeMapping
from .validation import RecordProblem

# Added to the partitions of the topic `verdicts`, so that no two labels have the same origin.
VERDICT_PARTITIONS = 100_000

_NOUNS: dict[Input, str] = {"edges": "an edge", "nodes": "a node record", "labels": "a label"}

_ABSENT_FIELDS: dict[str, Any] = dict.fromkeys(("numbers", "categories", "links"), ())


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
    status: Status | None = None
    original_amount: float | None = None
    original_currency: str | None = None

    @classmethod
    def rows_of(cls, edges: pa.Table) -> "list[DecodedEdge]":
        return list(map(cls, *(edges[name].to_pylist() for name in cls._fields)))


@dataclass(frozen=True, slots=True)
class Decoded:
    """A decoded batch. Each message is in exactly one of `rows`, `watermarks` and `rejected`.

    Attributes:
        unpriced: A sentence for each row that has no amount because its currency has no rate.
    """

    rows: pa.Table
    watermarks: list[DecodedWatermark] = field(default_factory=list)
    rejected: list[Rejected] = field(default_factory=list)
    unpriced: list[str] = field(default_factory=list)


class _Found(NamedTuple):
    """Some records of one form: their positions in a batch, and their values for each field."""

    positions: Any
    values: list[Values]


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
        export: If given, an edge may also be a row of this file, in whole or in part.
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
    export: Export | None = None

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
        by_form, failures, marks = self._extract("verdicts" if is_verdicts else kind, batch)
        partition, tables, unpriced = batch.partition + VERDICT_PARTITIONS * is_verdicts, [], []
        for form, (positions, values) in by_form.items():
            found, problems = form.validator.validate(values)
            for n, problem in problems.items():
                # Only where every other edge has an amount can the worker tell this one by that.
                if problem.unpriced and "amount" in self.conventions.required:
                    unpriced.append(problem.text)
                else:
                    failures[int(positions[n])] = _failure(kind, problem)
            found |= {n: pa.repeat(each, len(positions)) for n, each in form.constants.items()}
            found["partition"] = np.full(len(positions), partition)
            found["offset"] = np.array(batch.offsets, np.int64)[positions]
            tables.append(columns.build(kind, **found))
        rows = pa.concat_tables(tables)
        positions = np.concatenate([each.positions for each in by_form.values()])
        if failures or (np.diff(positions) < 0).any():
            usable = np.argsort(positions)
            usable = usable[~np.isin(positions[usable], list(failures))]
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
        watermarks = [each for n, each in marks.items() if n not in failures]
        if kind == "edges" and (accounts := self.conventions.accounts):
            rows = accounts().added_to(rows)
        return Decoded(rows, watermarks, rejected, unpriced)

    def decode_edge(self, value: bytes, latest: float) -> DecodedEdge:
        """Decode one message that must be an edge, or raise `InvalidRecord`. See `decode`."""
        return self.decode_request(value, latest)[0]

    def decode_request(self, value: bytes, latest: float) -> tuple[DecodedEdge, str | None]:
        """`decode_edge`, with the cause if the edge is one of the `Decoded.unpriced`."""
        form = self.form_of("edges", record := self.deserializer.record(value))
        form.check(record)
        edge = form.validator.validate_one([path.get(record) for path in form.paths])
        unpriced = None
        if isinstance(edge, RecordProblem):
            if not edge.unpriced:
                raise _failure("edges", edge)
            edge, unpriced = edge.unpriced, edge.text
        if edge["time"] > latest:
            raise self._too_far_ahead({0: edge["time"]}, latest, None)[0]
        edge = _ABSENT_FIELDS | edge
        if accounts := self.conventions.accounts:
            gained = accounts().features_of(edge["src"], edge["dst"], edge["time"])
            for name, more in zip(("numbers", "categories"), gained, strict=True):
                edge[name] = [*edge[name], *more]
        return DecodedEdge._make(map(edge.get, DecodedEdge._fields)), unpriced

    def form_of(self, name: str, record: Record) -> MessageForm:
        """The form of a parsed message that has come where `forms[name]` is expected."""
        form = self.forms[name]
        if name != "edges" or not self.edge_forms or form.fits(record):
            return form
        return self.edge_forms.choose(record)

    @cached_property
    def forms(self) -> dict[str, MessageForm]:
        """The form of each input's messages, and of those on the topic of verdicts."""
        axis, conventions = self.axis, self.conventions
        return {
            "edges": self.edge_forms.usual
            if self.edge_forms
            else edge_form(self.mapping, self._read_features, axis, conventions),
            "nodes": node_form(self.node_mapping, self.node_features, axis, conventions),
            "labels": label_form(self.label_mapping, self.labelled, axis, conventions),
            "verdicts": label_form(LabelMapping(), self.labelled, axis, conventions),
        }

    @cached_property
    def edge_forms(self) -> EdgeForms | None:
        """The forms that an edge may have, if there is an `export`."""
        arguments = self.mapping, self._read_features, self.axis, self.conventions
        return self.export and EdgeForms(*arguments, self.export)

    @property
    def _read_features(self) -> FeatureNames:
        """Those that messages have. One that a server has decided has its accounts' too."""
        return self.edge_features.own if self.conventions.accounts else self.edge_features

    def _extract(
        self, name: str, batch: Batch
    ) -> tuple[dict[MessageForm, _Found], dict[int, InvalidRecord], dict[int, DecodedWatermark]]:
        """Find each field's values, in messages that are expected to have `forms[name]`.

        Returns:
            The records of each form, and the other messages' failures and watermarks, by position.
        """
        usual = self.forms[name]
        texts = self.deserializer.json_within(batch.values, batch.topic)
        fast = _Found(*usual.reader.read(texts or ()))
        by_form, failures, marks = {usual: fast}, {}, {}
        if len(fast.positions) == len(batch.values):
            return by_form, failures, marks
        records: dict[MessageForm, dict[int, Record]] = defaultdict(dict)
        rest = np.delete(np.arange(len(batch.values)), fast.positions)
        for n, value in zip(rest.tolist(), ValueColumn.of(batch.values).take(rest), strict=True):
            try:
                record = self.deserializer.record(value, batch.topic)
                if name == "edges" and "watermark" in record and usual.finds_nothing_in(record):
                    marks[n] = self._watermark(record, batch.offsets[n])
                    continue
                if usual.envelope_keys and batch.envelopes:
                    envelope = self.deserializer.envelope(
                        batch.envelopes[n], usual.envelope_keys, batch.topic
                    )
                    record = envelope | record
                form = self.form_of(name, record)
                form.check(record)
                records[form][n] = record
            except InvalidRecord as failure:
                failures[n] = failure.with_traceback(None)
        for form, by_position in records.items():
            positions, listed = np.fromiter(by_position, np.int64), list(by_position.values())
            values = [path.get_each(listed) for path in form.paths]
            if form is usual:
                positions = np.append(fast.positions, positions)
                values = [as_list(a) + b for a, b in zip(fast.values, values, strict=True)]
            by_form[form] = _Found(positions, values)
        return by_form, failures, marks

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


def _failure(kind: Input, problem: RecordProblem) -> InvalidRecord:
    is_missing = problem.reason == "missing_field"
    detail = f"{_NOUNS[kind]} needs {problem.text}" if is_missing else problem.text
    return InvalidRecord(problem.reason, detail)


# `decode_jointly` decodes the batches of several partitions as one. A call of the decoder costs as
# much as a thousand messages do, and a steady flow brings a few hundred from each partition.

_MOST_MESSAGES = 20_000


def decode_jointly(
    decoder: Decoder, kind: Input, batches: Sequence[Batch], latest: float
) -> list[Decoded]:
    """What `decoder.decode` gives for each of some batches of one topic."""
    bounds = [0, *accumulate(len(batch.offsets) for batch in batches)]
    if len(batches) < 2 or bounds[-1] > _MOST_MESSAGES or decoder.forms[kind].envelope_keys:
        return [decoder.decode(kind, batch, latest) for batch in batches]
    values = pa.concat_arrays([ValueColumn.of(batch.values).array for batch in batches])
    # In the joint batch a message's position stands for its offset, and 0 for its partition.
    joint = Batch(batches[0].topic, 0, range(bounds[-1]), ValueColumn(values))
    decoded = decoder.decode(kind, joint, latest)
    return [_part_of(decoded, batch, start) for batch, start in zip(batches, bounds, strict=False)]


def _part_of(joint: Decoded, batch: Batch, start: int) -> Decoded:
    """The results for one batch, whose messages were those from `start` on."""
    own = range(start, start + len(batch.offsets))
    first, stop = np.searchsorted(columns.array(joint.rows, "offset"), [own.start, own.stop])
    rows = joint.rows.slice(first, stop - first)
    origins = {
        "partition": columns.array(rows, "partition") + batch.partition,
        "offset": np.array(batch.offsets, np.int64)[columns.array(rows, "offset") - start],
    }
    for name, values in origins.items():
        field = rows.field(name)
        rows = rows.set_column(rows.column_names.index(name), field, pa.array(values, field.type))
    watermarks = [
        each._replace(offset=batch.offsets[each.offset - start])
        for each in joint.watermarks
        if each.offset in own
    ]
    rejected = [
        msgspec.structs.replace(
            each, partition=batch.partition, offset=batch.offsets[each.offset - start]
        )
        for each in joint.rejected
        if each.offset in own
    ]
    return Decoded(rows, watermarks, rejected)
