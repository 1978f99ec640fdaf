from collections import Counter

import pytest

from deftstream.pipeline.archive import Archive
from deftstream.pipeline.maintenance import Conversion, Rebuild, Verifier
from deftstream.pipeline.query import query
from deftstream.streams.errors import ConfigError, StorageError
from deftstream.streams.records import columns
from tests.rig import DAY, ORIGIN, at
from tests.support import config_for, config_of, fit, scores_of, stream_into

pytestmark = pytest.mark.slow


def move(rig, length, **sections):
    """Points a rig at a new home, and returns the rebuild that is to fill it."""
    source, old = rig.archive, rig.config
    rig.folder = rig.folder.with_name(f"archive-{length}")
    rig.configure(sections=sections, length=length)
    return lambda: Rebuild(source, old, rig.archive, rig.config, None)


@pytest.mark.parametrize("length", ["12h", "2d"])
def test_a_new_worker_takes_the_old_ones_place_with_nothing_lost_or_repeated(
    rig, recording, length
):
    rig.replay(range(12))
    rig.work()
    published = len(rig.read("scores"))
    rebuild = move(rig, length)
    next(rebuild().run())  # and is killed
    list(rebuild().run())
    rig.replay(range(*(n * DAY * 10**6 // rig.config.spec.length for n in (12, 20))))
    rig.model = fit(recording, rig.config)
    rig.work()

    expected = (
        scores_of(recording, rig.config, rig.model).sort_by("id").select(["id", "window", "score"])
    )
    assert query(rig.archive, 'SELECT id, "window", score FROM scores ORDER BY id') == expected
    assert len(query(rig.archive, "FROM labels")) == len(recording.labels)
    ids = Counter(each["id"] for each in rig.read("scores"))
    assert (published, len(ids), max(ids.values())) == (3_600, 6_000, 1)
    list((verifier := Verifier(rig.config, lambda _: rig.model)).check(rig.archive, range(99)))
    assert (verifier.report.scores, verifier.report.differences) == (6_000, [])
    with pytest.raises(ConfigError, match="is in use"):
        rebuild()


def test_open_and_late_rows_and_an_old_worker_that_goes_on(rig):
    rig.send(*at(1), {"watermark": ORIGIN + DAY}, *at(2, DAY + 5), b"bad")
    rig.work()
    old_rig = rig.folder, rig.config, rig.archive
    list(move(rig, "1h")().run())
    assert query(rig.archive, "SELECT id FROM edges")["id"].to_pylist() == ["1"]
    assert len(query(rig.archive, "FROM rejected")) == 1
    [file] = rig.archive.last().open_rows["edges"]
    waiting = rig.archive.read(file, "edges").select(["id", "window", "late"]).sort_by("id")
    assert waiting.to_pydict() == {"id": ["2", "86405"], "window": [24, 24], "late": [True, False]}

    new_rig, (rig.folder, rig.config, rig.archive) = (rig.folder, rig.config, rig.archive), old_rig
    rig.send(*at(DAY + 6))
    rig.work()
    rig.folder, rig.config, rig.archive = new_rig
    rig.model = None
    with pytest.raises(StorageError, match="has gone on since"):
        rig.work()
    rig.archive, rig.config = old_rig[2], old_rig[1]
    rig.stream += "-new"
    with pytest.raises(ConfigError, match=f'Set edges = "{old_rig[1].topic_names.edges}"'):
        move(rig, "2h")()


def test_features_are_found_by_name_wherever_they_were():
    old = config_of(edges={"features": ["fee", "mcc"], "categories": ["device", "via"]})
    new = config_of(
        edges={
            "features": ["age", "fee"],
            "categories": ["mcc"],
            "links": ["device"],
            "normalise_ids": True,
        }
    )
    rows = columns.build(
        "edges",
        id=["1"],
        src=["0xAB"],
        dst=["NULL"],
        time=[1],
        numbers=[[0.1, 7995]],
        categories=[["d", "web"]],
    )
    [row] = (conversion := Conversion(old, new)).convert("edges", rows).to_pylist()
    assert (row["src"], row["dst"], row["categories"], row["links"]) == (
        "0xab",
        "NULL",
        ["7995"],
        ["d"],
    )
    assert (row["numbers"], conversion.unknown) == ([None, pytest.approx(0.1)], ["age"])


def test_the_command_copies_a_config_for_another_window(cli, recording, model, tmp_path):
    cli.json("init", "simulated")
    config = config_for(recording)
    stream_into(Archive(str(cli.home / "archive"), config.axis), recording, config, model)
    old, cli.home = cli.home, tmp_path / "new"
    assert "--window" in cli.refusal("rebuild", "--from", old)
    done = cli.json("rebuild", "--from", old, "--window", "2d")
    assert (done["edges"], done["windows"]) == (6_000, 10) and "train --promote" in done["notes"][
        -1
    ]
    cli.setenv({"DEFTSTREAM_TREES__ROUNDS": "3", "DEFTSTREAM_ARRIVAL__ENABLED": "false"})
    assert cli.json("train", "--scorer", "trees", "--promote")["version"] == "1"
