"""One metric against another, with the Pareto front."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from pytest_mlexp.plots import style
from pytest_mlexp.plots.curve import COLOURS, MARKERS

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

LOG_FROM = 30  # the ratio of the largest value to the smallest, as times and sizes often have


def tradeoff(
    points: Mapping[str, Sequence[float]],
    *,
    metrics: Sequence[str],
    greater_is_better: Sequence[bool],
    ax: Axes | None = None,
) -> Figure:
    """Plot an (x, y) for each name, and join the points that no other dominates."""
    figure, axes = style.canvas(style.WIDTH, 3.2, ax)
    values = np.array(list(points.values()))
    merits = values * np.where(greater_is_better, 1, -1)
    front = values[[not ((merits >= x).all(1) & (merits > x).any(1)).any() for x in merits]]
    # The steps outline what is dominated. A straight line would promise the points between.
    steps = "steps-pre" if greater_is_better[0] else "steps-post"
    axes.plot(*front[front[:, 0].argsort()].T, c=style.GREY, lw=0.8, drawstyle=steps)
    handles = []
    for index, (x, y) in enumerate(values):
        handles += axes.plot(x, y, MARKERS[index % len(MARKERS)], c=COLOURS[index % len(COLOURS)])
    style.legend(figure, handles, style.shorten(points, 36), ax)
    for name, column, metric, greater in zip(
        "xy", values.T, metrics, greater_is_better, strict=True
    ):
        axis = getattr(axes, f"{name}axis")
        if 0 < LOG_FROM * column.min() <= column.max():
            axes.set(**{f"{name}scale": "log"})
            axis.set_major_formatter("{x:g}")
        else:
            axis.get_major_locator().set_params(nbins=5)
        label = f"{metric} ({'higher' if greater else 'lower'} is better)"
        axis.set_label_text(style.caption(label, 36), **style.TEXT)
    axes.grid(c=style.PALE, lw=0.6)
    return figure
