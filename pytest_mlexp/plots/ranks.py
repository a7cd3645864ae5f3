"""Plots of a ranking of several algorithms."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import permutations
from math import ceil
from typing import TYPE_CHECKING

import numpy as np

from pytest_mlexp.plots import style

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def critical_difference(
    names: Sequence[str], ranks: Sequence[float], groups: Sequence[Sequence[str]]
) -> Figure:
    """Plot mean ranks, which must ascend, with a bar over each group of several neighbours."""
    count = len(names)
    bars = [(names.index(group[0]), names.index(group[-1])) for group in groups if len(group) > 1]
    labels = [
        f"{name} ({rank:.2f})" for name, rank in zip(style.shorten(names), ranks, strict=True)
    ]
    half, top = ceil(count / 2), 0.6 + 0.45 * len(bars) + 0.6
    margins = style.text_width(labels[:half]) + 0.15, style.text_width(labels[half:]) + 0.15
    span = max(2.0, 0.17 * count)
    width, height = sum(margins) + span, style.ROW * (top + half) + 0.5
    figure, axes = style.canvas(width, height)
    figure.set_layout_engine("none")
    axes.set_position((margins[0] / width, 0, span / width, 1 - 0.5 / height))
    overhang = 0.04 * count
    axes.set(xlim=(1 - overhang, count + overhang), ylim=(top + half, 0), yticks=[])
    axes.set_xticks(range(1, count + 1, ceil(count / 10)))
    axes.xaxis.tick_top()
    axes.xaxis.set_label_position("top")
    axes.set_xlabel("mean rank (1 is best)", **style.TEXT)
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


def pairwise(
    names: Sequence[str], wins: Sequence[Sequence[int]], differ: Sequence[Sequence[bool]]
) -> Figure:
    """Plot on how many datasets each row beats each column, coloured where the pair differs.

    The algorithms must be in rank order, best first.
    """
    from matplotlib.collections import PolyCollection

    count = len(names)
    numbers = [str(number) for number in range(1, count + 1)]
    labels = [f"{name} [{n}]" for name, n in zip(style.shorten(names), numbers, strict=True)]
    cell = max(0.42 if count < 7 else 0.26, style.text_width([str(np.max(wins))]) + 0.07)
    figure, axes = style.canvas(style.text_width(labels) + cell * count + 0.25, cell * count + 0.35)
    pairs = list(permutations(range(count), 2))
    colours = [
        ("#a6d3f0" if row < column else "#f6c6a4") if differ[row][column] else "#f0f0f0"
        for row, column in pairs
    ]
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
