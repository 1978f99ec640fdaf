"""The throughput baselines: Faust and Quix Streams apps that add a field to each JSON record.

Run as `python peers.py faust|quix BOOTSTRAP SOURCE SINK`, until it is killed. Both keep their
default settings, and so promise less than the worker does: at least once.
"""

import asyncio
import sys
from collections.abc import AsyncIterable
from typing import Any


async def pass_through_faust(bootstrap: str, source: str, sink: str) -> None:
    import faust

    app = faust.App(
        sink, broker=f"kafka://{bootstrap}", web_enabled=False, topic_disable_leader=True
    )
    scores = app.topic(sink)

    async def forward(edges: AsyncIterable[Any]) -> None:
        async for edge in edges:
            await scores.send(value=edge | {"score": 0.5})

    app.agent(app.topic(source, key_type=bytes))(forward)
    await app.start()
    await app.wait_until_stopped()


def pass_through_quix(bootstrap: str, source: str, sink: str) -> None:
    from quixstreams import Application  # pyright: ignore[reportMissingImports]

    app = Application(bootstrap, consumer_group=sink, auto_offset_reset="earliest")
    edges = app.dataframe(app.topic(source))
    edges.update(lambda edge: edge.update(score=0.5)).to_topic(app.topic(sink))
    app.run()


if __name__ == "__main__":
    peer, *arguments = sys.argv[1:]
    if peer == "faust":
        asyncio.run(pass_through_faust(*arguments))
    else:
        pass_through_quix(*arguments)
