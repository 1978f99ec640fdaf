"""The geometry of line charts, which a template draws as SVG."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from matplotlib.ticker import MaxNLocator

from ..features.formatting import number

WIDTH, HEIGHT = 520, 190
LEFT, RIGHT, TOP, BOTTOM = 62, WIDTH - 34, 10, HEIGHT - 24


class Series(NamedTuple):
    """A point with no value breaks the line."""

    name: str
    points: Sequence[tuple[float, float | None]]


class Mark(NamedTuple):
    x: float
    kind: str
    text: str


@dataclass(frozen=True, slots=True)
class Line:
    name: str
    path: str
    dots: list[tuple[float, float, str]]


@dataclass(frozen=True, slots=True)
class Chart:
    """All places are in the SVG's own units."""

    lines: list[Line] = field(default_factory=list)
    x_ticks: list[tuple[float, str]] = field(default_factory=list)
    y_ticks: list[tuple[float, str]] = field(default_factory=list)
    marks: list[Mark] = field(default_factory=list)


def chart(
    series: Sequence[Series],
    marks: Sequence[Mark] = (),
    *,
    spell_x: Callable[[float], str] = number,
    spell_y: Callable[[float], str] = number,
    whole_x: bool = True,
    holding: Sequence[float] = (0,),
) -> Chart:
    """Its vertical axis reaches the values in `holding`, as well as those of the series."""
    known = [(x, y) for each in series for x, y in each.points if y is not None]
    if not known:
        return Chart()
    xs, ys = zip(*known, strict=True)
    first, last = (min(xs), max(xs)) if min(xs) < max(xs) else (xs[0] - 1, xs[0] + 1)
    least, most = min(*ys, *holding), max(*ys, *holding)
    levels = MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values(least, most + (least == most))
    low, high = levels[0], levels[-1]

    def across(x: float) -> float:
        return round(LEFT + (RIGHT - LEFT) * (x - first) / (last - first), 1)

    def up(y: float) -> float:
        return round(BOTTOM - (BOTTOM - TOP) * (y - low) / (high - low), 1)

    def line(name: str, points: Sequence[tuple[float, float | None]]) -> Line:
        path, dots, pen = [], [], "M"
        for x, y in points:
            if y is not None:
                path.append(f"{pen}{across(x)},{up(y)}")
                dots.append((across(x), up(y), f"{name}: {spell_y(y)}, at {spell_x(x)}"))
            pen = "M" if y is None else "L"
        return Line(name, "".join(path), dots)

    stops = MaxNLocator(4, integer=whole_x).tick_values(first, last)
    return Chart(
        [line(*each) for each in series],
        [(across(x), spell_x(x)) for x in stops if first <= x <= last],
        [(up(y), spell_y(y)) for y in levels],
        [mark._replace(x=across(mark.x)) for mark in marks if first <= mark.x <= last],
    )
