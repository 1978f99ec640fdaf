"""An aggregate's storage: for each group, running totals and a queue of its recent edges."""

from collections.abc import Callable, Iterable, Iterator
from copy import copy
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ....streams.windowing.spec import NEVER, WindowSpec
from ..keys import Keys, combine
from ..record_table import Records, RecordTable

Positions = NDArray[np.int64]
# Given entries and the group of each, says which of them a scan may pass.
Condition = Callable[[Records, Positions], NDArray[np.bool_]]


class QueueStore:
    """Double-ended queues in hash tables, so that either end is reached without the middle.

    Args:
        spec: The stream's windows.
        over: The aggregate's length of time, in ticks.
        digits: The width of each group's exact sum.

    Attributes:
        groups: For each group, the key of its `queue`, the positions of the queue's `head` and of
            the place after its `tail`, the time of its `latest` edge, a running `count`, and the
            `digits` of a sum.
        entries: The `time` and `value` of a queued edge, under `entry_keys`. A distinct count also
            keeps each value's last `time` here, under `value_keys`.
    """

    def __init__(self, spec: WindowSpec, over: int, digits: int) -> None:
        zero, never = np.int64(0), np.int64(NEVER)
        self.groups = RecordTable(
            spec.count(over),
            queue=np.uint64(0),
            head=zero,
            tail=zero,
            latest=never,
            count=zero,
            digits=np.zeros(digits, np.int64),
        )
        # An entry is deleted when its group's next edge takes it out of the totals. That edge may
        # come nearly `over` after the last, which was itself nearly `over` after the entry.
        self.entries = RecordTable(spec.count(2 * over), time=never, value=np.uint64(0))

    def scan(
        self, groups: Records, batch: Positions, passes: Condition, *, from_tail: bool = False
    ) -> tuple[Records, Positions]:
        """Read each group's queue from one end, up to and including the first entry that fails.

        The queue must be sorted so that all entries that pass come first. Batches double in size,
        so the work is in proportion to `batch` and to the entries that pass.

        Args:
            groups: The groups' records.
            batch: How many entries of each group to read at first.
            passes: The condition.
            from_tail: Whether to read the newest entries first.

        Returns:
            The entries, with those of any one group in the order of reading, and their groups.
        """
        length = groups["tail"] - groups["head"]
        end, direction = (groups["tail"] - 1, -1) if from_tail else (groups["head"], 1)
        found, owners = [self.entries.get(groups["key"][:0])], [np.empty(0, np.int64)]
        unfinished, done = np.flatnonzero(length), np.zeros(len(groups), np.int64)
        while len(unfinished):
            sizes = np.minimum(done + batch, length - done)[unfinished]
            owner = unfinished.repeat(sizes)
            step = ranks_within(sizes)
            depth = done[owner] + step
            place = end[owner] + direction * depth
            entries = self.entries.get(entry_keys(groups["queue"][owner], place))
            passed = passes(entries, owner)
            wanted = (step == 0) | np.append(True, passed[:-1])
            found.append(entries.compress(wanted))
            owners.append(owner[wanted])
            done[unfinished] += sizes
            unfinished = unfinished[passed[sizes.cumsum() - 1] & (done < length)[unfinished]]
        return np.concatenate(found), np.concatenate(owners)

    @property
    def size(self) -> int:
        return self.groups.size + self.entries.size

    @property
    def nbytes(self) -> int:
        return self.groups.nbytes + self.entries.nbytes

    def advance(self, window: int) -> None:
        self.groups.advance(window)
        self.entries.advance(window)

    def fork(self) -> Self:
        return self._with_tables(self.groups.fork(), self.entries.fork())

    def freeze(self) -> Self:
        return self._with_tables(self.groups.freeze(), self.entries.freeze())

    def thaw(self) -> None:
        self.groups.thaw()
        self.entries.thaw()

    def export(self) -> Iterator[pa.Table]:
        """The groups, then the entries, each with nulls in the columns of the other."""
        tables = self.groups, self.entries
        schema = pa.unify_schemas([next(table.export()).schema for table in tables])
        if (digits := schema.get_field_index("digits")) >= 0:
            # A list of any length, since older Parquet readers refuse a null one of fixed size.
            schema = schema.set(digits, pa.field("digits", pa.list_(pa.int64())))
        for table in tables:
            for part in table.export():
                own = part.cast(pa.schema(map(schema.field, part.column_names)))
                yield pa.concat_tables([schema.empty_table(), own], promote_options="default")

    def restore(self, parts: Iterable[pa.Table]) -> None:
        for part in parts:
            is_entry = part["time"].is_valid()
            self.groups.restore([part.filter(pc.invert(is_entry)).drop_columns(["time", "value"])])
            self.entries.restore([part.filter(is_entry).select(["key", "seen", "time", "value"])])

    def _with_tables(self, groups: RecordTable, entries: RecordTable) -> Self:
        other = copy(self)
        other.groups, other.entries = groups, entries
        return other


def entry_keys(queues: Keys, positions: Positions) -> Keys:
    """The keys of the entries at some positions of their queues."""
    return combine(queues, positions)


def value_keys(queues: Keys, values: Keys) -> Keys:
    """The keys of the records of when some values last joined their queues."""
    return combine(~queues, values)


def ranks_within(sizes: Positions) -> Positions:
    """Count from 0 within consecutive runs: the sizes `[2, 3]` give `[0, 1, 0, 1, 2]`."""
    return np.arange(sizes.sum()) - (sizes.cumsum() - sizes).repeat(sizes)
