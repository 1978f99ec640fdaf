"""How a command ends."""

import errno
import gzip
import os
import subprocess
import sys
from importlib import import_module

import duckdb
import numpy as np
import pyarrow as pa
import pytest
import torch

TOO_MUCH = 1 << 60  # bytes, which no machine can address


def in_duckdb():
    with duckdb.connect(config={"memory_limit": "1MB"}) as database:
        database.sql("SELECT list(range) FROM range(10000000)").fetchall()


def in_a_system_call():
    raise OSError(errno.ENOMEM, "Cannot allocate memory")


@pytest.mark.parametrize(
    "allocate",
    [
        lambda: bytearray(TOO_MUCH),
        lambda: np.empty(TOO_MUCH, np.uint8),
        lambda: pa.allocate_buffer(TOO_MUCH),
        lambda: torch.empty(TOO_MUCH, dtype=torch.uint8),
        in_duckdb,
        in_a_system_call,
    ],
)
def test_running_out_of_memory_is_said_in_a_line(cli, monkeypatch, allocate):
    command = import_module("deftstream.pipeline.cli.inputs")
    monkeypatch.setattr(command, "open_home", lambda _: allocate())
    [line] = cli.refusal("init").splitlines()
    assert line.startswith("Error: The memory ran out.")


def test_a_service_that_froze_its_objects_ends_with_its_error_alone(tmp_path):
    pytest.importorskip("triton")
    code = "import gc, triton; from deftstream.pipeline.cli import run; gc.freeze(); run()"
    command = [sys.executable, "-c", code, "serve", "--home", tmp_path / "none"]
    [line] = subprocess.run(command, capture_output=True, text=True).stderr.splitlines()
    assert line.startswith("Error: There is no home")


def test_sigterm_leaves_no_copy_of_a_file_behind(tmp_path):
    (scratch := tmp_path / "scratch").mkdir()
    rows = (f"a{n % 7},b{n % 5},2024-01-{1 + n % 28:02}\n" for n in range(100))
    (file := tmp_path / "payments.csv.gz").write_bytes(
        gzip.compress("".join(["src,dst,time\n", *rows]).encode())
    )
    code = """
import os, signal
from deftstream.pipeline.cli import run
from deftstream.pipeline.config.home import Home

def interrupt(*_, **__):
    print(len(os.listdir(os.environ["TMPDIR"])), flush=True)
    signal.raise_signal(signal.SIGTERM)

Home.write_config = interrupt
run()
"""
    command = [sys.executable, "-c", code, "init", file, "--home", tmp_path / "home"]
    run = subprocess.run(command, capture_output=True, env=os.environ | {"TMPDIR": str(scratch)})
    assert (run.returncode, int(run.stdout) > 0, list(scratch.iterdir())) == (143, True, [])
