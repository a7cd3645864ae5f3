"""The distribution of voting margins."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from pytest_mlexp.plots import style
from pytest_mlexp.plots.curve import COLOURS, DASHES

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


def margins(lines: Mapping[str, ArrayLike], *, ax: Axes | None = None) -> Figure:
    """Plot, for each name, the share of its margins that are at most each value."""
    figure, axes = style.canvas(style.WIDTH, 3, ax)
    handles = []
    for index, values in enumerate(lines.values()):
        steps, counts = np.unique(values, return_counts=True)
        handles += axes.step(
            [-1, *steps, 1],
            [0, *counts.cumsum() / counts.sum(), 1],
            where="post",
            c=COLOURS[index % len(COLOURS)],
            ls=DASHES[index % len(DASHES)],
            lw=1.3,
        )
    style.legend(figure, handles, style.shorten(lines, 36), ax)
    axes.axvline(0, c=style.GREY, lw=0.8, zorder=1)
    axes.set(xlim=(-1.03, 1.03), ylim=(-0.02, 1.02), xticks=[-1, -0.5, 0, 0.5, 1])
    axes.grid(axis="y", c=style.PALE, lw=0.6)
    axes.set_xlabel("voting margin", **style.TEXT)
    axes.set_ylabel("cumulative share of examples", **style.TEXT)
    return figure
