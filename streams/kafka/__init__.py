"""Everything that talks to Kafka.

The worker and replays use aiokafka, whose whole batches are far cheaper to read and to produce.
Everything else uses librdkafka, whose threads need no GIL.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
