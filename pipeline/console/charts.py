"""The geometry of line charts, which a template draws as SVG."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from matplotlib.ticker import MaxNLocator

from ..features.formatting import number

# Across, positions are percentages, so a chart takes any width while its text keeps its size.
HEIGHT = 190
TOP, BOTTOM = 10, HEIGHT - 24


class Series(NamedTuple):
    """A named line of (x, y) points. A point whose y is None leaves a gap."""

    name: str
    points: Sequence[tuple[float, float | None]]


class Annotation(NamedTuple):
    """A vertical line with a tooltip. Its `kind` is a CSS class."""

    x: float
    kind: str
    text: str


@dataclass(frozen=True, slots=True)
class Line:
    """A series as an SVG `path`, and a dot (x, y, tooltip) for each point."""

    name: str
    path: str
    dots: list[tuple[float, float, str]]


@dataclass(frozen=True, slots=True)
class Chart:
    """A chart that is ready to draw. Heights are in pixels, and a tick is (position, text)."""

    lines: list[Line] = field(default_factory=list)
    x_ticks: list[tuple[float, str]] = field(default_factory=list)
    y_ticks: list[tuple[float, str]] = field(default_factory=list)
    annotations: list[Annotation] = field(default_factory=list)


def chart(
    series: Sequence[Series],
    annotations: Sequence[Annotation] = (),
    *,
    format_x: Callable[[float], str] = number,
    format_y: Callable[[float], str] = number,
    integer_x: bool = True,
    y_includes: Sequence[float] = (0,),
    last_x: float | None = None,
) -> Chart:
    """Lay out a chart. Its axes span the series, and also `y_includes` and any `last_x`."""
    known = [(x, y) for each in series for x, y in each.points if y is not None]
    if not known:
        return Chart()
    xs, ys = zip(*known, strict=True)
    xs += () if last_x is None else (last_x,)
    first, last = (min(xs), max(xs)) if min(xs) < max(xs) else (xs[0] - 1, xs[0] + 1)
    least, most = min(*ys, *y_includes), max(*ys, *y_includes)
    levels = MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values(least, most + (least == most))
    low, high = levels[0], levels[-1]

    def to_x(x: float) -> float:
        return round(100 * (x - first) / (last - first), 2)

    def to_y(y: float) -> float:
        return round(BOTTOM - (BOTTOM - TOP) * (y - low) / (high - low), 1)

    def line(name: str, points: Sequence[tuple[float, float | None]]) -> Line:
        path, dots, pen = [], [], "M"
        for x, y in points:
            if y is not None:
                path.append(f"{pen}{to_x(x)},{to_y(y)}")
                dots.append((to_x(x), to_y(y), f"{name}: {format_y(y)}, at {format_x(x)}"))
            pen = "M" if y is None else "L"
        return Line(name, "".join(path), dots)

    stops = MaxNLocator(4, integer=integer_x).tick_values(first, last)
    return Chart(
        [line(*each) for each in series],
        [(to_x(x), format_x(x)) for x in stops if first <= x <= last],
        [(to_y(y), format_y(y)) for y in levels],
        [mark._replace(x=to_x(mark.x)) for mark in annotations if first <= mark.x <= last],
    )
