"""Matplotlib drawings in the page's style, as inline SVG."""

from __future__ import annotations

import io
import re
import threading
import warnings
from collections.abc import Callable, Mapping, Sequence
from statistics import median_low
from typing import Literal

import numpy
from markupsafe import Markup
from matplotlib import style, ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ck_experiment.report import page

# Distinct under the common kinds of colour blindness, on a light page or a dark one.
COLOURS = ("#2f6fde", "#e8710a", "#12a187", "#c2479b", "#56b4e9", "#c9a400", "#8a63d2", "#7a8699")
FAINT = "#98a2b3"
BAD = "#d92d20"

INK = "#596579"  # style.css lightens text of this colour on a dark page
_STYLE = {
    "svg.fonttype": "none",
    "text.parse_math": False,
    "font.size": 9,
    **dict.fromkeys(("text.color", "axes.labelcolor", "xtick.color", "ytick.color"), INK),
    **{f"axes.spines.{side}": False for side in ("top", "right", "left")},
    **{f"{axis}tick.{kind}.size": 0 for axis in "xy" for kind in ("major", "minor")},
    **{f"{axis}tick.major.pad": 5 for axis in "xy"},
    "axes.edgecolor": FAINT,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": FAINT,
    "grid.alpha": 0.25,
    "lines.linewidth": 1.7,
    "lines.markersize": 4.5,
}
_NARROW, _BROAD = 3.9, 12  # inches; at the first, a phone shows the text at about its size
_ONE_AT_A_TIME = threading.Lock()  # matplotlib's style is global

Legend = Mapping[str, str]


def chart(
    title: str,
    draw: Callable[[Axes], Legend | None],
    note: str = "",
    *,
    height: float = 2.8,
    wide: bool = False,
) -> Markup:
    """A chart as SVG. ``draw`` fills the axes, and may return the colour of each legend label.

    ``height`` is in inches. A ``wide`` chart has a row to itself, where others share one. It
    is drawn twice, since a small screen needs a narrow drawing and not a shrunken one.
    """
    try:
        svg, legend = _drawn(draw, (_NARROW, height))
        if wide:
            broad, legend = _drawn(draw, (_BROAD, height))
            svg = Markup('<svg class="broad"') + broad[len("<svg") :] + svg
    except (OverflowError, FloatingPointError):  # a diverged run must not cost the whole page
        svg, legend, note = Markup(), {}, "these values are too large to draw"
    return page.figure(title, svg, legend, note, wide)


def is_narrow(axes: Axes) -> bool:
    """Whether the drawing has a phone's width, and so room for few and short labels."""
    return bool(axes.figure.bbox.width < _BROAD * axes.figure.dpi)


def _drawn(
    draw: Callable[[Axes], Legend | None], size: tuple[float, float]
) -> tuple[Markup, Legend]:
    output = io.StringIO()
    with (
        _ONE_AT_A_TIME,
        # Ids differ by width, because a browser ignores a clip path that lies in a hidden drawing.
        style.context(["default", _STYLE, {"svg.hashsalt": f"ck{size[0]}"}]),
        warnings.catch_warnings(),
        numpy.errstate(over="raise"),
    ):
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser's fonts draw the text
        figure = Figure(figsize=size, layout="constrained")
        legend = draw(figure.add_subplot())
        metadata = dict.fromkeys(("Creator", "Date", "Format", "Type"))
        figure.savefig(output, format="svg", dpi=160, transparent=True, metadata=metadata)
    svg = output.getvalue()
    svg = re.sub(r'<g id="[\w.]+_\d+"', "<g", svg[svg.index("<svg") :])  # alike in every drawing
    return Markup(svg), legend or {}


def short(text: str, limit: int = 26) -> str:
    """Shorten text to a label that fits a drawing. Labels tend to differ at their ends."""
    line = "".join(character if character.isprintable() else " " for character in text)
    return line if len(line) <= limit else f"{line[: limit // 2]}…{line[1 - limit // 2 :]}"


def fit_axis(
    axes: Axes, which: Literal["x", "y"], name: str, values: Sequence[float], *, zero: bool = False
) -> None:
    """Name an axis, and make it logarithmic if its values crowd the low end of a wide range."""
    axis = axes.xaxis if which == "x" else axes.yaxis
    low, high = min(values), max(values)
    is_tight = which == "x" and is_narrow(axes)
    if low > 0 and high > 50 * low and median_low(set(values)) < high / 5:
        axes.set(**{f"{which}scale": "log"})
        is_roomy = high < 500 * low and not is_tight
        axis.set_major_locator(
            ticker.LogLocator(
                subs=(1, 2, 5) if is_roomy else (1,), numticks=4 if is_tight else None
            )
        )
        name = f"{name} (log scale)".lstrip()
    else:
        whole = all(value % 1 == 0 for value in values)
        axis.set_major_locator(
            ticker.MaxNLocator(4 if is_tight else 6, steps=[1, 2, 5, 10], integer=whole)
        )
        if zero and low > 0:
            axes.set(**{f"{which}lim": (0, 1.1 * axis.get_data_interval()[1])})
    axis.set_major_formatter(lambda value, _: f"{value:,.8g}")
    axis.set_minor_formatter(ticker.NullFormatter())
    axis.set_label_text(short(name, 48))


def scatter(axes: Axes, x: Sequence[float], y: Sequence[float], colour: str) -> None:
    """Draw points. Very many become one embedded image, which keeps the page small and quick."""
    size, alpha = (2.5, 0.45) if len(x) > 500 else (4.5, 0.8)
    axes.plot(x, y, "o", color=colour, ms=size, mew=0, alpha=alpha, rasterized=len(x) > 500)
