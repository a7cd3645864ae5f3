"""One algorithm against another, a point a dataset."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from pytest_mlexp.plots import style

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MAX_LABELS = 10
GAP = 5  # points between a marker and its name
LABEL_SIZE = 7.5
SIDES = ((1, 0), (-1, 0), (0, -1), (0, 1))


def scatter(
    labels: Sequence[str],
    a: Sequence[float],
    b: Sequence[float],
    *,
    arms: Sequence[str],
    metric: str,
    greater_is_better: bool,
    ax: Axes | None = None,
) -> Figure:
    """Plot `a` upwards against `b`, with the diagonal, and name the points furthest from it."""
    figure, axes = style.canvas(style.WIDTH, style.WIDTH - 0.2, ax)
    up, right = np.asarray(a, dtype=float), np.asarray(b, dtype=float)
    gains = np.round((up - right) * (1 if greater_is_better else -1), 12)
    names = style.shorten(arms)
    groups = (
        (gains > 0, f"{names[0]} better", style.BLUE, "o"),
        (gains < 0, f"{names[1]} better", style.ORANGE, "s"),
        (gains == 0, "tie", style.GREY, "D"),
    )
    handles, entries = [], []
    for members, entry, colour, marker in groups:
        if members.any():
            handles += axes.plot(right[members], up[members], marker, c=colour, ms=4, alpha=0.85)
            entries.append(f"{entry} ({members.sum()})")
    style.legend(figure, handles, entries, ax)
    low, high = min(up.min(), right.min()), max(up.max(), right.max())
    pad = 0.08 * (high - low or abs(high) or 1)
    limits = (low - pad, high + pad)
    axes.plot(limits, limits, c=style.GREY, lw=0.8, zorder=1)
    axes.set(xlim=limits, ylim=limits)
    axes.locator_params(nbins=5)
    axes.set_ylabel(style.caption(f"{metric} of {names[0]}"), **style.TEXT)
    axes.set_xlabel(style.caption(f"{metric} of {names[1]}"), **style.TEXT)
    # The names are placed by position on the page, so the layout must not move afterwards.
    if ax is None:
        figure.draw_without_rendering()
        figure.set_layout_engine("none")
    furthest = np.argsort(-np.abs(gains), kind="stable")[:MAX_LABELS]
    short = style.shorten(labels, 18)
    _name_points(axes, np.column_stack([right, up]), {int(i): short[i] for i in furthest})
    return figure


def _name_points(axes: Axes, points: np.typing.NDArray[np.float64], names: dict[int, str]) -> None:
    """Write each name beside its point, where there is room."""
    from matplotlib.transforms import Bbox

    diagonal = np.linspace(*axes.get_xlim(), 100)[:, None].repeat(2, axis=1)
    # Everything below is measured in points.
    scale = 72 / axes.figure.dpi
    marks = axes.transData.transform(np.concatenate([points, diagonal])) * scale
    frame = Bbox(axes.get_window_extent().get_points() * scale)
    taken: list[Bbox] = []
    for index, name in names.items():
        width = 72 * style.text_width([name]) * LABEL_SIZE / style.FONT_SIZE
        half = np.array([width, LABEL_SIZE]) / 2
        for side in SIDES:
            offset = (half + GAP) * side
            box = Bbox(marks[index] + offset + [-half, half]).padded(GAP - 1.5)
            inside = frame.contains(*box.min) and frame.contains(*box.max)
            if inside and not box.count_overlaps(taken) and not box.count_contains(marks):
                taken.append(box)
                text = axes.annotate(
                    name, tuple(points[index]), tuple(offset), textcoords="offset points"
                )
                text.set(ha="center", va="center", **style.TEXT | {"fontsize": LABEL_SIZE})
                break
