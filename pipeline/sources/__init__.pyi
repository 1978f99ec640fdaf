from .brokers import cluster_for as cluster_for, local_broker as local_broker
from .codecs import (
    avro_outputs_for as avro_outputs_for,
    conventions_for as conventions_for,
    decoder_for as decoder_for,
    deserializer_for as deserializer_for,
    encoder_for as encoder_for,
    intake_config as intake_config,
    own_form_decoder_for as own_form_decoder_for,
    schema_registry_for as schema_registry_for,
)
from .guessing import guess as guess
from .hints import Hints as Hints, listed_flag as listed_flag
from .homes import (
    config_for_dataset as config_for_dataset,
    config_for_file as config_for_file,
    config_to_try as config_to_try,
    initialise as initialise,
)
from .user_files import (
    first_edges as first_edges,
    first_labels as first_labels,
    open_file_source as open_file_source,
)
from .window_length import format_duration as format_duration
