import asyncio
import json
from contextlib import suppress
from dataclasses import replace
from itertools import count

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from msgspec.structs import asdict

from deftstream.pipeline.archive import Archive, Store, open_table, with_ids
from deftstream.pipeline.config import Home
from deftstream.pipeline.engine import ActiveModels
from deftstream.pipeline.erasure import forgetting
from deftstream.pipeline.erasure.pseudonyms import Pseudonyms
from deftstream.pipeline.maintenance import Backfill, Verifier
from deftstream.pipeline.policies import PolicyStore
from deftstream.pipeline.query import query
from deftstream.pipeline.state import hash_id
from deftstream.streams.datasets import CardRings, Recording
from deftstream.streams.errors import ConfigError
from deftstream.streams.records import Rejected
from tests.chaos.workers import wait_for
from tests.pipeline.services.console.conftest import console_factory as console_factory
from tests.pipeline.services.serve.conftest import site as site
from tests.pipeline.services.serve.servers import paid
from tests.rig import DAY, ORIGIN
from tests.support import (
    aggregate,
    by_account,
    config_for,
    config_of,
    edge,
    fit,
    policy_of,
    stream_into,
)

pytestmark = pytest.mark.slow

AGGREGATES = [
    aggregate("cards", "device", "distinct", "src", "4d"),
    aggregate("shops", "src", "distinct", "dst", "9d"),
    aggregate("spent", ["src", "dst"], "sum", "amount", "3d"),
]


def commonest(ids):
    return max(pc.value_counts(ids).to_pylist(), key=lambda each: each["counts"])["values"]


def traces(folder, id):
    """The files that hold an id, or its key."""
    key, found = hash_id(id), []
    for file in filter(lambda each: each.is_file(), folder.rglob("*")):
        if file.suffix != ".parquet":
            has_it = any(f"{quote}{id}{quote}".encode() in file.read_bytes() for quote in "'\"")
        elif "key" in (table := pq.read_table(file)).column_names:
            flat = [pc.list_flatten(c) if pa.types.is_nested(c.type) else c for c in table.columns]
            words = [c.drop_null().to_numpy() for c in flat if c.type in (pa.int64(), pa.uint64())]
            has_it = any((each.view(np.uint64) == key).any() for each in words)
        else:
            text = str([c.to_pylist() for c in table.columns if not pa.types.is_primitive(c.type)])
            has_it = repr(id) in text or f'"{id}"' in text
        found += [file.name] * has_it
    return found


def forget(home, config, *ids):
    forgetting.begin(home, config, forgetting.plan(home, config, ids).ids)
    return forgetting.finish(home, config)[0]


def verified(archive, config, model):
    verifier = Verifier(config, lambda _: model)
    list(verifier.check(archive, range(-1, 10**6)))
    assert verifier.report.differences == []
    return verifier.report.scores


@pytest.fixture(scope="module")
def rings():
    recording = CardRings(days=24, edges_per_day=400).record()
    config = config_for(
        recording, aggregates=AGGREGATES, train={"scorer": "trees"}, trees={"rounds": 20}
    )
    return recording, fit(recording, config)


@pytest.mark.parametrize("retention", ["", "6d"])
def test_the_archive_is_as_if_the_pseudonym_had_always_been_the_id(
    rings, tmp_path, retention, monkeypatch
):
    monkeypatch.setattr("deftstream.pipeline.checkpoints.snapshots.SNAPSHOT_EVERY_STEPS", 5)
    (recording, model), home = rings, Home(tmp_path / "home")
    config = config_for(recording, aggregates=AGGREGATES, storage={"retention": retention})
    card, shop = (commonest(recording.edges[end]) for end in ("src", "dst"))
    device = commonest(pc.list_element(recording.edges["links"], 0))

    def filled(folder, recording, lists):
        archive = Archive(str(folder / "archive"), config.axis)
        job = Backfill(archive, config, model, alerts=True, windows_at_once=1)
        job.checkpointed.enforce(policy_of(config, "src IN watched", "cards > 3", watched=lists))
        list(job.run(recording))
        return archive

    archive = filled(home.folder, recording, (card,))
    assert len(traces(home.folder, card)) > 20
    plan = forgetting.plan(home, config, [card, shop, device])
    assert len(traces(home.folder, card)) > 20 and plan.notes == []
    forgetting.begin(home, config, plan.ids)
    [request] = forgetting.ErasureStore(archive.store).pending()
    [erasure] = forgetting.finish(home, config)
    assert erasure.rows == plan.rows and erasure.rows.keys() >= {"alerts", "policies", "snapshots"}
    assert [traces(home.folder, id) for id in (card, shop, device)] == [[], [], []]
    assert verified(archive, config, model) > 2_000

    renamed = replace(recording, edges=with_ids(recording.edges, request.pseudonyms))
    expected = filled(tmp_path / "expected", renamed, (request.pseudonyms[card],))
    for sql in ("FROM edges", "SELECT id, src, dst, score FROM scores"):
        assert query(archive, sql) == query(expected, sql)
    for name in archive.last().snapshot.files:
        if not name.startswith("aggregate"):  # whose trees keep their numbers
            ours, theirs = (live_records(each, name, config) for each in (archive, expected))
            assert ours["key"].tolist() == theirs["key"].tolist(), name
            kept = [n for n in ours.dtype.names if n != "digest" or not retention]
            for field in kept if name == "ledger" else ():
                np.testing.assert_array_equal(ours[field], theirs[field])
            if name == "memory.receipts":
                roots = (each["entries"]["root_payer"] for each in (ours, theirs))
                np.testing.assert_array_equal(*roots)


def live_records(archive, name, config):
    snapshot = archive.last().snapshot
    table = open_table(archive.store, snapshot, name, config.history_config)
    table.advance(snapshot.first_open)
    return np.concatenate(list(table.records()))


def test_a_pseudonym_keeps_no_bits_of_its_id(recording, tmp_path):
    home, config, ids = Home(tmp_path), config_for(recording), [f"id-{n}" for n in range(400)]
    forgetting.begin(home, config, ids)
    [request] = forgetting.ErasureStore(Store(home.archive_uri(config))).pending()
    differences = np.array([hash_id(id) ^ hash_id(name) for id, name in request.pseudonyms.items()])
    shares = np.unpackbits(differences.view(np.uint8)).reshape(-1, 64).mean(axis=0)
    assert shares.min() > 0.3 and shares.max() < 0.7


def test_an_erasure_that_is_cut_short_anywhere_is_finished_by_the_next(
    recording, model, tmp_path, monkeypatch
):
    home, config, account = Home(tmp_path), config_for(recording), commonest(recording.edges["src"])
    monkeypatch.setattr("deftstream.pipeline.checkpoints.snapshots.SNAPSHOT_EVERY_STEPS", 8)
    stream_into(archive := Archive(home.archive_uri(config), config.axis), recording, config, model)
    (tmp_path / "archive/shard-0/working/000000000099-dead-edges.parquet").write_text(
        f"PAR1 '{account}'"
    )
    forgetting.begin(home, config, [account])
    move, attempts = Store.move, 0
    while forgetting.ErasureStore(archive.store).pending():
        moves, attempts = count(), attempts + 1

        def move_or_die(*arguments, moves=moves):
            if next(moves) == 3:
                raise KeyboardInterrupt
            move(*arguments)

        monkeypatch.setattr(Store, "move", move_or_die)
        with pytest.raises(ConfigError, match="forget --yes"):
            verified(archive, config, model)
        with suppress(KeyboardInterrupt):
            forgetting.finish(home, config)
    assert attempts > 3 and traces(tmp_path, account) == []
    assert verified(archive, config, model) == len(recording.edges)


def test_a_stream_of_accounts_and_its_console(recording, console_factory):
    accounts = by_account(recording)
    model = fit(accounts, config_for(accounts))
    model = replace(
        model,
        detector=replace(
            model.detector, operating_point=replace(model.detector.operating_point, threshold=0.0)
        ),
    )
    with console_factory(accounts, model) as console:
        home, config, account = (
            console.context.home,
            console.context.config,
            console.alerts[0]["id"],
        )

        def shown():
            with console.context.index.transaction() as cursor:
                return {row["id"] for row in cursor.rows("SELECT id FROM alerts")}

        assert account in shown()
        [pseudonym] = forget(home, config, account).pseudonyms
        wait_for(lambda: pseudonym in shown(), "the console", 30)
        assert account not in shown() and traces(home.folder / "archive", account) == []
        assert verified(console.context.archive, config, console.context.registry().champion())


def test_a_running_worker_and_server_forget_too(site, model, recording):
    rig, version = site.rig, site.promote(model)
    site.configure(partitions=1)
    site.write_rules()
    rig.active_models = ActiveModels(model)
    mine = [edge(f"mine-{n}", ORIGIN + n * DAY // 2, src="rose") for n in range(4)]
    rig.send(*mine, edge("bad", "soon", src="rose"), edge("other", "soon", src="primrose"))
    server = site.start().wait_until_ready()
    assert paid(server.decide(edge("asked", ORIGIN + 2 * DAY - 9, src="rose"))) == 5

    async def scenario(running):
        await rig.commits(running, lambda last: "scores" in last.tables)
        await asyncio.to_thread(
            wait_for, lambda: len(query(rig.archive, "FROM decisions")), "the table", 30
        )
        erasure = await asyncio.to_thread(forget, site.home, site.config, "rose")
        assert erasure.rows.keys() >= {"edges", "open windows", "rejected", "decisions"}
        assert traces(rig.folder, "rose") == []
        await asyncio.to_thread(
            wait_for, lambda: traces(site.home.serve_folder, "rose") == [], "the server", 30
        )
        asked = count(1)

        def knows_only_new_payments():
            n = next(asked)
            return paid(server.decide(edge(f"new-{n}", ORIGIN + 2 * DAY - 1, src="rose"))) == n

        await asyncio.to_thread(wait_for, knows_only_new_payments, "its history", 30)
        rig.send(edge("back", ORIGIN + 2 * DAY, src="rose"), {"watermark": ORIGIN + 3 * DAY})
        await rig.commits(running, lambda last: last.progress.first_open == 3)

    rig.work_during(scenario)
    assert verified(rig.archive, site.config, model) == len(rig.read("scores")) and version
    scored = {each["id"] for each in rig.read("scores") if not each["id"].startswith("new-")}
    assert scored == {each["id"] for each in mine} | {"asked", "back"}
    assert b"primrose" in b"".join(query(rig.archive, "FROM rejected")["value"].to_pylist())


@pytest.mark.parametrize(
    ("value", "erased"),
    [
        ({"src": 42, "amount": "x"}, {"src": "P", "amount": "x"}),
        ({"src": 7, "amount": 42, "id": "42"}, None),
        (
            {"src": "0XAB12", "note": "to 0xab12, not 0xab123"},
            {"src": "Q", "note": "to Q, not 0xab123"},
        ),
        (b'{"src": 42, "dst": 142', b'{"src": P, "dst": 142'),
        (b"\0\0\0\0\1\x0c0xab12a", b""),
    ],
)
def test_rejected_records(value, erased):
    config = config_of(edges={"normalise_ids": True, "message": {"src_prefix": "c:"}})
    value, erased = (
        json.dumps(v, separators=(",", ":")).encode() if type(v) is dict else v
        for v in (value, erased)
    )
    rows = pa.Table.from_pylist([asdict(Rejected.of("invalid_field", "", "t", 0, 0, value))])
    after, changed = Pseudonyms({"c:42": "P", "c:0xab12": "Q"}, config).in_table(rows)
    assert (after["value"][0].as_py(), changed) == ((value, 0) if erased is None else (erased, 1))


def test_the_command_shows_before_it_does(cli, recording, model):
    cli.json("init", "simulated")
    config, account = config_for(recording), commonest(recording.edges["src"])
    stream_into(Archive(str(cli.home / "archive"), config.axis), recording, config, model)
    (cli.home / "rules.toml").write_text(f'[lists]\nstolen = ["{account}"]')
    shown = cli.run("forget", account, "nobody").out
    assert all(words in shown for words in ("would change", "--yes", "'nobody'", "rules.toml"))
    assert traces(cli.home / "archive", account)
    done = cli.run("forget", account, "--yes")
    assert done.code == 0 and account not in done.out + done.err
    assert traces(cli.home / "archive", account) == [] and cli.json("forget", account)["rows"] == {}
    assert "Name the accounts" in cli.refusal("forget")


def test_every_spelling_of_a_card_goes_from_a_home_that_stored_several(cli, model, recording):
    spellings = ["4111111111111111", "4111-1111-1111-1111", "4111 1111 1111 1111"]
    cli.json("init", "simulated")
    config, edges = config_for(recording), recording.edges
    src = pa.array([*spellings[:2], *edges["src"].to_pylist()[2:]])
    edges = edges.set_column(edges.column_names.index("src"), "src", src)
    archive = Archive(str(cli.home / "archive"), config.axis)
    stream_into(archive, Recording("cards", edges[:600]), config, model)
    policy = policy_of(config, f"src IN stolen OR dst = '{spellings[1]}'", stolen=spellings[2:])
    PolicyStore(archive.store, config).save(policy)
    assert all(traces(cli.home / "archive", each) for each in spellings)
    assert cli.run("forget", spellings[2], "--yes").code == 0
    assert not any(traces(cli.home / "archive", each) for each in spellings)
