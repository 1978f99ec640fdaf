import asyncio

import pytest

from deftstream.streams.errors import Interrupted
from deftstream.streams.kafka import Messages, TransactionalProducer
from deftstream.streams.records import Packing
from tests import plain_client


def test_new_writer_gets_the_last_checkpoint_and_shuts_the_old_one_out(cluster, stream, topics):
    offsets = {topics.edges: {0: 0}}

    def parts(*values):
        return ([Messages(topics.scores, [value])] for value in values)

    async def scenario():
        old, new = (TransactionalProducer(cluster, stream, topics.checkpoints, 0) for _ in range(2))
        assert await old.take_over() is None
        await old.commit(parts(b"1"), offsets, b"first", Packing())
        await old.commit(parts(b"2", b"22"), offsets, b"second", Packing())
        assert await new.take_over() == b"second"
        with pytest.raises(Interrupted):
            await old.commit(parts(b"3"), offsets, b"the zombie's", Packing())

        await new._producer.client.begin_transaction()  # and it dies in the middle
        unfinished = [
            Messages(topics.checkpoints, [b"x"] * 50, [b"0"] * 50),
            Messages(topics.scores, [b"4"]),
        ]
        await new._producer.publish(unfinished)
        assert await old.take_over() == b"second"
        await asyncio.gather(old.close(), new.close())

    asyncio.run(scenario())
    assert plain_client.values(cluster.bootstrap, topics.scores) == [1, 2, 22]
