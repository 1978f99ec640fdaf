"""Lays out an alert's accounts and their partners, for the page to draw."""

import math
from collections import defaultdict
from dataclasses import dataclass

from .sql import Row

WIDTH = 1000
_ROW_HEIGHT, _MIN_HEIGHT = 32, 200
_ALERTED_RADIUS, _PARTNER_RADIUS = 15, 7


@dataclass(frozen=True, slots=True)
class Node:
    """An account's circle. `side` is where its name is written."""

    account: str
    x: float
    y: float
    side: str
    radius: int = _PARTNER_RADIUS


@dataclass(frozen=True, slots=True)
class Arrow:
    """The payments from one account to another: an SVG `path`, and their totals in `link`."""

    path: str
    src: str
    dst: str
    link: Row


@dataclass(frozen=True, slots=True)
class GraphLayout:
    """A drawing `WIDTH` wide. The alert's own accounts are its first `nodes`."""

    height: float
    nodes: list[Node]
    arrows: list[Arrow]


def lay_out(alerted: list[str], links: list[Row]) -> GraphLayout:
    """Place the `alerted` accounts in the middle, and their partners around them.

    Two accounts have their own partners on the outside, and those that they share in between. One
    account has its payers on the left, and the others on the right.
    """
    known: dict[str, set[str | bool]] = defaultdict(set)
    for link in (each for each in links if each["partner"] not in alerted):
        known[link["partner"]].add(link["account"] if len(alerted) == 2 else link["paid"])
    left, right = ({alerted[0]}, {alerted[1]}) if len(alerted) == 2 else ({False}, {True})
    columns: dict[str, list[str]] = {"left": [], "right": [], "between": []}
    for partner, by in known.items():
        side = "left" if by == left else "right" if by == right or len(alerted) == 1 else "between"
        columns[side].append(partner)

    half = -(-len(columns["between"]) // 2)
    tallest = max(len(columns["left"]), len(columns["right"]), 2 * (1.4 * half + 1.5))
    middle = (height := max(_ROW_HEIGHT * (tallest + 1), _MIN_HEIGHT)) / 2
    places = (0.37, 0.63) if len(alerted) == 2 else (0.5,)
    nodes = [
        Node(id, WIDTH * x, middle, "below", _ALERTED_RADIUS)
        for id, x in zip(alerted, places, strict=True)
    ]
    for side, way in (("left", -1), ("right", 1)):
        for n, partner in enumerate(columns[side]):
            y = _ROW_HEIGHT * (n - (len(columns[side]) - 1) / 2)
            x = WIDTH * (0.5 + way * 0.34) - way * y * y / 600  # an arc
            nodes.append(Node(partner, x, middle + y, side))
    for n, partner in enumerate(columns["between"]):
        way = 1 if n % 2 else -1
        y = middle + way * _ROW_HEIGHT * (1.4 * (n // 2) + 1.7)
        nodes.append(Node(partner, WIDTH / 2, y, "below" if way > 0 else "above"))

    at, arrows = {node.account: node for node in nodes}, {}
    for link in links:
        src, dst = (link["account"], link["partner"])[:: 1 if link["paid"] else -1]
        if src != dst:
            arrows.setdefault((src, dst), Arrow(_curve(at[src], at[dst]), src, dst, link))
    return GraphLayout(height, nodes, list(arrows.values()))


def _curve(src: Node, dst: Node) -> str:
    """An SVG path, bent a little so that a pair's two directions stay apart."""
    length = math.hypot(dx := dst.x - src.x, dy := dst.y - src.y)
    bend = (src.x + dst.x) / 2 + 10 * dy / length, (src.y + dst.y) / 2 - 10 * dx / length

    def rim(node: Node, gap: float) -> str:
        part = (node.radius + gap) / math.hypot(bend[0] - node.x, bend[1] - node.y)
        return f"{node.x + part * (bend[0] - node.x):.1f},{node.y + part * (bend[1] - node.y):.1f}"

    return f"M{rim(src, 1)} Q{bend[0]:.1f},{bend[1]:.1f} {rim(dst, 3)}"
