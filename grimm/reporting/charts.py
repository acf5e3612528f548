"""Line and bar charts as SVG that stands alone, so that a figure can go into a paper."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from xml.etree.ElementTree import Element, SubElement, tostring

WIDTH, HEIGHT = 460, 270
LEFT, RIGHT, TOP, BOTTOM = 54, 14, 12, 46
INK, RULE = "#26303a", "#e1e5e9"
# Okabe and Ito's colours, which stay apart under colour blindness.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
GREY = "#7b8794"
_LEGEND_ROW, _LETTER = 18, 7.0


@dataclass(frozen=True)
class Axis:
    title: str
    ticks: Sequence[float]

    def share(self, value: float) -> float:
        return (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0])


@dataclass(frozen=True)
class Line:
    name: str
    colour: str
    points: Sequence[tuple[float, float]]
    intervals: Sequence[tuple[float | None, float | None]] = ()
    dashed: bool = False
    dots: bool = True


def fraction_axis(title: str) -> Axis:
    return Axis(title, [step / 5 for step in range(6)])


def count_axis(title: str, most: float) -> Axis:
    power = 10 ** math.floor(math.log10(max(most, 5) / 5))
    step = next(factor * power for factor in (1, 2, 5, 10) if 5 * factor * power >= most)
    return Axis(title, range(0, max(1, math.ceil(most / step)) * step + 1, step))


class _Canvas:
    def __init__(self, title: str, x_title: str, y: Axis, legend: Sequence[Line]) -> None:
        self.y_axis = y
        self.root = Element("svg", xmlns="http://www.w3.org/2000/svg", role="img", fill=INK)
        self.root.attrib |= {"font-family": "Helvetica, Arial, sans-serif", "font-size": "13"}
        SubElement(self.root, "title").text = title
        self.add("rect", width="100%", height="100%", fill="#fff")
        for tick in y.ticks:
            level = self.y(tick)
            self.add("line", x1=self.x(0), x2=self.x(1), y1=level, y2=level, stroke=RULE)
            self.text(_tick(tick), LEFT - 6, level + 4, "end")
        self.text(x_title, self.x(0.5), HEIGHT - 10)
        self.text(y.title, -(TOP + HEIGHT - BOTTOM) / 2, 13).set("transform", "rotate(-90)")
        height = self._legend(legend)
        self.root.attrib |= {"viewBox": f"0 0 {WIDTH} {height}", "width": str(WIDTH)}
        self.root.set("height", str(height))

    def x(self, share: float) -> float:
        return LEFT + share * (WIDTH - LEFT - RIGHT)

    def y(self, value: float) -> float:
        return HEIGHT - BOTTOM - self.y_axis.share(value) * (HEIGHT - BOTTOM - TOP)

    def add(self, tag: str, **attributes: float | str) -> Element:
        written = {
            name.replace("_", "-"): value if isinstance(value, str) else _coordinate(value)
            for name, value in attributes.items()
        }
        return SubElement(self.root, tag, written)

    def text(self, words: str, x: float, y: float, anchor: str = "middle") -> Element:
        element = self.add("text", x=x, y=y, text_anchor=anchor)
        element.text = words
        return element

    def stroke(self, line: Line, points: Sequence[tuple[float, float]]) -> None:
        path = " ".join(f"{_coordinate(x)},{_coordinate(y)}" for x, y in points)
        dashes = {"stroke_dasharray": "5 3"} if line.dashed else {}
        self.add("polyline", points=path, fill="none", stroke=line.colour, stroke_width=2, **dashes)

    def _legend(self, lines: Sequence[Line]) -> int:
        x, y = float(LEFT), HEIGHT + 10
        for line in lines:
            name = line.name if len(line.name) <= 44 else line.name[:43] + "…"
            width = 38 + _LETTER * len(name)
            if x + width > WIDTH and x > LEFT:
                x, y = LEFT, y + _LEGEND_ROW
            self.stroke(line, [(x, y - 4), (x + 18, y - 4)])
            self.text(name, x + 23, y, "start")
            x += width
        return y + 10 if lines else HEIGHT

    def svg(self) -> str:
        return tostring(self.root, encoding="unicode")


def _coordinate(value: float) -> str:
    return f"{round(value, 6):.1f}".removesuffix(".0")


def _tick(value: float) -> str:
    return f"{value / 1000:g}k" if value >= 10_000 else f"{value:g}"


def line_chart(title: str, x: Axis, y: Axis, lines: Sequence[Line]) -> str:
    canvas = _Canvas(title, x.title, y, lines)
    for tick in x.ticks:
        at, base = canvas.x(x.share(tick)), HEIGHT - BOTTOM
        canvas.add("line", x1=at, x2=at, y1=base, y2=base + 4, stroke=GREY)
        canvas.text(_tick(tick), at, base + 17)
    for line in lines:
        points = [(canvas.x(x.share(across)), canvas.y(up)) for across, up in line.points]
        for (at, _), (low, high) in zip(points, line.intervals, strict=False):
            if low is not None and high is not None:
                ends = {"y1": canvas.y(low), "y2": canvas.y(high)}
                canvas.add(
                    "line", x1=at, x2=at, stroke=line.colour, stroke_width=5, opacity="0.25", **ends
                )
        canvas.stroke(line, points)
        for at, level in points if line.dots else ():
            canvas.add("circle", cx=at, cy=level, r=3, fill=line.colour)
    return canvas.svg()


def bar_chart(title: str, x_title: str, y_title: str, bars: dict[str, int]) -> str:
    canvas = _Canvas(title, x_title, count_axis(y_title, 1.1 * max(bars.values())), [])
    for place, (name, count) in enumerate(bars.items()):
        left, middle, right = (canvas.x((place + at) / len(bars)) for at in (0.15, 0.5, 0.85))
        top, base = canvas.y(count), canvas.y(0)
        canvas.add("rect", x=left, y=top, width=right - left, height=base - top, fill=COLOURS[0])
        canvas.text(f"{count:,}", middle, top - 4)
        canvas.text(name, middle, base + 17)
    return canvas.svg()
