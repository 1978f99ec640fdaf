"""Takes records in, from topics and from files, by one mapping and one validator.

`values` says what a value means, `serde` converts messages, `schema_registry` reads Avro and
Protobuf, and `files` reads users' exports. `Intake` turns Kafka's polls into closed windows.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
