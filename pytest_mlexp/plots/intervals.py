"""Plots with one named estimate and its interval on each line."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from pytest_mlexp.plots import style

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

Numbers = Sequence[float | None]

_STATUS_STYLES = {
    "holds": (style.BLUE, "o"),
    "inconclusive": (style.GREY, "s"),
    "refuted": (style.ORANGE, "X"),
    None: (style.INK, "D"),
}


def differences(
    labels: Sequence[str],
    estimates: Numbers,
    low: Numbers,
    high: Numbers,
    *,
    arms: Sequence[str],
    metric: str,
    greater_is_better: bool,
    ax: Axes | None = None,
) -> Figure:
    """Plot each difference a - b with its interval, the most favourable to a on top."""
    sign = 1 if greater_is_better else -1
    values = np.array([estimates, low, high], dtype=float)
    order = np.argsort(-sign * values[0], kind="stable")
    middle, left, right = values[:, order]
    figure, axes = _lines([labels[index] for index in order], ax=ax)
    side = sign * ((left > 0).astype(int) - (right < 0))
    colours = [(style.GREY, style.BLUE, style.ORANGE)[index] for index in side]
    axes.axvline(0, c=style.INK, lw=0.8)
    axes.hlines(range(len(order)), left, right, colors=colours, lw=1.4)
    axes.scatter(middle, range(len(order)), s=14, c=colours, zorder=3)
    a, b = style.shorten(arms)
    axes.set_xlabel(style.caption(f"{metric}: {a} \N{MINUS SIGN} {b}", 36), **style.TEXT)
    return figure


def slices(
    labels: Sequence[str],
    estimates: Numbers,
    low: Numbers,
    high: Numbers,
    statuses: Sequence[str | None],
    *,
    arms: Sequence[str],
    metric: str,
    bound: float | None,
) -> Figure:
    """Plot one arm's score, or two arms' difference, on each slice, in the order given."""
    figure, axes = _lines(labels, 2 * style.NAME_LENGTH)
    middle, left, right = np.array([estimates, low, high], dtype=float)
    handles, names = [], []
    for status, (colour, marker) in _STATUS_STYLES.items():
        if lines := [line for line, own in enumerate(statuses) if own == status]:
            axes.hlines(lines, left[lines], right[lines], colors=colour, lw=1.4)
            points = axes.scatter(middle[lines], lines, s=18, c=colour, marker=marker, zorder=3)
            if status:
                handles.append(points)
                names.append(status)
    if len(arms) > 1:
        axes.axvline(0, c=style.INK, lw=0.8)
    if bound is not None:
        axes.axvline(bound, c=style.INK, lw=0.8, ls="--")
    subject = " \N{MINUS SIGN} ".join(style.shorten(arms))
    axes.set_xlabel(style.caption(f"{metric}: {subject}", 36), **style.TEXT)
    if handles:
        style.legend(figure, handles, names)
    return figure


def importance(
    factors: Sequence[str],
    shares: Numbers,
    low: Numbers,
    high: Numbers,
    *,
    unexplained: float,
    metric: str,
    ax: Axes | None = None,
) -> Figure:
    """Plot each factor's share of the variance, in the order given, and the unexplained rest."""
    figure, axes = _lines([*factors, "(unexplained)"], 2 * style.NAME_LENGTH - 16, ax)
    percent = 100 * np.array([shares, low, high], dtype=float)
    axes.barh(range(len(factors)), percent[0], 0.65, color=style.SKY)
    axes.barh(len(factors), 100 * unexplained, 0.65, color="#bbbbbb")
    axes.hlines(range(len(factors)), percent[1], percent[2], colors=style.INK, lw=1)
    axes.set_xlim(0, 100)
    axes.set_xlabel(style.caption(f"% of the variance of {metric}", 36), **style.TEXT)
    return figure


def _lines(
    labels: Sequence[str], length: int = style.NAME_LENGTH, ax: Axes | None = None
) -> tuple[Figure, Axes]:
    names = style.shorten(labels, length)
    width = max(style.WIDTH, style.text_width(names) + 2.8)
    figure, axes = style.canvas(width, style.ROW * len(names) + 1, ax)
    axes.set_yticks(range(len(names)), names, **style.TEXT)
    axes.set_ylim(len(names) - 0.4, -0.6)
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)
    axes.locator_params(axis="x", nbins=4)
    axes.grid(axis="x", c=style.PALE, lw=0.6)
    return figure, axes
