from .component import (
    AggregateState as AggregateState,
    component_for as component_for,
    component_named as component_named,
)
from .frames import Place as Place
from .inputs import Inputs as Inputs, groups_of as groups_of
from .selection import EdgeSelection as EdgeSelection
from .store import LATE_DAYS as LATE_DAYS, FrameStore as FrameStore, value_keys as value_keys
