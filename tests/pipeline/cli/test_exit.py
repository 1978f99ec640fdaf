"""How a command ends."""

import errno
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
    command = import_module("deftstream.pipeline.cli.init")
    monkeypatch.setattr(command, "open_home", lambda _: allocate())
    [line] = cli.refusal("init").splitlines()
    assert line.startswith("Error: The memory ran out.")


def test_a_service_that_froze_its_objects_ends_with_its_error_alone(tmp_path):
    pytest.importorskip("triton")
    code = "import gc, triton; from deftstream.pipeline.cli import main; gc.freeze(); main()"
    command = [sys.executable, "-c", code, "serve", "--home", tmp_path / "none"]
    [line] = subprocess.run(command, capture_output=True, text=True).stderr.splitlines()
    assert line.startswith("Error: There is no home")
