"""The metric along a factor."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from pytest_mlexp.plots import style

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

COLOURS = (style.BLUE, style.ORANGE, style.GREEN, style.PINK, style.AMBER, style.SKY, style.INK)
MARKERS = "os^Dv"
DASHES = ("-", "--", ":", "-.")
MAX_BANDS = 6  # more would hide the lines


@dataclass(frozen=True)
class Line:
    """Means at some levels of a factor, with their intervals if they have any."""

    levels: Sequence[Any]
    means: Sequence[float]
    low: Sequence[float] | None = None
    high: Sequence[float] | None = None


def curve(lines: Mapping[str, Line], *, along: str, metric: str, ax: Axes | None = None) -> Figure:
    """Plot a line for each name. A lone line named "" gets no legend."""
    figure, axes = style.canvas(style.WIDTH, 3, ax)
    levels = list(dict.fromkeys(level for line in lines.values() for level in line.levels))
    numeric = all(
        type(x) is not bool and isinstance(x, int | float) and np.isfinite(x) for x in levels
    )
    places = (
        _number_axis(axes, levels)
        if numeric
        else _category_axis(axes, levels, None if ax else figure)
    )
    handles = []
    for index, line in enumerate(lines.values()):
        x, colour = [places[level] for level in line.levels], COLOURS[index % len(COLOURS)]
        marker = MARKERS[index % len(MARKERS)]
        handles += axes.plot(
            x, line.means, c=colour, marker=marker, ms=3.5, lw=1.3 if numeric else 0.5
        )
        if line.low is None or line.high is None or len(lines) > MAX_BANDS:
            continue
        if numeric:
            axes.fill_between(x, line.low, line.high, color=colour, alpha=0.14, lw=0)
        else:
            axes.vlines(x, line.low, line.high, colors=colour, lw=1.3)
    if list(lines) != [""]:
        style.legend(figure, handles, style.shorten(lines, 36), ax)
    axes.grid(axis="y", c=style.PALE, lw=0.6)
    axes.locator_params(axis="y", nbins=6)
    axes.set_xlabel(style.caption(along), **style.TEXT)
    axes.set_ylabel(style.caption(metric, 30), **style.TEXT)
    return figure


def _number_axis(axes: Axes, levels: Sequence[float]) -> dict[Any, float]:
    from matplotlib.ticker import LogLocator

    ordered = np.sort(levels)
    gaps = np.diff(ordered)
    if len(gaps) > 1 and 0 < 8 * ordered[0] <= ordered[-1] and gaps[-1] >= 3 * gaps[0]:
        axes.set_xscale("log")
        axes.minorticks_off()
        wide = ordered[-1] > 200 * ordered[0]
        axes.xaxis.set_major_locator(LogLocator(subs=(1,) if wide else (1, 3), numticks=7))
        axes.xaxis.set_major_formatter("{x:g}")
        gaps = np.diff(np.log(ordered))
    else:
        axes.locator_params(axis="x", nbins=5, integer=all(isinstance(x, int) for x in levels))
    # The levels themselves are the best ticks, if they are short and far enough apart.
    names = [f"{level:g}" for level in ordered]
    room = 2.6 * gaps.min() / gaps.sum() if len(gaps) else 1
    if max(map(len, names)) <= 6 and style.text_width(names) + 0.05 < room:
        axes.set_xticks(ordered, names)
    return {level: level for level in levels}


def _category_axis(axes: Axes, levels: Sequence[Any], resizable: Figure | None) -> dict[Any, float]:
    names = style.shorten(levels)
    length = style.text_width(names)
    upright = (length + 0.15) * len(names) > style.WIDTH - 1
    if upright and resizable:
        resizable.set_size_inches(max(style.WIDTH, style.ROW * len(names) + 1), 3 + length)
    axes.set_xticks(range(len(names)), names, rotation=90 if upright else 0, **style.TEXT)
    axes.set_xlim(-0.5, len(names) - 0.5)
    return {level: place for place, level in enumerate(levels)}
