from .boundaries import BackfillBoundary as BackfillBoundary, EarlierCloses as EarlierCloses
from .source import Cursor as Cursor, Source as Source
from .watermarks import (
    DecodedWatermark as DecodedWatermark,
    PartitionTime as PartitionTime,
    Watermarks as Watermarks,
)
from .windower import (
    FOREVER as FOREVER,
    NEVER as NEVER,
    WINDOWED as WINDOWED,
    Window as Window,
    Windower as Windower,
    WindowSpec as WindowSpec,
    in_window_order as in_window_order,
    split_by_window as split_by_window,
)
