from dataclasses import replace
from pathlib import Path

import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

from deftstream.pipeline.maintenance import Verifier
from deftstream.streams.errors import ConfigError, StorageError
from tests.pipeline.checkpoints.steps import write
from tests.support import config_for

EVERY = range(1_000)


def verify(archive, config, load, windows=EVERY):
    verifier = Verifier(config, load)
    list(verifier.check(archive, windows))
    return verifier.report


def file_of(archive, window, table):
    return Path(archive.store.locate(archive.commit(window).tables[table]))


def edit(file, column, change):
    rows = pq.read_table(file)
    pq.write_table(
        rows.set_column(rows.column_names.index(column), column, change(rows[column])), file
    )


@pytest.fixture
def causes(archive, config, model, recording):
    write(archive, config, model, recording, range(5))
    return lambda: {d.window: d.cause for d in verify(archive, config, lambda _: model).differences}


def test_untouched_archive_verifies_under_another_size_limit(archive, config, model, recording):
    write(archive, config_for(recording, window={"max_edges": 100}), model, recording, range(5))
    verdict = verify(archive, config, lambda _: model)
    assert (verdict.windows, verdict.scores, verdict.differences) == (5, 1_500, [])
    assert verify(archive, config, lambda _: model, range(2, 4)).windows == 2


@pytest.mark.parametrize(
    ("column", "change", "cause"),
    [
        ("score", lambda scores: pc.add(scores, 2e-5), "300 of its 300 scores differ"),
        ("alert", pc.invert, "(an alert)"),
        ("dst", pc.utf8_upper, "differ in dst"),
    ],
)
def test_changed_scores_name_their_window(archive, causes, column, change, cause):
    edit(file_of(archive, 2, "scores"), column, change)
    [(window, found)] = causes().items()
    assert window == 2
    assert cause in found


def test_changed_input_names_its_window_and_those_that_remember_it(archive, causes):
    edit(file_of(archive, 2, "edges"), "amount", lambda amounts: pc.multiply(amounts, 50))
    assert list(causes()) == [2, 3, 4]


def test_lost_rows_and_files_name_their_windows(archive, causes):
    pq.write_table(pq.read_table(file := file_of(archive, 1, "scores"))[1:], file)
    file_of(archive, 3, "scores").write_bytes(b"")
    found = causes()
    assert list(found) == [1, 3]
    assert found[1] == "It has 299 scores, and should have 300."
    assert "cannot be read" in found[3]


def test_flipped_bit_in_an_input_is_an_error_that_names_the_file(archive, causes):
    data = bytearray((file := file_of(archive, 1, "edges")).read_bytes())
    data[200] ^= 1
    file.write_bytes(data)
    with pytest.raises(StorageError, match=file.name):
        causes()


def test_model_that_is_gone_or_replaced_is_named(archive, config, model, causes):
    def gone(version):
        raise ConfigError(f"There is no model version {version}.")

    assert verify(archive, config, gone).differences[0].cause == "There is no model version 1."
    replaced = verify(archive, config, lambda _: replace(model, digest="other")).differences
    assert [each.cause for each in replaced] == [
        "The registry's version 1 is not the one that scored it."
    ] * 5


def test_alerts_that_are_not_those_of_the_scores_name_their_window(
    archive, config, model, recording
):
    write(archive, config, model, recording, range(10))
    edit(file_of(archive, 9, "alerts"), "dst", pc.utf8_upper)
    [found] = verify(archive, config, lambda _: model).differences
    assert (found.window, found.cause) == (9, "Its alerts are not those of its scores.")
