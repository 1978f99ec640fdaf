"""Finds the decisions of `serve` that are yet to be sent. `webhook/decisions.json` says how far."""

from collections.abc import Iterator, Sequence

import msgspec
import pyarrow as pa

from ....streams.ingest.serde import Encoder
from ....streams.records import Answer
from ...archive import Archive, DecisionFiles, MetadataStore
from ...config import FORMAT_VERSION, Config
from .delivery import Event

_FILE, _AT_ONCE = "webhook/decisions.json", 200


class _Place(msgspec.Struct):
    """How far one server's decisions have been sent.

    Attributes:
        file: The name of its latest file that has been begun.
        rows: How many rows of that file have been gone through, since it was finished.
        early: The ids that were sent while it grew, when it held only some of its rows.
        is_done: Whether all of it has been sent.
    """

    file: str = ""
    rows: int = 0
    early: set[str] = set()
    is_done: bool = False


class _Sent(msgspec.Struct):
    servers: dict[str, _Place] = {}
    v: int = FORMAT_VERSION


def decision_events(archive: Archive, config: Config) -> Iterator[Sequence[Event]]:
    """The `Feed` of decisions. An event's data is the answer, with its edge, shard and time."""
    records, files = MetadataStore(archive.store), DecisionFiles(archive)
    sent = records.read(_FILE, _Sent) or _Sent()
    for name, is_finished in files.names().items():
        server = name.partition("-")[2]
        place = sent.servers.get(server, _Place())
        if name < place.file or (name == place.file and place.is_done):
            continue
        place = sent.servers[server] = place if name == place.file else _Place(name)
        if (rows := files.read(name, finished=is_finished)) is None:
            return  # it has just been finished
        for first in range(place.rows, len(rows), _AT_ONCE):
            some = _events(rows.slice(first, _AT_ONCE), config)
            if events := [each for each in some if each.id not in place.early]:
                yield events
                place.rows = first + _AT_ONCE if is_finished else 0
                place.early |= set() if is_finished else {each.id for each in events}
                records.write(_FILE, sent)
        if is_finished:
            sent.servers[server] = _Place(name, is_done=True)
            records.write(_FILE, sent)


def _events(rows: pa.Table, config: Config) -> list[Event]:
    edges = Encoder(config.axis, config.edge_features).inputs("edges", rows)
    answers = rows.select([*Answer.__struct_fields__, "shard", "decided_at"]).to_pylist()
    return [
        Event(
            "decision",
            config.stream.name,
            (each["shard"], each["id"]),
            {"v": 1, **each, "edge": msgspec.Raw(edge)},
        )
        for each, edge in zip(answers, edges, strict=True)
    ]
