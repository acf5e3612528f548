"""Charts as plain SVG, in the look of a journal's single column."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from html import escape
from typing import Literal, NamedTuple

WIDTH, HEIGHT = 480, 300
INK, RULE, GREY = "#26303a", "#e6e9ec", "#7b8794"
# Okabe and Ito's colours, which stay apart under colour blindness. The symbols do so in print.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
# Paths around their centre.
_SYMBOLS = {
    "circle": "m-3.5 0a3.5 3.5 0 1 0 7 0a3.5 3.5 0 1 0-7 0z",
    "square": "m-3.2-3.2h6.4v6.4h-6.4z",
    "diamond": "m0-4.5l4.5 4.5-4.5 4.5-4.5-4.5z",
    "triangle up": "m0-4.5l4 7h-8z",
    "triangle down": "m0 4.5l4-7h-8z",
    "star": "m0-5l1.4 3.6 3.6 1.4-3.6 1.4-1.4 3.6-1.4-3.6-3.6-1.4 3.6-1.4z",
    "pentagon": "m0-4l3.8 2.8-1.4 4.4h-4.8l-1.4-4.4z",
}
_LONGEST_NAME, _LONGEST_TITLE = 44, 64
# In pixels. SVG cannot measure text, so a letter has one width, which is a little over the mean.
_LETTER, _LINE, _LEGEND_ROW, _LEGEND_KEY = 7, 15, 20, 34

Limits = tuple[float, float]


@dataclass(frozen=True)
class Style:
    colour: str
    symbol: str = "circle"
    dashes: str = "none"


STYLES = [Style(colour, symbol) for colour, symbol in zip(_COLOURS, _SYMBOLS, strict=False)]
REFERENCE = Style(GREY, "pentagon", "7 5")


@dataclass(frozen=True)
class Series:
    name: str
    style: Style
    x: Iterable[float]
    y: Iterable[float]
    mode: Literal["line", "points", "both", "open points", "faint points", "bars"] = "both"
    intervals: Sequence[tuple[float | None, float | None]] = ()
    """Of each y."""
    in_legend: bool = True


@dataclass(frozen=True)
class Axis:
    title: str
    limits: Limits
    ticks: Mapping[float, str] = field(default_factory=dict)
    """By default, round numbers. A tick's text may have several lines."""
    grid: bool = True

    @classmethod
    def of_scores(cls, title: str, grid: bool = True) -> "Axis":
        return cls(title, (-0.03, 1.03), grid=grid)

    @classmethod
    def of_categories(cls, title: str, names: Sequence[str], grid: bool = False) -> "Axis":
        """The categories lie at 0, 1, 2 and so on."""
        return cls(title, (-0.6, len(names) - 0.4), dict(enumerate(names)), grid)


class Guide(NamedTuple):
    """A dotted line, by default of the chart's full height."""

    x: Limits
    y: Limits | None = None


@dataclass(frozen=True)
class Figure:
    name: str
    """Ends the name of the saved file."""
    caption: str
    series: Sequence[Series]
    x: Axis
    y: Axis
    guides: Sequence[Guide] = ()
    height: int = HEIGHT

    def svg(self) -> str:
        return _Drawing(self).svg()


def around(values: Sequence[float]) -> Limits:
    """Limits that leave a margin on both sides of the values."""
    low, high = min(values), max(values)
    margin = 0.04 * (high - low) or 0.1 * abs(low) or 1
    return low - margin, high + margin


def shortened(words: str, longest: int = _LONGEST_NAME) -> str:
    words = " ".join("".join(c if c.isprintable() else " " for c in words).split())
    return words if len(words) <= longest else words[: longest - 1] + "…"


def _ticks(axis: Axis) -> Mapping[float, str]:
    if axis.ticks:
        return axis.ticks
    low, high = axis.limits
    power = 10.0 ** math.floor(math.log10((high - low) / 6))
    step = next(n * power for n in (1, 2, 5, 10) if (high - low) / (n * power) <= 6)
    places = (n * step for n in range(math.ceil(low / step), math.floor(high / step) + 1))
    return {place: f"{place:,.9g}" for place in places}


def _width(text: str) -> int:
    return _LETTER * max(map(len, text.split("\n")))


def _element(tag: str, content: str = "", **attributes: object) -> str:
    """`content` is markup. Places have one decimal, so that all machines write the same."""
    written = ""
    for name, value in attributes.items():
        shown = f"{value:z.1f}" if isinstance(value, float) else value
        written += f' {name.replace("_", "-")}="{shown}"'
    return f"<{tag}{written}>{content}</{tag}>"


def _text(words: str, x: float, y: float, anchor: str = "middle", angle: int = 0) -> str:
    turned = {"transform": f"rotate({angle} {x:.1f} {y:.1f})"} if angle else {}
    return "".join(
        _element("text", escape(line), x=x, y=y + n * _LINE, text_anchor=anchor, **turned)
        for n, line in enumerate(words.split("\n"))
    )


def _hover(words: str) -> str:
    return _element("title", escape(words))


def _line(points: Iterable[Limits], colour: str, hover: str = "", **more: object) -> str:
    places = " ".join(f"{x:z.1f},{y:z.1f}" for x, y in points)
    return _element("polyline", hover, points=places, fill="none", stroke=colour, **more)


def _marks(series: Series, points: Sequence[Limits], hovers: Sequence[str]) -> Iterator[str]:
    """A series's line and symbols, at places in pixels."""
    style, mode = series.style, series.mode
    if mode in ("line", "both"):
        name = _hover(shortened(series.name))
        yield _line(points, style.colour, name, stroke_width=2, stroke_dasharray=style.dashes)
    if mode != "line":
        for (x, y), hover in zip(points, hovers, strict=False):
            yield _element(
                "path",
                hover,
                d=f"M{x:z.1f} {y:z.1f}{_SYMBOLS[style.symbol]}",
                fill="#fff" if mode == "open points" else style.colour,
                stroke=style.colour,
                opacity=0.4 if mode == "faint points" else 1,
            )


class _Drawing:
    def __init__(self, figure: Figure) -> None:
        self.figure, self.x_ticks, self.y_ticks = figure, _ticks(figure.x), _ticks(figure.y)
        self.left = 16 + max(map(_width, self.y_ticks.values())) + 20 * bool(figure.y.title)
        self.right = WIDTH - 20
        self.legend = self._legend()
        self.top = 14 + max((y for _, _, y in self.legend), default=0)
        self.bottom = self.top + figure.height - 64
        # The texts of the x axis are slanted if they would touch.
        widths = [_width(text) for text in self.x_ticks.values()]
        self.slanted = sum(widths) + 4 * len(widths) > self.right - self.left
        lines = max(text.count("\n") for text in self.x_ticks.values())
        self.height = self.bottom + 48 + (max(widths) // 2 if self.slanted else _LINE * lines)

    def _legend(self) -> list[tuple[Series, int, int]]:
        """Each named series with its place. A row takes as many as fit."""
        start = min(self.left, 56)
        placed, x, y = [], start, _LEGEND_ROW - 6
        for series in (each for each in self.figure.series if each.in_legend):
            width = _LEGEND_KEY + _width(shortened(series.name)) + 18
            if x > start and x + width > WIDTH:
                x, y = start, y + _LEGEND_ROW
            placed.append((series, x, y))
            x += width
        return placed

    def _x(self, value: float) -> float:
        low, high = self.figure.x.limits
        return float(self.left + (self.right - self.left) * (value - low) / (high - low))

    def _y(self, value: float) -> float:
        low, high = self.figure.y.limits
        return float(self.bottom - (self.bottom - self.top) * (value - low) / (high - low))

    def svg(self) -> str:
        parts = [_element("rect", width="100%", height="100%", fill="#fff")]
        parts += [*self._x_axis(), *self._y_axis()]
        for guide in self.figure.guides:
            ends = zip(guide.x, guide.y or self.figure.y.limits, strict=True)
            points = [(self._x(x), self._y(y)) for x, y in ends]
            parts.append(_line(points, GREY, stroke_dasharray="2 3"))
        for series in self.figure.series:
            parts += self._bars(series) if series.mode == "bars" else self._series(series)
        for series, x, y in self.legend:
            # The key is a line of three points, with a symbol on the middle one.
            parts += _marks(series, [(x + 14, y), (x, y), (x + 28, y)], [""])
            parts.append(_text(shortened(series.name), x + _LEGEND_KEY, y + 4, "start"))
        return _element(
            "svg",
            "".join(parts),
            xmlns="http://www.w3.org/2000/svg",
            viewBox=f"0 0 {WIDTH} {self.height}",
            width=WIDTH,
            height=self.height,
            font_family="Helvetica, Arial, sans-serif",
            font_size=13,
            fill=INK,
            role="img",
            aria_label=escape(self.figure.caption),
        )

    def _x_axis(self) -> Iterator[str]:
        axis, bottom = self.figure.x, self.bottom
        for value, text in self.x_ticks.items():
            x = self._x(value)
            if axis.grid:
                yield _line([(x, self.top), (x, bottom)], RULE)
            yield _line([(x, bottom), (x, bottom + 4)], INK)
            yield _text(text, x, bottom + 18, *(("end", -35) if self.slanted else ("middle", 0)))
        yield _line([(self.left, bottom), (self.right, bottom)], INK)
        middle = (self.left + self.right) / 2
        yield _text(shortened(axis.title, _LONGEST_TITLE), middle, self.height - 8)

    def _y_axis(self) -> Iterator[str]:
        axis, left = self.figure.y, self.left
        for value, text in self.y_ticks.items():
            y = self._y(value)
            if axis.grid:
                yield _line([(left, y), (self.right, y)], RULE)
            yield _line([(left - 4, y), (left, y)], INK)
            yield _text(text, left - 7, y + 4, "end")
        yield _line([(left, self.top), (left, self.bottom)], INK)
        middle = (self.top + self.bottom) / 2
        yield _text(shortened(axis.title), 15, middle, angle=-90)

    def _series(self, series: Series) -> Iterator[str]:
        values = list(zip(series.x, series.y, strict=True))
        for (x, _), (low, high) in zip(values, series.intervals, strict=False):
            if low is not None and high is not None:
                ends = [(self._x(x), self._y(end)) for end in (low, high)]
                yield _line(ends, series.style.colour, stroke_width=1.2)
        hovers = [_hover(f"{shortened(series.name)}: {self._worded(x, y)}") for x, y in values]
        yield from _marks(series, [(self._x(x), self._y(y)) for x, y in values], hovers)

    def _worded(self, x: float, y: float) -> str:
        """A point's figures. A place among ticks with texts of their own would mean nothing."""
        figures = ((x, self.figure.x), (y, self.figure.y))
        return ", ".join(f"{round(value, 9):z,.6g}" for value, axis in figures if not axis.ticks)

    def _bars(self, series: Series) -> Iterator[str]:
        for x, count in zip(series.x, series.y, strict=True):
            left, top = self._x(x - 0.4), self._y(count)
            size = {"width": self._x(x + 0.4) - left, "height": self._y(0) - top}
            yield _element("rect", "", x=left, y=top, fill=series.style.colour, **size)
            yield _text(f"{count:,}", self._x(x), top - 5)
