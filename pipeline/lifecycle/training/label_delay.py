"""Measures how long frauds take to be reported, for a stream that sets no `labels.mature_after`.

Where unlabelled rows may be presumed licit, a fraud that is yet to be reported would pass for one.
"""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ...config import Config
from ...labels import EdgeFinder, for_history, label_records, matches
from ...sources import format_duration
from ...state import Records

_REPORTED_SHARE = 0.95  # of the frauds, by the time that a window is mature
_LATEST_FRAUDS = 2_000


def measures_delay(config: Config) -> bool:
    """Whether the delay is left to the labels. An account's label has no payment to count from."""
    return config.stream.task == "edge" and not config.labels.maturity_ticks(config.axis)


def with_measured_delay(
    config: Config, labels: Iterable[pa.Table], find_edges: EdgeFinder, windows: range
) -> Config:
    """The config with `labels.mature_after` as the latest frauds show it, if it is over a window.

    Args:
        labels: Some labels, each with the `window` that delivered it.
        find_edges: Searches the stream's edges.
        windows: Those in which the labels' edges may be.
    """
    parts = [
        label_records(for_history(rows).filter(pc.field("label") == 1), "edge") for rows in labels
    ]
    if not sum(map(len, parts)):
        return config
    frauds = np.sort(np.concatenate(parts), order="known_at")[-_LATEST_FRAUDS:]
    # A second report of a fraud says nothing of when it became known.
    frauds = frauds[np.unique(frauds["key"], return_index=True)[1]]
    if not len(delays := _delays(frauds, find_edges, windows)):
        return config
    wait = config.spec.count(int(np.quantile(delays, _REPORTED_SHARE, method="inverted_cdf")))
    if wait <= 1:
        return config
    if wait > (day := config.periods.day):  # in whole days, so that it seldom changes
        wait += -wait % day
    mature_after = format_duration(wait * config.spec.length, config.axis)
    return replace(config, labels=replace(config.labels, mature_after=mature_after))


def _delays(frauds: Records, find_edges: EdgeFinder, windows: range) -> NDArray[np.int64]:
    """The ticks from each fraud's edge to its label. `frauds` are sorted by key.

    Edges are searched from the newest back, so that quick labels cost no search of the whole past.
    """
    delays, length = [np.empty(0, np.int64)], 16
    while len(frauds) and windows:
        edges = find_edges(frauds["key"], windows[-length:])
        edge, fraud = matches(edges.keys, frauds["key"])
        # A finder may give other edges too. Of those that share an id, one that is later than the
        # label is not the label's.
        own = np.isin(edges.window[edge], windows[-length:])
        own &= edges.window[edge] <= frauds["window"][fraud]
        delays.append(frauds["known_at"][fraud[own]] - edges.time[edge[own]])
        frauds, windows, length = np.delete(frauds, fraud[own]), windows[:-length], 2 * length
    return np.concatenate(delays)
