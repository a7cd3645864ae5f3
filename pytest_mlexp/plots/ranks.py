"""Plots of a ranking of several algorithms."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import permutations
from math import ceil
from textwrap import wrap
from typing import TYPE_CHECKING

import numpy as np

from pytest_mlexp.plots import style

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

LEAD_COLOURS = {1: "#a6d3f0", 0: "#f0f0f0", -1: "#f6c6a4"}


def critical_difference(
    names: Sequence[str],
    ranks: Sequence[float],
    groups: Sequence[Sequence[str]],
    stray_pairs: Sequence[Sequence[str]] = (),
    *,
    ax: Axes | None = None,
) -> Figure:
    """Plot mean ranks, which must ascend, with a bar over each group of several neighbours.

    The stray pairs, which no bar can join, are named below.
    """
    count = len(names)
    bars = [(names.index(group[0]), names.index(group[-1])) for group in groups if len(group) > 1]
    labels = [
        f"{name} ({rank:.2f})" for name, rank in zip(style.shorten(names), ranks, strict=True)
    ]
    half, top = ceil(count / 2), 0.6 + 0.45 * len(bars) + 0.6
    margins = style.text_width(labels[:half]) + 0.15, style.text_width(labels[half:]) + 0.15
    span = max(2.0, 0.17 * count)
    width = sum(margins) + span
    footnote = _footnote(names, stray_pairs, width)
    depth = top + half + len(footnote)
    height = style.ROW * depth + 0.5
    figure, axes = style.canvas(width, height, ax)
    if ax is None:
        figure.set_layout_engine("none")
        axes.set_position((0, 0, 1, 1 - 0.5 / height))
    else:
        # The names keep their size, so the axis of ranks gets what they leave.
        span = max(ax.bbox.width / figure.dpi - sum(margins), span / 4)
    overhang = 0.04 * count
    per_inch = (count - 1 + 2 * overhang) / span
    limits = 1 - overhang - margins[0] * per_inch, count + overhang + margins[1] * per_inch
    axes.set(xlim=limits, ylim=(depth, 0), yticks=[])
    for number, words in enumerate(footnote):
        axes.text(sum(limits) / 2, top + half + number + 0.5, words, ha="center", **style.TEXT)
    axes.set_xticks(range(1, count + 1, ceil(count / 10)))
    axes.xaxis.tick_top()
    axes.xaxis.set_label_position("top")
    middle = ((1 + count) / 2 - limits[0]) / (limits[1] - limits[0])
    axes.set_xlabel("mean rank (1 is best)", x=middle, **style.TEXT)
    axes.spines[["left", "bottom"]].set_visible(False)
    axes.spines["top"].set(visible=True, color=style.GREY, bounds=(1, count))
    for index, (label, rank) in enumerate(zip(labels, ranks, strict=True)):
        left = index < half
        line = top + (index if left else count - 1 - index)
        end = 1 - overhang if left else count + overhang
        axes.plot([rank, rank, end], [0, line, line], c=style.GREY, lw=0.8)
        axes.annotate(
            label,
            (end, line),
            (-3 if left else 3, 0),
            textcoords="offset points",
            ha="right" if left else "left",
            va="center",
            annotation_clip=False,
            **style.TEXT,
        )
    for number, (first, last) in enumerate(bars):
        ends, line = [ranks[first], ranks[last]], 0.6 + 0.45 * number
        axes.plot(ends, [line, line], "o-", c=style.BLUE, lw=3, ms=2.5, solid_capstyle="round")
    return figure


def _footnote(names: Sequence[str], pairs: Sequence[Sequence[str]], width: float) -> list[str]:
    if not pairs:
        return []
    short = dict(zip(names, style.shorten(names), strict=True))
    text = "Also not told apart: " + "; ".join(f"{short[a]} and {short[b]}" for a, b in pairs)
    length = len(text)
    while style.text_width(lines := wrap(text, length)) > 0.95 * width:
        length = int(0.9 * min(length, 200))
    return lines


def pairwise(
    names: Sequence[str],
    wins: Sequence[Sequence[int]],
    leads: Sequence[Sequence[int]],
    *,
    ax: Axes | None = None,
) -> Figure:
    """Plot on how many datasets each row beats each column, coloured where the pair differs.

    A lead is 1 where the test finds the row better, -1 where worse, and otherwise 0.
    """
    from matplotlib.collections import PolyCollection

    count = len(names)
    numbers = [str(number) for number in range(1, count + 1)]
    labels = [f"{name} [{n}]" for name, n in zip(style.shorten(names), numbers, strict=True)]
    cell = max(0.42 if count < 7 else 0.26, style.text_width([str(np.max(wins))]) + 0.07)
    figure, axes = style.canvas(
        style.text_width(labels) + cell * count + 0.25, cell * count + 0.35, ax
    )
    pairs = list(permutations(range(count), 2))
    colours = [LEAD_COLOURS[leads[row][column]] for row, column in pairs]
    corners = 0.47 * np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)])
    squares = np.array(pairs)[:, None, ::-1] + corners
    axes.add_collection(PolyCollection(list(squares), facecolors=colours, linewidths=0))
    for row, column in pairs:
        text = axes.text(
            column, row, str(wins[row][column]), ha="center", va="center_baseline", **style.TEXT
        )
        text.set_in_layout(False)
    axes.set(xlim=(-0.5, count - 0.5), ylim=(count - 0.5, -0.5))
    axes.set_xticks(range(count), numbers, **style.TEXT)
    axes.set_yticks(range(count), labels, **style.TEXT)
    axes.xaxis.tick_top()
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    return figure
