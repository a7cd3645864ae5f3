"""A verdict as HTML, for notebooks and reports."""

from __future__ import annotations

from html import escape

from pytest_mlexp.claims.text.table import interval_name, row_cells
from pytest_mlexp.records import Claim, ClaimRow

MAX_ROWS = 40
_COLOURS = {"holds": "#1a7f37", "refuted": "#cf222e"}
_AMBER = "#9a6700"
# Jupyter would otherwise typeset a name such as "$x$" as mathematics.
NO_MATHS = 'class="tex2jax_ignore mathjax_ignore"'


def claim_html(claim: Claim) -> str:
    """Return a claim's headline, table and notes."""
    headings, rows = claim_table(claim)
    lines = [_row("th", headings), *(_row("td", row) for row in rows[:MAX_ROWS])]
    more = [f"and {len(rows) - MAX_ROWS} more rows in record.rows"] if rows[MAX_ROWS:] else []
    colour = _COLOURS.get(claim.status, _AMBER)
    return (
        f'<div {NO_MATHS} style="border-left:4px solid {colour};padding:0 1em">'
        f"<p><b>{escape(claim.headline)}</b></p><table>{''.join(lines)}</table>"
        f"<p>{'<br>'.join(map(escape, [*more, *claim.notes]))}</p></div>"
    )


def claim_table(claim: Claim) -> tuple[list[str], list[list[str]]]:
    """Return the headings and cells of a claim's evidence. A long table has its worst first."""
    headings = ["slice" if "slices" in claim.details else "dataset", *claim.arms]
    if len(claim.arms) > 1:
        is_trend = len(claim.details.get("curve", {}).get("means", ())) == 1
        headings.append("trend" if is_trend else "difference")
    rows = worst_first(claim) if len(claim.rows) > MAX_ROWS else claim.rows
    cells = [row_cells(row) for row in rows]
    if not any(line[-1] for line in cells):
        return headings, [line[:-1] for line in cells]
    headings.append(interval_name(claim.details.get("alpha", 0.05)))
    statuses = [row.status or "" for row in rows]
    if len(rows) == 1 or claim.details.get("across") != "each" or not any(statuses):
        return headings, cells
    return [*headings, "status"], [[*x, status] for x, status in zip(cells, statuses, strict=True)]


def worst_first(claim: Claim) -> tuple[ClaimRow, ...]:
    """Order a claim's rows: those that fail it first, and then by how badly its first arm does."""
    sign = 1 if claim.greater_is_better else -1

    def merit(row: ClaimRow) -> tuple[bool, bool, float]:
        lead = row.a if row.difference is None else row.difference
        return row.status != "refuted", row.status == "holds", sign * lead

    return tuple(sorted(claim.rows, key=merit))


def _row(tag: str, cells: list[str]) -> str:
    return f"<tr>{''.join(f'<{tag}>{escape(cell)}</{tag}>' for cell in cells)}</tr>"
