"""What all plots share: colours, sizes and the handling of users' names."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from math import ceil
from textwrap import fill
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# Okabe and Ito's palette, which survives colour blindness.
BLUE, ORANGE, GREEN, PINK, SKY, AMBER = (
    "#0072b2",
    "#d55e00",
    "#009e73",
    "#cc79a7",
    "#56b4e9",
    "#e69f00",
)
INK, GREY, PALE = "#222222", "#777777", "#e6e6e6"

FONT_SIZE = 8.5
WIDTH = 4.4  # inches: one column of a paper, and still legible on a phone
ROW = 0.19  # inches between lines of text
NAME_LENGTH = 26

# Passed wherever a user's name is drawn, so that "$x$" stays as typed.
TEXT: dict[str, Any] = {"parse_math": False, "usetex": False, "fontsize": FONT_SIZE, "color": INK}
_LEGEND: dict[str, Any] = {
    "frameon": False,
    "fontsize": FONT_SIZE,
    "handlelength": 1.6,
    "handletextpad": 0.4,
    "columnspacing": 1.2,
}


def canvas(width: float, height: float, ax: Axes | None = None) -> tuple[Figure, Axes]:
    """Return a figure of this size in inches, and its axes, or else the user's axes and figure.

    The size and layout of the user's figure are the user's, so no plot changes them.
    """
    from pytest_mlexp.plots.figure import StandaloneFigure

    axes = ax or StandaloneFigure(figsize=(width, height), layout="constrained").add_subplot()
    figure = axes.figure.figure  # the whole one, if the axes are in a subfigure
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[["left", "bottom"]].set_color(GREY)
    axes.tick_params(labelsize=FONT_SIZE, color=GREY, labelcolor=INK, length=3)
    axes.set_axisbelow(True)
    return figure, axes


def legend(
    figure: Figure, handles: Sequence[Artist], names: Sequence[str], ax: Axes | None = None
) -> None:
    """Put a legend inside the user's axes, or else above ours in a figure enlarged to hold it."""
    # Matplotlib hides entries that start with an underscore, so the names go in afterwards.
    blanks = ["-"] * len(names)
    if ax is None:
        columns = _make_room(figure, names)
        box = figure.legend(handles, blanks, loc="outside upper center", ncols=columns, **_LEGEND)
    else:
        box = ax.legend(handles, blanks, **_LEGEND)
    for text, name in zip(box.get_texts(), names, strict=True):
        text.set(text=name, **TEXT)


def _make_room(figure: Figure, names: Sequence[str]) -> int:
    """Enlarge a figure for a legend of these names, and return its number of columns."""
    entry = text_width(names) + 0.55
    figure.set_figwidth(max(figure.get_figwidth(), 1.05 * entry))
    fits_one_line = sum(text_width([name]) + 0.45 for name in names) < figure.get_figwidth()
    columns = len(names) if fits_one_line else int(figure.get_figwidth() / entry)
    figure.set_figheight(figure.get_figheight() + ROW * ceil(len(names) / columns))
    return columns


def shorten(names: Iterable[object], length: int = NAME_LENGTH) -> list[str]:
    """Cut the middle out of long names, and number any that this makes equal."""
    lines = [_printable(name) for name in names]
    head = length // 2
    cut = [x if len(x) <= length else f"{x[:head]}…{x[head + 1 - length :]}" for x in lines]
    counts = Counter(cut)
    return [x if counts[x] == 1 else f"{x} ({number})" for number, x in enumerate(cut, 1)]


def caption(text: str, length: int = 44) -> str:
    """Wrap an axis label."""
    return fill(_printable(text), length, max_lines=3, placeholder="…")


def text_width(lines: Iterable[str]) -> float:
    """Return the width of the widest line, in inches."""
    from matplotlib.font_manager import FontProperties
    from matplotlib.textpath import text_to_path

    font = FontProperties(size=FONT_SIZE)
    widths = [text_to_path.get_text_width_height_descent(x, font, False)[0] for x in lines]
    return max(widths, default=0) / 72


def _printable(name: object) -> str:
    return "".join(letter if letter.isprintable() else " " for letter in str(name))
