"""Checks that the commands, settings and metrics that a text names all exist."""

import re
import shlex
from dataclasses import fields, is_dataclass
from pathlib import Path

from typer.main import get_command

from deftstream.pipeline.cli import app
from deftstream.pipeline.config import Config
from deftstream.pipeline.lifecycle.retraining import GateResult
from deftstream.pipeline.services.operations import Metrics
from deftstream.pipeline.services.serve import ServeMetrics

ROOT = Path(__file__).parents[1]
COMMANDS = get_command(app)
GATE_TAGS = {f"gate.{each.name}" for each in fields(GateResult)}  # of a model version


def unknown_in_command(words):
    """Of the words after `deftstream`. Brackets and alternatives, as in a synopsis, may stay."""
    command, words = COMMANDS, [word.strip("[]") for word in words]
    while words and hasattr(command, "commands") and not words[0].startswith("-"):
        if (command := command.commands.get(name := words.pop(0))) is None:
            return [name]
    flags = {"--help", *(flag for each in command.params for flag in each.opts)}
    return [word for word in words if word.startswith("--") and word.split("=")[0] not in flags]


def commands_in(text):
    """Those in backquotes, and those that begin a line."""
    found = re.findall(r"`deftstream\s+([^`]+)`", text)
    found += re.findall(r"^(?:\$ |docker compose run --rm )?deftstream ([a-z].*)", text, re.M)
    return [shlex.split(each.replace("\\|", "|"), comments=True) for each in found]


def is_setting(path):
    kind = Config
    for key in path:
        known = {each.name: each.type for each in fields(kind)} if is_dataclass(kind) else {}
        if (kind := known.get(key)) is None:
            return False
    return True


def unknown_settings(text):
    source = "".join(
        path.read_text()
        for top in ("streams", "models", "pipeline")
        for path in (ROOT / top).rglob("*.py")
    )
    sections = "|".join(each.name for each in fields(Config))
    keys = re.findall(rf"`((?:{sections})\.[a-z_.]+)", text)
    return [
        *(
            name
            for name in set(re.findall(r"DEFTSTREAM_[A-Z_]+[A-Z]\b", text))
            if not (
                is_setting(name[11:].lower().split("__")) if "__" in name else f'"{name}"' in source
            )
        ),
        *(
            key
            for key in keys
            if not key.endswith((".py", ".csv", ".log", ".toml"))
            and not is_setting(key.split("."))
            and key not in GATE_TAGS
        ),
    ]


def series():
    """The name of each, with its labels."""
    metrics = Metrics()
    metrics.record_assignment([0])
    metrics.record_shard(0, watermark=0, open_edges=0, history=0, champion="1", challenger=None)
    metrics.record_previews(0, 0)
    metrics.record_field("amount", is_missing=False)
    metrics._lag.labels("edges", 0)
    served = ServeMetrics()
    served.rule_hits.labels("a rule")
    served.unsent.labels("kafka")
    families = [*metrics.registry.collect(), *served.registry.collect()]
    return {s.name: set(s.labels) for family in families for s in family.samples}
