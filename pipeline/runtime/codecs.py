"""Builds the decoder, the encoder and the intake's settings that a config describes."""

from ...streams.serde.decoding import Decoder
from ...streams.serde.encoding import Encoder
from ...streams.windowing.intake import IntakeConfig
from ..config.config import Config


def decoder_for(config: Config) -> Decoder:
    """The decoder of the stream's input topics."""
    return Decoder(config.axis, config.edge_features, config.node_features, config.edges.message)


def encoder_for(config: Config) -> Encoder:
    """The encoder of the stream's output records, and of its input records for a replay."""
    return Encoder(config.axis, config.edge_features, config.node_features, config.edges.message)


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
