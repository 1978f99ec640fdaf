from .avro import avro_reader as avro_reader
from .client import SchemaRegistry as SchemaRegistry
from .frames import (
    KEY_HEADER as KEY_HEADER,
    VALUE_HEADER as VALUE_HEADER,
    frame_of as frame_of,
    with_frame as with_frame,
)
from .outputs import AvroOutputs as AvroOutputs
from .protobuf import file_descriptor as file_descriptor, protobuf_reader as protobuf_reader
from .settings import Output as Output, RegistrySettings as RegistrySettings
