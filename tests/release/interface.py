"""Describes the public interface as JSON, and says what one description lacks of another.

The same functions describe a release, when its fixtures are made, and today's code in the tests.
"""

import dataclasses
import inspect
import re
import tomllib
from importlib import import_module

import msgspec
import typer.main

from deftstream.pipeline.cli import app

_PROTOCOLS = ("__iter__", "__enter__", "__exit__")
_INPUT_TOPICS = ("edges", "nodes", "labels", "retrain")
_ENUMERATED_LABELS = ("phase", "reason", "role", "stage")


def lost(pinned, today, path=""):
    """What `today` lacks of `pinned`, as lines of text. Additions are no loss.

    The exception is a list under `demands`, of what a caller must give: that may only shrink.
    """
    if path.endswith("/demands"):
        return [f"{path}: {each} is new" for each in today if each not in pinned]
    if isinstance(pinned, dict) and isinstance(today, dict):
        return [
            line
            for key, value in pinned.items()
            for line in (
                lost(value, today[key], f"{path}/{key}")
                if key in today
                else [f"{path}/{key}: gone"]
            )
        ]
    if isinstance(pinned, list) and isinstance(today, list):
        gone = [each for each in pinned if all(lost(each, other) for other in today)]
        return [f"{path}: {each} is gone" for each in gone]
    return [] if pinned == today else [f"{path}: was {pinned!r}, is {today!r}"]


def exports():
    """Each exported name, with its signature, fields, public methods and bases."""
    packages = [import_module(f"deftstream.{name}") for name in ("streams", "models", "pipeline")]
    found = {
        package.__name__: {name: _export(getattr(package, name)) for name in package.__all__}
        for package in packages
    }
    # People keep the weights of layers that they have trained themselves.
    weights = packages[1].DeftLayer(8).state_dict()
    shapes = {name: str(list(tensor.shape)) for name, tensor in weights.items()}
    found["deftstream.models"]["DeftLayer"]["state_dict"] = shapes
    return found


def commands(command=None, name="deftstream"):
    """Each command's arguments and flags, with their defaults, choices and variables."""
    command = command or typer.main.get_command(app)
    if children := getattr(command, "commands", None):
        groups = (commands(child, f"{name} {word}") for word, child in children.items())
        return {name: each for group in groups for name, each in group.items()}
    found, position = {"demands": []}, 0
    for parameter in command.params:
        spellings = [*parameter.opts, *parameter.secondary_opts]
        if parameter.param_type_name == "argument":
            spellings = [f"argument {(position := position + 1)}"]
        about = {
            "default": None if parameter.required else str(parameter.default),
            "switch": getattr(parameter, "is_flag", None),
            "repeatable": parameter.multiple,
            "choices": _choices(command, parameter),
            "variable": parameter.envvar,
        }
        found |= {each: {k: v for k, v in about.items() if v} for each in spellings}
        found["demands"] += spellings * parameter.required
    return {name: found}


def uncommented(config_text):
    """A config file that `init` wrote, with each default set outright."""
    return re.sub(r"(?m)^# (\w+ = )", r"\1", config_text)


def settings(config_text):
    """Each setting's value in a config file that `init` wrote, the defaults included."""
    found = tomllib.loads(uncommented(config_text))
    return msgspec.json.decode(msgspec.json.encode(found))


def topic_schema(topic, schema):
    """A JSON Schema without its prose. What an input requires becomes its `demands`."""
    if isinstance(schema, list):
        return [topic_schema(topic, each) for each in schema]
    if not isinstance(schema, dict):
        return schema
    kept = {
        key: topic_schema(topic, value)
        for key, value in schema.items()
        if not (key in ("title", "description") and isinstance(value, str))
    }
    if topic in _INPUT_TOPICS and "properties" in kept:
        kept["demands"] = kept.pop("required", [])
    return kept


def columns(stream, tables):
    """The SQL type of each column of the archive's tables."""
    described = " UNION ALL ".join(
        f"SELECT '{table}' AS name, column_name, column_type FROM (DESCRIBE {table})"
        for table in tables
    )
    found = {table: {} for table in tables}
    for row in stream.run("query", described):
        found[row["name"]][row["column_name"]] = row["column_type"]
    return found


def metrics(families):
    """Each Prometheus series' type and labels, and the values of the labels that name a kind."""
    found = {}
    for family in families:
        for sample in family.samples:
            if sample.name.startswith("deftstream_") and not sample.name.endswith("_created"):
                about = {"type": family.type, "labels": ", ".join(sorted(sample.labels))}
                about = found.setdefault(sample.name, about)
                for label in sample.labels.keys() & _ENUMERATED_LABELS:
                    about[label] = sorted({*about.get(label, ()), sample.labels[label]})
    return found


def json_keys(document):
    """The paths of all keys in a JSON document, such as `.windows[].pr_auc`."""
    if isinstance(document, list):
        return sorted({f"[]{path}" for each in document for path in json_keys(each)})
    if isinstance(document, dict):
        return sorted(
            f".{key}{path}" for key, value in document.items() for path in ("", *json_keys(value))
        )
    return []


def _choices(command, parameter):
    """As `--help` lists them: versions of Typer keep them in different places."""
    usage, _ = parameter.get_help_record(typer.Context(command)) or ("", "")
    listed = re.search(r"[<\[](\S+\|\S+)[>\]]", usage)
    return listed[1].split("|") if listed else []


def _export(thing):
    if not inspect.isclass(thing):
        return _signature(thing)
    public = [base for base in thing.__mro__[1:-1] if _is_public(base)]
    found = {"bases": [base.__name__ for base in public]}
    if issubclass(thing, BaseException):
        return found
    found |= _signature(thing)
    if dataclasses.is_dataclass(thing):
        found["fields"] = [each.name for each in dataclasses.fields(thing)]
    elif issubclass(thing, msgspec.Struct):
        found["fields"] = list(thing.__struct_fields__)
    found["methods"] = {
        name: "property" if isinstance(member, property) else _signature(getattr(thing, name))
        for base in reversed(thing.__mro__)
        if base.__module__.startswith("deftstream.")
        for name, member in vars(base).items()
        if (inspect.isroutine(member) or isinstance(member, property))
        and (name in _PROTOCOLS or not name.startswith("_"))
    }
    return found


def _is_public(base):
    if not base.__module__.startswith("deftstream."):
        return base.__name__ in ("Exception", "Struct", "Module")
    return base.__name__ in import_module(".".join(base.__module__.split(".")[:2])).__all__


def _signature(function):
    """Annotations are left out: they name internal types, which may be renamed."""
    parameters, demands = {}, []
    for position, each in enumerate(inspect.signature(function).parameters.values()):
        if each.name == "self" or each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
            continue
        parameters[each.name] = {} if each.kind == each.KEYWORD_ONLY else {"position": position}
        if each.default is each.empty:
            demands.append(each.name)
        else:
            parameters[each.name]["default"] = repr(each.default)
    return {"parameters": parameters, "demands": demands}
