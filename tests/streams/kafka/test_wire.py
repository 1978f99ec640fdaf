"""Our record batches against the parsers, builders and partitioners of other clients."""

import zlib
from collections import defaultdict
from dataclasses import replace

import pyarrow as pa
import pytest
from aiokafka.consumer import fetcher
from aiokafka.errors import CorruptRecordException
from aiokafka.record.default_records import DefaultRecordBatchBuilder
from aiokafka.record.legacy_records import LegacyRecordBatchBuilder
from aiokafka.structs import TopicPartition
from hypothesis import given, settings, strategies as st
from kafka.partitioner.default import murmur2
from kafka.record import MemoryRecords

from deftstream.streams.kafka import Messages, pack, read_fetch
from deftstream.streams.kafka.driver import WHOLE_FETCHES
from deftstream.streams.kafka.wire.layout import CODECS, CONTROL, LAYOUT, Header, checksum
from deftstream.streams.kafka.wire.parsing import joined
from deftstream.streams.records import Packing

MAYBE = st.none() | st.binary(max_size=200)
RECORDS = st.lists(
    st.tuples(
        st.integers(0, 2**42), MAYBE, MAYBE, st.lists(st.tuples(st.text(), MAYBE), max_size=2)
    ),
    min_size=1,
    max_size=5,
)


def rewritten(batch, body=None, **changes):
    body = bytes(batch[LAYOUT.size :]) if body is None else body
    header = Header._make(LAYOUT.unpack_from(batch))
    header = header._replace(length=LAYOUT.size - 12 + len(body), **changes)
    crc = checksum(memoryview(LAYOUT.pack(*header) + body))
    return LAYOUT.pack(*header._replace(crc=crc)) + body


def theirs(offset, records, codec=0, producer=-1):
    builder = DefaultRecordBatchBuilder(2, codec, producer >= 0, producer, 0, 0, 1 << 20)
    for n, (time, key, value, headers) in enumerate(records):
        builder.append(n, time, key, value, headers)
    return rewritten(builder.build(), base_offset=offset)


def data(offset, value, producer=-1):
    return theirs(offset, [(0, None, value, [])], producer=producer)


def marker(offset, producer, *, commit):
    batch = theirs(offset, [(0, bytes([0, 0, 0, commit]), bytes(6), [])], producer=producer)
    return rewritten(batch, attributes=0x10 | CONTROL)


@settings(deadline=None, max_examples=60)
@given(st.lists(st.tuples(RECORDS, st.integers(0, 4)), min_size=1, max_size=4), st.integers(0, 2))
def test_reads_what_another_client_wrote(batches, skipped):
    fetched, expected = b"", []
    for records, codec in batches:
        fetched += theirs(100 + len(expected), records, codec)
        expected += records
    batch, following = read_fetch("t", 0, fetched + fetched[:65], 100 + skipped, [])
    assert (following, batch.offsets) == (end := 100 + len(expected), [*range(100 + skipped, end)])
    found = zip(batch.envelopes, batch.values, strict=True)
    assert [(e.timestamp, e.key, value, e.headers) for e, value in found] == expected[skipped:]


@settings(derandomize=True, deadline=None, max_examples=20)
@given(RECORDS, RECORDS, st.booleans())
def test_two_fetches_of_a_partition_are_joined_as_if_they_were_one(early, late, listed):
    fetches = theirs(0, early), theirs(len(early), late)
    first, second, whole = (read_fetch("t", 0, f, 0, [])[0] for f in (*fetches, b"".join(fetches)))
    first = replace(first, envelopes=list(first.envelopes)) if listed else first
    both, other = joined([first, elsewhere := replace(second, partition=1), second])
    for part in ("offsets", "values", "envelopes"):
        assert list(getattr(both, part)) == list(getattr(whole, part))
    assert other is elsewhere


def test_aborted_transactions_markers_and_emptied_batches_are_passed_over():
    fetched = [
        *(data(0, b"lost", 7), data(1, b"kept", 8), data(2, b"plain")),
        *(marker(3, 7, commit=False), marker(4, 8, commit=True), data(5, b"again", 7)),
        rewritten(marker(6, 7, commit=True), b"", records=0),
        rewritten(data(7, b"cleaned", 9), b"", records=0, last_offset_delta=4),
    ]
    batch, following = read_fetch("t", 0, b"".join(fetched), 0, [(7, 0)])
    assert (batch.offsets, list(batch.values), following) == (
        [1, 2, 5],
        [b"kept", b"plain", b"again"],
        12,
    )


def test_the_brokers_time_replaces_the_records_own():
    fetched = rewritten(theirs(0, [(5, None, b"", []), (9, None, b"", [])]), attributes=8)
    envelopes = read_fetch("t", 0, rewritten(fetched, max_timestamp=77), 0, [])[0].envelopes
    assert [each.timestamp for each in envelopes] == [77, 77]


@settings(deadline=None)
@given(st.binary(max_size=60), st.integers(-1, 70))
def test_malformed_records_are_never_read_outside_their_batch(body, count):
    try:
        batch, _ = read_fetch("t", 0, rewritten(data(0, b""), body, records=count), -(2**63), [])
    except CorruptRecordException:
        return
    assert len(batch.values) == len([*batch.envelopes]) == count
    assert all(value is None or value in body for value in batch.values)


def test_a_damaged_batch_is_refused():
    with pytest.raises(CorruptRecordException, match="offset 3"):
        read_fetch("t", 0, data(3, b"abc").replace(b"abc", b"abd"), 0, [])


def test_the_format_of_old_brokers_is_left_to_the_library():
    builder = LegacyRecordBatchBuilder(1, 0, 1 << 20)
    builder.append(4, 1, b"key", b"old")
    parser = fetcher.MemoryRecords(bytes(builder.build()))
    records = fetcher.PartitionRecords(
        TopicPartition("t", 0), parser, [], 0, None, WHOLE_FETCHES, True, 1
    )
    assert [(each.offsets, each.values) for each in records] == [([4], [b"old"])]


@settings(deadline=None, max_examples=60)
@given(
    st.lists(st.tuples(st.binary(max_size=40), st.binary(max_size=300)), min_size=2, max_size=30),
    st.sampled_from([each.name for each in CODECS]),
    st.sampled_from(["murmur2", "crc32"]),
)
def test_another_client_reads_what_we_wrote_where_it_would_have_put_it(pairs, codec, partitioner):
    keys, values = (pa.array(each, pa.binary())[1:] for each in zip(*pairs, strict=True))
    expected, found = defaultdict(list), defaultdict(list)
    for key, value in pairs[1:]:
        number = murmur2(key) & 0x7FFFFFFF if partitioner == "murmur2" else zlib.crc32(key)
        expected[number % 7].append((key, value))
    packing = Packing(partitioner, codec)
    for partition, batch in pack(Messages("t", values, keys), 7, packing, transactional=False):
        parsed = MemoryRecords(bytes(batch.build())).next_batch()
        assert parsed.validate_crc()
        found[partition] += [(record.key, record.value) for record in parsed]
    assert found == expected


def test_batches_stay_within_a_brokers_limit_and_keep_their_order():
    values = [b"%07d" % n * 150 for n in range(3_000)]
    packed = pack(
        Messages("t", values, partition=2), 4, Packing(compression="none"), transactional=True
    )
    built = [bytes(batch.build()) for partition, batch in packed if partition == 2]
    assert max(map(len, built)) < 600_000
    assert [r.value for each in built for r in MemoryRecords(each).next_batch()] == values
