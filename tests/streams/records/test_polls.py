from deftstream.streams.records import Poll, earliest_of
from tests.support import batch


def test_readers_that_share_a_consumer_each_get_only_what_they_have_not_seen():
    behind = {"edges": {0: 5}, "labels": {0: 1}}
    ahead = {"edges": {1: 7}, "labels": {0: 9}}
    assert earliest_of(behind, ahead) == {"edges": {0: 5, 1: 7}, "labels": {0: 1}}

    ends = {"edges": {0: 6, 1: 7}, "labels": {0: 20}}
    fetched = [batch([b"e"], "edges", 0, 5), batch([b"a", b"b", b"c"], "labels", 0, 1)]
    poll = Poll(fetched, ends | {"labels": {0: 4}}, ends, 0, 0)
    assert poll.after(behind).batches == fetched
    assert poll.after(ahead) == Poll([], ahead, {"edges": {1: 7}, "labels": {0: 20}}, 0, 0)
    assert poll.after(ahead | {"labels": {0: 3}}).batches == [batch([b"c"], "labels", 0, 3)]
