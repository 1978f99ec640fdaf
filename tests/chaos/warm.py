"""Imported by the fork server, so that each of many workers finds the kernels loaded."""

import gc
from collections import deque

from sqlalchemy.orm import configure_mappers

from deftstream.pipeline.engine import Engine, ServedModel
from deftstream.streams.datasets import Simulation
from tests.support import config_for, fit

_recording = Simulation(days=20, edges_per_day=100).record()
_config = config_for(_recording)
_engine = Engine(_config, ServedModel(fit(_recording, _config)), with_reasons=True)
deque(map(_engine.step, _recording.windows(_config.spec)), maxlen=0)
configure_mappers()
gc.freeze()
