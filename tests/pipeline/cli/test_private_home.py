"""No other user of the machine can read what a new home holds."""

import os
import stat

import pytest

from tests.commands import QUICK


@pytest.fixture(autouse=True)
def usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.mark.parametrize("exists", [False, True])
def test_a_new_home_is_its_owners_alone(cli, exists):
    if exists:
        cli.home.mkdir()
    cli.json("init")
    assert mode(cli.home) == 0o700


def test_a_folder_with_other_things_keeps_its_permissions_but_not_for_the_data(cli, tmp_path):
    cli.home.mkdir()
    (cli.home / "notes.txt").touch()
    rows = [f"a{n % 7},b{n % 5},2024-01-{1 + n // 20:02},{n},{int(n % 4 == 0)}" for n in range(400)]
    (file := tmp_path / "payments.csv").write_text("\n".join(["src,dst,time,amount,label", *rows]))
    cli.setenv(QUICK)
    cli.json("init", file, "--window", "1d")
    cli.json("train", file, "--scorer", "trees", "--promote")
    cli.json("backfill", file)
    cli.json("backup", tmp_path / "backup")
    folders = [each for each in cli.home.iterdir() if each.is_dir()] + [tmp_path / "backup"]
    assert {"archive", "mlflow"} <= {each.name for each in folders}
    assert {each.name: mode(each) for each in folders if mode(each) != 0o700} == {}
    assert mode(cli.home) == 0o755
