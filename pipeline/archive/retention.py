"""Which snapshots the archive keeps, and which commits under `storage.retention`.

A window can be recomputed only from the history before it. So four times in each span of the
retention, a snapshot of history is kept as an *anchor*. Once an anchor is a whole span old it
becomes the *base*, and the commits before it are deleted.
"""

from .commit import StateSnapshot

_ANCHORS_IN_A_SPAN = 4
# A snapshot goes once its neighbours are no further apart than this share of their age.
_GAP_TO_AGE = 1 / 2


def anchor_is_due(newest: StateSnapshot | None, first_open: int, windows: int | None) -> bool:
    """Whether to take an anchor, given the `newest` one and the `windows` that must be kept."""
    if windows is None:
        return False
    return not newest or (first_open - newest.first_open) * _ANCHORS_IN_A_SPAN >= windows


def expire(
    base: StateSnapshot | None, anchors: list[StateSnapshot], first_open: int, windows: int | None
) -> tuple[StateSnapshot | None, list[StateSnapshot]]:
    """The new base and anchors: the newest anchor that leaves `windows` whole is the base."""
    if windows is None:
        return base, []
    old = [each for each in anchors if each.first_open <= first_open - windows]
    return old[-1] if old else base, anchors[len(old) :]


def thin_out(earlier: list[StateSnapshot], latest: StateSnapshot, most: int) -> list[StateSnapshot]:
    """Those of the `earlier` snapshots to keep, which are no more than `most`.

    Replaying up to a window then takes a time that follows its own age, and not the stream's.
    """
    kept = [*earlier, latest]

    def gap_to_age(position: int) -> float:
        before, after = kept[position - 1].first_open, kept[position + 1].first_open
        return (after - before) / (latest.first_open - after + 1)

    while len(kept) > 2:
        position = min(range(1, len(kept) - 1), key=gap_to_age)
        if len(kept) - 1 <= most and gap_to_age(position) > _GAP_TO_AGE:
            break
        del kept[position]
    return kept[:-1][:most]
