"""Tables as LaTeX and Markdown. Names come from users and from databases, and stay text."""

from __future__ import annotations

import re
from collections.abc import Sequence
from html import escape
from textwrap import wrap
from typing import Literal, NamedTuple

from pytest_mlexp.words import printable

Mark = Literal["better", "worse", "tie", "untested"]

# As in Weka's tables: a ring is better than the reference, and a dot is worse.
SIGNS: dict[Mark | None, str] = {"better": "○", "worse": "●", "untested": "?"}

_NARROWEST_NOTE = 44
_LATEX = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
        # At the start of a row, these would be read as arguments of the \\ before them.
        "[": "{[}",
        "*": "{*}",
        "±": r"$\pm$",
        "○": r"$\circ$",
        "●": r"$\bullet$",
    }
)


class Figures(NamedTuple):
    """A cell that holds a number, already rounded, and what goes with it."""

    number: str
    deviation: str = ""
    bold: bool = False
    mark: Mark | None = None

    def __str__(self) -> str:
        deviation = self.deviation and f"± {self.deviation}"
        return " ".join(filter(None, [self.number, deviation, SIGNS.get(self.mark)]))


class Sheet(NamedTuple):
    """A table that is ready to be set."""

    headings: Sequence[str]
    rows: Sequence[Sequence[str | Figures]]
    footer: Sequence[Sequence[str | Figures]] = ()  # rows that sum up the others
    notes: Sequence[str] = ()
    sides: str = ""  # the alignment, where the cells do not show it

    @property
    def alignment(self) -> str:
        """An "r" for each column of numbers, and an "l" for each other."""
        return self.sides or "".join(
            "l" if any(row[column] and isinstance(row[column], str) for row in self.rows) else "r"
            for column in range(len(self.headings))
        )

    def to_latex(self) -> str:
        """Return a `tabular` that needs no package."""
        lines = [rf"\begin{{tabular}}{{{self.alignment}}}", r"\hline"]
        for part in filter(None, ([self.headings], self.rows, self.footer)):
            lines += [*(" & ".join(map(_latex_cell, row)) + r" \\" for row in part), r"\hline"]
        # Notes are wrapped here, because LaTeX would widen the last column to hold them.
        columns = zip(self.headings, *self.rows, strict=True)
        width = max(sum(max(len(str(cell)) for cell in each) for each in columns), _NARROWEST_NOTE)
        lines += [
            rf"\multicolumn{{{len(self.headings)}}}{{l}}{{\footnotesize {latex_text(line)}}} \\"
            for line in wrap(" ".join(self.notes), width, break_on_hyphens=False)
        ]
        return "\n".join([*lines, r"\end{tabular}", ""])

    def to_markdown(self) -> str:
        """Return a table in GitHub's Markdown, with its notes below it."""
        header, *body = (map(_markdown_cell, x) for x in (self.headings, *self.rows, *self.footer))
        rule = [{"l": "---", "r": "---:"}[side] for side in self.alignment]
        table = "".join(f"| {' | '.join(row)} |\n" for row in (header, rule, *body))
        return f"{table}\n{markdown_text(' '.join(self.notes))}\n" if self.notes else table

    def to_html(self) -> str:
        """Return a `table`, without the notes."""
        parts = {"thead": [self.headings], "tbody": self.rows, "tfoot": self.footer}
        html = []
        for part, rows in parts.items():
            tag = "th" if part == "thead" else "td"
            lines = ("".join(f"<{tag}>{_html_cell(cell)}" for cell in row) for row in rows)
            html.append(f"<{part}>" * bool(rows) + "".join(f"<tr>{line}\n" for line in lines))
        return f"<table>{''.join(html)}</table>"


def latex_text(text: str) -> str:
    # Two hyphens would become a dash.
    return re.sub("-(?=-)", "-{}", printable(text).translate(_LATEX))


def markdown_text(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&~$#]", r"\\\g<0>", printable(text))


def markdown_code(line: str) -> str:
    fence, pad = markdown_fence(line, 1), " " * ("`" in line)
    return f"{fence}{pad}{line}{pad}{fence}"


def markdown_fence(text: str, shortest: int) -> str:
    return "`" * max([shortest, *(len(run) + 1 for run in re.findall("`+", text))])


def _latex_cell(cell: str | Figures) -> str:
    if isinstance(cell, str):
        return latex_text(cell)
    maths = _latex_number(cell.number)
    if cell.bold:
        maths = rf"\mathbf{{{maths}}}"
    if cell.deviation:
        maths += rf"{{\scriptstyle\,\pm {_latex_number(cell.deviation)}}}"
    # A box of one width, empty for a tie, keeps a column's digits in line.
    sign = rf"\makebox[0.8em][r]{{{latex_text(SIGNS.get(cell.mark, ''))}}}" if cell.mark else ""
    return f"${maths}${sign}"


def _latex_number(number: str) -> str:
    mantissa, _, exponent = number.partition("e")
    power = rf" \times 10^{{{int(exponent)}}}" if exponent else ""
    return mantissa + power


def _html_cell(cell: str | Figures) -> str:
    if isinstance(cell, str):
        return escape(cell)
    return str(cell._replace(number=f"<b>{cell.number}</b>") if cell.bold else cell)


def _markdown_cell(cell: str | Figures) -> str:
    if isinstance(cell, str):
        return markdown_text(cell)
    return str(cell._replace(number=f"**{cell.number}**") if cell.bold else cell)
