"""The sections of an appendix, as LaTeX or Markdown."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from pytest_mlexp.analysis.typesetting import Sheet, latex_text, markdown_code, markdown_text
from pytest_mlexp.words import printable

TITLE = "Experimental setup"
ROWS_A_PAGE = 36  # a `tabular` cannot run over a page's end


class Entry(NamedTuple):
    term: str
    text: str
    is_code: bool = False


class Section(NamedTuple):
    title: str
    entries: Sequence[Entry] = ()
    table: Sheet | None = None
    preface: str = ""


def to_latex(sections: Sequence[Section]) -> str:
    r"""Return a `\section` to be input into a document. It needs no package."""
    parts = [rf"\section{{{TITLE}}}"]
    for title, entries, table, preface in sections:
        parts += [rf"\subsection*{{{title}}}", latex_text(preface)]
        if table:
            parts += [
                r"\noindent" + table._replace(rows=table.rows[start:][:ROWS_A_PAGE]).to_latex()
                for start in range(0, len(table.rows), ROWS_A_PAGE)
            ]
        if entries:
            items = "\n".join(map(_latex_entry, entries))
            parts.append(f"\\begin{{itemize}}\\raggedright\n{items}\n\\end{{itemize}}")
    return "\n\n".join(filter(None, parts)) + "\n"


def to_markdown(sections: Sequence[Section]) -> str:
    parts = [f"## {TITLE}"]
    for title, entries, table, preface in sections:
        parts += [f"### {title}", preface, table.to_markdown().rstrip() if table else ""]
        parts.append("\n".join(map(_markdown_entry, entries)))
    return "\n\n".join(filter(None, parts)) + "\n"


def _latex_entry(entry: Entry) -> str:
    text = latex_text(entry.text)
    if entry.is_code:
        # Calls and paths are long words, so lines may also break inside them.
        text = re.sub(r"[(=/:](?![)\s])", r"\g<0>\\allowbreak{}", text).replace(
            "'", r"\textquotesingle{}"
        )
        text = rf"{{\small\ttfamily\frenchspacing {text}}}"
    return rf"\item \textbf{{{latex_text(entry.term)}}}: {text}"


def _markdown_entry(entry: Entry) -> str:
    text = markdown_code(printable(entry.text)) if entry.is_code else markdown_text(entry.text)
    return f"- **{markdown_text(entry.term)}**: {text}"
