"""Lays out an alert's accounts and their partners, for the page to draw."""

import math
from collections import defaultdict
from dataclasses import dataclass

from .reader import Row

WIDTH = 1000
_ROW, _LEAST_HEIGHT = 32, 200
_OURS, _THEIRS = 15, 7  # radii


@dataclass(frozen=True, slots=True)
class Spot:
    """`side` is where its name goes."""

    account: str
    x: float
    y: float
    side: str
    radius: int = _THEIRS


@dataclass(frozen=True, slots=True)
class Arrow:
    path: str
    src: str
    dst: str
    link: Row


@dataclass(frozen=True, slots=True)
class Drawing:
    height: float
    spots: list[Spot]
    arrows: list[Arrow]


def lay_out(ours: list[str], links: list[Row]) -> Drawing:
    """Two accounts have their own partners outside them, and those that they share in between.
    One account has its payers on the left, and the others on the right."""
    known: dict[str, set[str | bool]] = defaultdict(set)
    for link in (each for each in links if each["partner"] not in ours):
        known[link["partner"]].add(link["account"] if len(ours) == 2 else link["paid"])
    left, right = ({ours[0]}, {ours[1]}) if len(ours) == 2 else ({False}, {True})
    columns: dict[str, list[str]] = {"left": [], "right": [], "between": []}
    for partner, by in known.items():
        side = "left" if by == left else "right" if by == right or len(ours) == 1 else "between"
        columns[side].append(partner)

    half = -(-len(columns["between"]) // 2)
    tallest = max(len(columns["left"]), len(columns["right"]), 2 * (1.4 * half + 1.5))
    middle = (height := max(_ROW * (tallest + 1), _LEAST_HEIGHT)) / 2
    places = (0.37, 0.63) if len(ours) == 2 else (0.5,)
    spots = [
        Spot(id, WIDTH * x, middle, "below", _OURS) for id, x in zip(ours, places, strict=True)
    ]
    for side, way in (("left", -1), ("right", 1)):
        for n, partner in enumerate(columns[side]):
            y = _ROW * (n - (len(columns[side]) - 1) / 2)
            x = WIDTH * (0.5 + way * 0.34) - way * y * y / 600  # an arc
            spots.append(Spot(partner, x, middle + y, side))
    for n, partner in enumerate(columns["between"]):
        way = 1 if n % 2 else -1
        y = middle + way * _ROW * (1.4 * (n // 2) + 1.7)
        spots.append(Spot(partner, WIDTH / 2, y, "below" if way > 0 else "above"))

    at, arrows = {spot.account: spot for spot in spots}, {}
    for link in links:
        src, dst = (link["account"], link["partner"])[:: 1 if link["paid"] else -1]
        if src != dst:
            arrows.setdefault((src, dst), Arrow(_curve(at[src], at[dst]), src, dst, link))
    return Drawing(height, spots, list(arrows.values()))


def _curve(src: Spot, dst: Spot) -> str:
    """Bent a little, so that the two ways between a pair stay apart."""
    length = math.hypot(dx := dst.x - src.x, dy := dst.y - src.y)
    bend = (src.x + dst.x) / 2 + 10 * dy / length, (src.y + dst.y) / 2 - 10 * dx / length

    def rim(spot: Spot, gap: float) -> str:
        part = (spot.radius + gap) / math.hypot(bend[0] - spot.x, bend[1] - spot.y)
        return f"{spot.x + part * (bend[0] - spot.x):.1f},{spot.y + part * (bend[1] - spot.y):.1f}"

    return f"M{rim(src, 1)} Q{bend[0]:.1f},{bend[1]:.1f} {rim(dst, 3)}"
