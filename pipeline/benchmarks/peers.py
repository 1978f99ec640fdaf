"""The throughput baselines: Faust and Quix Streams apps that add a field to each JSON record.

Run as `python peers.py faust|quix BOOTSTRAP SINK SOURCE...`, until it is killed. Both keep their
default settings, and so promise less than the worker does: at least once.
"""

import asyncio
import sys
from collections.abc import AsyncIterable
from typing import Any


async def pass_through_faust(bootstrap: str, sink: str, *sources: str) -> None:
    import faust

    app = faust.App(
        sink, broker=f"kafka://{bootstrap}", web_enabled=False, topic_disable_leader=True
    )
    scores = app.topic(sink)

    async def forward(edges: AsyncIterable[Any]) -> None:
        async for edge in edges:
            await scores.send(value=edge | {"score": 0.5})

    app.agent(app.topic(*sources, key_type=bytes))(forward)
    await app.start()
    await app.wait_until_stopped()


def pass_through_quix(bootstrap: str, sink: str, *sources: str) -> None:
    from quixstreams import Application  # pyright: ignore[reportMissingImports]

    app = Application(bootstrap, consumer_group=sink, auto_offset_reset="earliest")
    scores = app.topic(sink)
    for source in sources:
        app.dataframe(app.topic(source)).update(lambda row: row.update(score=0.5)).to_topic(scores)
    app.run()


if __name__ == "__main__":
    peer, *arguments = sys.argv[1:]
    if peer == "faust":
        asyncio.run(pass_through_faust(*arguments))
    else:
        pass_through_quix(*arguments)
