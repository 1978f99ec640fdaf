"""The fast decoder: it reads a batch's ordinary messages a column at a time.

It checks the fields that it uses, and reports no errors. `decoding` takes whatever it leaves one
message at a time, such as a watermark, a bad record or an amount sent as text.
"""

from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from itertools import chain, repeat
from operator import sub
from typing import Annotated, Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec import Meta
from numpy.typing import NDArray

from ..records.categories import canonical_categories
from ..records.columns import FeatureNames, by_row, in_rows
from ..records.limits import MAX_ID_LENGTH, MAX_MAGNITUDE, Id, Number
from ..records.links import canonical_links
from ..records.times import EPOCH, TICKS, TimeAxis
from ..records.types import Kind
from .field_reader import Field, read_fields
from .mapping import FieldMapping, scale

Columns = dict[str, Any]

_MAX_EXACT_TICKS = 2**53  # ticks, in a float64: the years 1685 to 2254
_Time = datetime | Annotated[int, Meta(gt=-_MAX_EXACT_TICKS, lt=_MAX_EXACT_TICKS)] | float
_Optional = Number | None
_Category = str | int | float | bool | None
_Link = str | int | None
_EDGE = {
    **dict.fromkeys(("id", "src", "dst"), (Id, True)),
    "time": (_Time, True),
    "amount": (_Optional, False),
}
# Our own edge record must have these right even if they go unused. `features` must be an object.
_NATIVE_FIELDS = Field(("watermark",), None), Field(("hold",), bool), Field(("features", ""), Any)
_LABEL = (
    Field(("kind",), Kind, required=True),
    Field(("id",), Id, required=True),
    Field(("label",), Literal[0, 1] | None, required=True),
    Field(("known_at",), _Time, required=True),
)


def read_edges(
    values: Sequence[bytes | None],
    axis: TimeAxis,
    latest: float,
    names: FeatureNames,
    mapping: FieldMapping,
) -> tuple[NDArray[np.int64], Columns]:
    """Return the positions in `values` of the ordinary edges, and those edges' columns.

    An edge that is dated after the tick `latest` is left out.
    """
    features = [(n, _Optional) for n in names.numbers] + [(n, _Category) for n in names.categories]
    fields = (
        *(Field(tuple(mapping.path_of(name).split(".")), *rule) for name, rule in _EDGE.items()),
        *(Field(mapping.keys_to("features", name), kind) for name, kind in features),
        *(Field(mapping.keys_to("links", name), _Link) for name in names.links),
    )
    checked = _NATIVE_FIELDS if mapping.native else ()
    positions, (id, src, dst, time, amount, *named) = read_fields(values, fields, checked)
    feature_values, link_values = named[: len(features)], named[len(features) :]
    ticks, amount = _ticks(time, axis), scale(np.array(amount, np.float64), mapping.amount_scale)
    ends = _ids(id), _ids(src, mapping.src_prefix), _ids(dst, mapping.dst_prefix)
    columns: Columns = dict(zip(("id", "src", "dst"), ends, strict=True))
    columns |= {"time": ticks, "amount": pa.array(amount, from_pandas=True)}
    count = len(names.numbers)
    columns["numbers"] = in_rows(
        pa.array(_row_major(feature_values[:count]), pa.float32()), len(positions), count
    )
    columns["categories"] = in_rows(
        canonical_categories(_texts(_row_major(feature_values[count:]))),
        len(positions),
        len(names.categories),
    )
    links = list(map(_texts, link_values))
    if links:
        columns["links"] = by_row(list(map(canonical_links, links)))
    return _keep_valid(
        positions,
        columns,
        "time",
        latest,
        _within_length(*ends, *links) & ~(np.abs(amount) > MAX_MAGNITUDE),
    )


def read_labels(
    values: Sequence[bytes | None], axis: TimeAxis, latest: float
) -> tuple[NDArray[np.int64], Columns]:
    """Return the positions in `values` of the ordinary labels, and those labels' columns."""
    positions, (kind, id, label, known_at) = read_fields(values, _LABEL)
    columns = {"kind": pa.array(kind, pa.string()), "id": _ids(id)}
    columns |= {"label": pa.array(label, pa.int8()), "known_at": _ticks(known_at, axis)}
    return _keep_valid(positions, columns, "known_at", latest, _within_length(columns["id"]))


def _ids(ids: list[str | int], prefix: Any = "") -> Any:
    text = _texts(ids)
    return pc.utf8_replace_slice(text, 0, 0, prefix) if prefix else text


def _within_length(*ids: Any) -> NDArray[np.bool_]:
    lengths = [pc.binary_length(each).fill_null(0).to_numpy() for each in ids]
    return np.all(np.array(lengths) <= MAX_ID_LENGTH, axis=0)


def _ticks(times: list[Any], axis: TimeAxis) -> NDArray[np.float64]:
    """Convert times to ticks, with NaN for an invalid one."""
    with suppress(TypeError), np.errstate(over="ignore"):  # unless all are numbers
        return np.rint(np.fromiter(times, np.float64, len(times)) * TICKS[axis.unit])
    with suppress(TypeError):  # unless all have zones
        since = pa.array(list(map(sub, times, repeat(EPOCH))), pa.duration("us"))
        return since.view(pa.int64()).to_numpy().astype(np.float64)
    mixed = np.full(len(times), np.nan)
    for n, time in enumerate(times):
        with suppress(ValueError, OverflowError):
            mixed[n] = axis.ticks(time)
    return mixed


def _row_major(features: list[list[Any]]) -> list[Any]:
    return list(chain.from_iterable(zip(*features, strict=True)))


def _texts(values: list[Any]) -> Any:
    try:
        return pa.array(values, pa.string())
    except pa.ArrowTypeError:  # some are numbers or booleans
        return pa.array([None if each is None else str(each) for each in values], pa.string())


def _keep_valid(
    positions: NDArray[np.int64],
    columns: Columns,
    time: str,
    latest: float,
    valid: NDArray[np.bool_],
) -> tuple[NDArray[np.int64], Columns]:
    ticks = columns[time]
    valid &= (np.abs(ticks) < _MAX_EXACT_TICKS) & (ticks <= latest)
    columns[time] = pa.array(np.where(valid, ticks, 0).astype(np.int64))
    if valid.all():
        return positions, columns
    return positions[valid], {name: each.filter(valid) for name, each in columns.items()}
