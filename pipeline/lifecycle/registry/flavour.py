"""The files that make a model version an MLflow model, beside those that deftstream loads.

They name a loader in this package, and hold the stream's settings. None of them is code or a
pickle, and deftstream's own processes never read them.
"""

import tempfile
import warnings
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import msgspec

from ....streams.ingest.files import AccountLabelFile, EdgeFile, LabelFile
from ...config import FORMAT_VERSION, Config

# MLflow writes the last of these wherever it loads a registered model from.
_MLFLOW_FILES = frozenset(
    [
        "MLmodel",
        "conda.yaml",
        "python_env.yaml",
        "requirements.txt",
        "input_example.json",
        "serving_input_example.json",
        "environment_variables.txt",
        "registered_model_meta",
    ]
)
SETTINGS_FILE, VERSION_FILE = "settings.json", "version.txt"  # in the folder data/

_LOADER = "deftstream.pipeline.notebook.pyfunc"
_SECTIONS = (
    "stream",
    "window",
    "edges",
    "accounts",
    "nodes",
    "labels",
    "history",
    "aggregates",
    "lookback",
)
_TIME_PARTS = {2: ["2024-01-31", "16:05"], 3: ["2024", "1", "31", "16", "5", "0"]}


def own_files(folder: Path) -> dict[str, bytes]:
    """The files in a version's folder that deftstream loads, and that its digest covers."""
    paths = [path for path in folder.iterdir() if path.is_file() and path.name not in _MLFLOW_FILES]
    return {path.name: path.read_bytes() for path in paths}


def for_frames(config: Config) -> Config:
    """The config under which a frame is read. With no file of its own, a stream has our names."""
    file, labels = replace(config.edges.file, skip_bad_rows_to=""), config.labels.file
    rates = config.edges.rates
    if not file.src:
        names = {name: name for name in ("id", "src", "dst", "time", "amount")}
        file = EdgeFile(**names, currency="currency" if rates else "")  # type: ignore[arg-type]
        labels = LabelFile(label="label", known_at="known_at") if config.task == "edge" else labels
    # Those who call a model have none of the home's files.
    labelling = replace(config.labels, file=labels, accounts=AccountLabelFile())
    return replace(config, edges=replace(config.edges, file=file), labels=labelling)


def write_flavour(folder: Path, config: Config) -> None:
    """Make a folder that does not exist yet, with all of an MLflow model but its weights."""
    import pandas as pd
    from mlflow.pyfunc import save_model

    config = for_frames(config)
    settings = {name: getattr(config, name) for name in _SECTIONS} | {"version": FORMAT_VERSION}
    example = _example(config)
    with tempfile.TemporaryDirectory() as scratch, warnings.catch_warnings(action="ignore"):
        (file := Path(scratch, SETTINGS_FILE)).write_bytes(msgspec.json.encode(settings))
        save_model(
            str(folder),
            loader_module=_LOADER,
            data_path=str(file),
            signature=_signature(config, list(example)),
            input_example=pd.DataFrame([example]),
            pip_requirements=[f"deftstream=={version('deftstream')}"],
        )


def _example(config: Config) -> dict[str, Any]:
    """A made-up row. No real one is stored, since `forget` could not reach it there."""
    file, names = config.edges.file, config.edge_features.own
    time = file.path_of("time").parts
    whole = 1 if config.axis.stepped else "2024-01-31T16:05:00Z"
    row = dict(zip(map(str, time), _TIME_PARTS.get(min(len(time), 3), [whole]), strict=False))
    values = [
        *(
            (file.path_of(name), f"{name}-1")
            for name in ("id", "src", "dst")
            if getattr(file, name)
        ),
        *((file.path_to("features", name), 1.0) for name in names.numbers),
        *((file.path_to("features", name), "a") for name in names.categories),
        *((file.path_to("links", name), "a") for name in names.links),
    ]
    beside = {"zone": "UTC", "credit": 0.0, "direction": "DBIT", "status": "completed"}
    values += [(file.path_of(name), value) for name, value in beside.items() if getattr(file, name)]
    if file.currency:
        currency = min(config.edges.rates)
        values.append(
            (file.path_of("currency"), f"{'25 ' * (file.currency == file.amount)}{currency}")
        )
    if file.amount:
        values.insert(0, (file.path_of("amount"), 25.0))
    return {str(part): value for path, value in values for part in path.parts} | row


def _signature(config: Config, needed: list[str]) -> Any:
    """Columns may have any type, as in a file. MLflow would drop one that is not named here."""
    from mlflow.models import ModelSignature
    from mlflow.types import ColSpec, ParamSchema, ParamSpec, Schema
    from mlflow.types.schema import AnyType

    labels = config.labels.file
    optional = [] if labels.path else [labels.id, labels.label, labels.known_at]
    optional = [part for name in optional if name for part in name.split("+")]
    # A dotted name is a column of its own, or a path into one that holds objects.
    optional += [name.partition(".")[0] for name in needed + optional if "." in name]
    is_required = dict.fromkeys(optional, False) | {name: "." not in name for name in needed}
    inputs = [ColSpec(AnyType(), name, required) for name, required in is_required.items()]  # type: ignore[arg-type]
    outputs = {"v": "long", "kind": "string", "id": "string", "src": "string", "dst": "string"}
    outputs |= {"time": "long" if config.axis.stepped else "datetime", "window": "long"}
    outputs |= {"shard": "long", "score": "double", "alert": "boolean", "late": "boolean"}
    outputs |= {"in_sample": "boolean", "model": "string"}
    params = [ParamSpec("at", "string", "close"), ParamSpec("labels", "string", "")]
    described: Any = [ColSpec(kind, name) for name, kind in outputs.items()]
    return ModelSignature(Schema(list(inputs)), Schema(described), ParamSchema(params))
