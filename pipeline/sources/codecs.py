"""Builds the decoder, the encoders and the intake's settings that a config describes."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any
from weakref import WeakValueDictionary

from ...streams.ingest import IntakeConfig
from ...streams.ingest.files import FileMapping, WatchedFile, read_accounts, read_rates
from ...streams.ingest.schema_registry import AvroOutputs, Output, SchemaRegistry
from ...streams.ingest.serde import Conventions, Decoder, Deserializer, Encoder, Export
from ...streams.records import zone_named
from ..config import Config

# A process fetches each schema once, however many decoders it makes.
_registry_at = cache(SchemaRegistry)
_WATCHED = WeakValueDictionary[Any, WatchedFile[Any]]()


def schema_registry_for(config: Config) -> SchemaRegistry | None:
    return _registry_at(config.schema_registry) if config.schema_registry.url else None


def deserializer_for(config: Config) -> Deserializer:
    """The reader of any of the stream's messages, inputs and outputs alike."""
    return Deserializer(schema_registry_for(config))


def conventions_for(config: Config) -> Conventions:
    """Those of `[edges]`, with the files of rates and of accounts."""
    edges, axis = config.edges, FileMapping(config.edges.file, axis=config.axis).own_axis
    conventions = edges.conventions
    if edges.rates_file:
        conventions = replace(conventions, dated_rates=_watched(edges.rates_file, read_rates, axis))
    if path := config.accounts.path:
        accounts = _watched(path, read_accounts, config.accounts, axis, edges.normalise_ids)
        conventions = replace(conventions, accounts=accounts)
    return conventions


def _watched(path: str, read: Callable[..., Any], *settings: Any) -> Callable[[], Any]:
    """A file's present contents. All that use it in one process share them."""
    watched = _WATCHED.get(key := (path, *settings))
    if watched is None:
        watched = _WATCHED[key] = WatchedFile(path, lambda file: read(file, *settings))
    return watched.current


def own_form_decoder_for(config: Config) -> Decoder:
    """The decoder of decided edges, which are in deftstream's own form whatever the mapping."""
    return Decoder(config.axis, config.edge_features)


def decoder_for(config: Config) -> Decoder:
    """The decoder of the stream's input topics."""
    axis, file = config.axis, config.edges.file
    return Decoder(
        replace(axis, zone=axis.zone or zone_named(file.timezone)),
        config.edge_features,
        config.node_features,
        mapping=config.edges.message,
        label_mapping=config.labels.message,
        node_mapping=config.nodes.message,
        conventions=conventions_for(config),
        deserializer=deserializer_for(config),
        labelled="node" if config.stream.task == "node" else "edge",
        verdicts_topic=config.topic_names.verdicts,
        export=Export(file, FileMapping(file, axis=axis).own_axis),
    )


def encoder_for(config: Config) -> Encoder:
    """The encoder of the stream's output records, and of its input records for a replay."""
    return Encoder(
        config.axis,
        config.edge_features,
        config.node_features,
        mapping=config.edges.message,
        node_mapping=config.nodes.message,
        conventions=config.edges.conventions,
    )


def avro_outputs_for(config: Config) -> AvroOutputs:
    """What turns those output records into Avro whose topics are to have it."""
    settings = config.schema_registry
    topics: dict[Output, str] = {
        name: getattr(config.topic_names, name) for name in settings.avro_outputs
    }
    return AvroOutputs(_registry_at(settings), topics, stepped=config.axis.stepped)


def intake_config(config: Config) -> IntakeConfig:
    """How a worker decodes and windows the input topics."""
    return IntakeConfig(
        topics=config.topic_names.inputs,
        decoder=decoder_for(config),
        spec=config.spec,
        idle_timeout_s=config.idle_timeout_s,
        future_tolerance=config.future_tolerance,
        reject_late=config.window.late == "reject",
        max_open=config.window.max_open,
    )
