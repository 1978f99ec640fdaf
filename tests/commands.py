"""Runs `deftstream` as its console script does."""

import json
import subprocess
import sys
from dataclasses import dataclass
from functools import cache

import typer.main

from deftstream.pipeline.cli import main
from deftstream.streams.datasets.catalog import DATASETS

QUICK = {
    "DEFTSTREAM_TRAIN__EPOCHS": "2",
    "DEFTSTREAM_MODEL__HIDDEN": "8",
    "DEFTSTREAM_ARRIVAL__ROUNDS": "30",
}
# What each command would otherwise make again.
_simulated, _get_command = cache(DATASETS["simulated"]), cache(typer.main.get_command)


@dataclass
class Result:
    code: int
    out: str
    err: str


class Cli:
    def __init__(self, home, capfd, monkeypatch):
        self.home, self._capfd, self._monkeypatch = home, capfd, monkeypatch
        monkeypatch.setitem(DATASETS, "simulated", _simulated)
        monkeypatch.setattr(typer.main, "get_command", _get_command)

    def run(self, *arguments):
        self._monkeypatch.setattr(sys, "argv", ["deftstream", *self._arguments(arguments)])
        self._capfd.readouterr()
        try:
            main()
            code = 0
        except SystemExit as exit:
            code = exit.code or 0
        return Result(code, *self._capfd.readouterr())

    def json(self, *arguments):
        result = self.run(*arguments, "--json")
        assert result.code == 0, result.err
        return json.loads(result.out)

    def refusal(self, *arguments):
        """The message with which a mistake is refused."""
        result = self.run(*arguments)
        assert (result.code, result.out) == (2, ""), result
        assert "Traceback" not in result.err
        return result.err

    def spawn(self, *arguments, **options):
        command = [sys.executable, "-m", "deftstream.pipeline.cli", *self._arguments(arguments)]
        return subprocess.Popen(command, text=True, **options)

    def setenv(self, variables):
        for name, value in variables.items():
            self._monkeypatch.setenv(name, value)

    def _arguments(self, arguments):
        return [*map(str, arguments), "--home", str(self.home)]
