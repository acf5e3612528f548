"""Charts as plain data for Plotly, which draws them in the browser.

Drawing there costs a build next to nothing. The look is that of a journal's single column.
"""

import html
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

WIDTH, HEIGHT = 480, 300
INK, RULE, GREY = "#26303a", "#e6e9ec", "#7b8794"
# Okabe and Ito's colours, which stay apart under colour blindness. The symbols do so in print.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
_SYMBOLS = ("circle", "square", "diamond", "triangle-up", "triangle-down", "star")
_LONGEST_NAME = 44
_LEGEND_ROW, _LETTER = 20, 7

Spec = dict[str, Any]
Number = float | None


@dataclass(frozen=True)
class Style:
    colour: str
    symbol: str = "circle"
    dash: str = "solid"


STYLES = [Style(colour, symbol) for colour, symbol in zip(_COLOURS, _SYMBOLS, strict=True)]
REFERENCE = Style(GREY, "pentagon", "dash")


@dataclass(frozen=True)
class Figure:
    name: str
    """Ends the name of the saved file."""
    caption: str
    spec: Spec


def text(words: str, longest: int = _LONGEST_NAME) -> str:
    """Plotly reads a few HTML tags in any text, and users' words must stay words."""
    words = " ".join(words.split())
    return html.escape(words if len(words) <= longest else words[: longest - 1] + "…", quote=False)


def _rounded(values: Iterable[Number]) -> list[Number]:
    """Short, and the same where arithmetic differs in its last bits."""
    return [None if value is None else float(f"{value:.7g}") for value in values]


def series(
    name: str | None,
    style: Style,
    x: Iterable[Number],
    y: Iterable[Number],
    mode: str = "lines+markers",
    *,
    intervals: Sequence[tuple[Number, Number]] = (),
    **marker: Any,
) -> Spec:
    """A line or points. One without a name stays out of the legend."""
    y = _rounded(y)
    trace: Spec = {
        "type": "scatter",
        "mode": mode,
        "name": text(name or ""),
        "showlegend": name is not None,
        "x": _rounded(x),
        "y": y,
        "cliponaxis": False,
        "line": {"color": style.colour, "width": 2, "dash": style.dash},
        "marker": {
            "color": style.colour,
            "symbol": style.symbol,
            "size": 7,
            "line": {"color": style.colour, "width": 1.3},
            **marker,
        },
    }
    if intervals:
        lows, highs = zip(*intervals, strict=True)
        trace["error_y"] = {
            "array": _rounded(map(_distance, y, highs)),
            "arrayminus": _rounded(map(_distance, lows, y)),
            "color": style.colour,
            "thickness": 1.2,
            "width": 0,
        }
    return trace


def _distance(low: Number, high: Number) -> Number:
    return None if low is None or high is None else max(high - low, 0)


def bars(counts: Sequence[int]) -> Spec:
    return {
        "type": "bar",
        "showlegend": False,
        "y": list(counts),
        "text": [f"{count:,}" for count in counts],
        "textposition": "outside",
        "cliponaxis": False,
        "marker": {"color": STYLES[0].colour},
    }


def axis(title: str, limits: tuple[float, float] | None = None, **more: Any) -> Spec:
    spec = {
        "title": {"text": text(title, 64), "standoff": 8},
        "type": "linear",
        "automargin": True,
        "showline": True,
        "linecolor": INK,
        "ticks": "outside",
        "ticklen": 4,
        "tickcolor": INK,
        "gridcolor": RULE,
        "zeroline": False,
    }
    return spec | ({"range": _rounded(limits)} if limits else {}) | more


def score_axis(title: str) -> Spec:
    return axis(title, (-0.03, 1.03), dtick=0.2)


def category_axis(title: str, names: Sequence[str], **more: Any) -> Spec:
    """The categories lie at 0, 1, 2 and so on."""
    ticks = {"tickvals": list(range(len(names))), "ticktext": list(names), "showgrid": False}
    return axis(title, (-0.6, len(names) - 0.4)) | ticks | more


def guide(x: tuple[float, float], y: tuple[float, float] | None = None) -> Spec:
    """A dotted line, by default of the chart's full height."""
    (x0, x1), (y0, y1) = _rounded(x), _rounded(y or (0, 1))
    ends = {"x0": x0, "x1": x1, "y0": y0, "y1": y1, "yref": "y" if y else "paper"}
    return {
        "type": "line",
        "layer": "below",
        "line": {"color": GREY, "width": 1, "dash": "dot"},
    } | ends


def chart(
    traces: Sequence[Spec], x: Spec, y: Spec, guides: Sequence[Spec] = (), height: int = HEIGHT
) -> Spec:
    names = [trace["name"] for trace in traces if trace["showlegend"]]
    widths = [_LETTER * len(name) + 45 for name in names]
    in_one_row = sum(widths) < WIDTH - 70
    legend_height = _LEGEND_ROW * (min(len(names), 1) if in_one_row else len(names))
    layout = {
        "width": WIDTH,
        "height": height + legend_height,
        "margin": {"l": 56, "r": 16, "t": 16 + legend_height, "b": 48},
        "font": {"family": "Helvetica, Arial, sans-serif", "size": 13, "color": INK},
        "showlegend": bool(names),
        "legend": {
            "orientation": "h" if in_one_row else "v",
            "x": 0,
            "y": 1.01,
            "yanchor": "bottom",
            "maxheight": 1,
        },
        "xaxis": x,
        "yaxis": y,
        "shapes": list(guides),
    }
    return {"data": list(traces), "layout": layout}
