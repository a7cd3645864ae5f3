"""The report as Markdown, for a pull request's comment.

Users' text appears only as code, where GitHub leaves markup, @mentions and #references alone.
"""

from collections.abc import Iterable, Sequence
from html import escape

from pytest_mlexp.analysis.typesetting import markdown_code, markdown_fence
from pytest_mlexp.records import Claim
from pytest_mlexp.report.summary import RunSummary, interval, number
from pytest_mlexp.store import RunRow, Store
from pytest_mlexp.words import counted

# Characters for each part. Together they stay below the 65,536 that a GitHub comment takes.
FAILED_TABLE, EVIDENCE, FAILED_FOLDS, HOLDING_TABLE = 12_000, 24_000, 5_000, 16_000
HOLDING_SLICES = 6_000
LONGEST_NAME, LONGEST_BLOCK = 240, 5_000

_ICONS = {"good": "✅", "mixed": "⚠️", "bad": "❌"}
_CLAIM_HEADINGS = ("Status", "Claim", "Estimate", "Interval", "p", "Test")


def render(store: Store, run: RunRow) -> str:
    summary = RunSummary.of(store, run)
    failed = [claim for claim in summary.claims if claim.status != "holds"]
    holding = [claim for claim in summary.claims if claim.status == "holds"]
    parts = [f"### {_ICONS[summary.tone]} mlexp: {summary.title}", *summary.warnings]
    if failed:
        parts.append(_table(_CLAIM_HEADINGS, map(_claim_cells, failed), FAILED_TABLE))
        parts += _within(EVIDENCE, [_evidence(claim) for claim in failed])
    if summary.failures:
        rows = (
            [_cell(f.algorithm), _cell(f.dataset), f.cause, str(f.folds), _cell(f.last_line)]
            for f in summary.failures
        )
        headings = ("Failed algorithm", "Dataset", "Cause", "Folds", "Message")
        parts.append(_table(headings, rows, FAILED_FOLDS))
    if holding:
        marked_first = sorted(holding, key=lambda claim: not claim.marks)
        table = _table(_CLAIM_HEADINGS, map(_claim_cells, marked_first), HOLDING_TABLE)
        verb = "holds" if len(holding) == 1 else "hold"
        parts.append(_folded(f"{counted(len(holding), 'claim')} {verb}", table))
        sliced = [_evidence(claim) for claim in marked_first if "slices" in claim.details]
        parts += _within(HOLDING_SLICES, sliced)
    commit = f", commit {_code(run.git_commit[:10])}" if run.git_commit else ""
    parts.append(f"Seed {run.seed}{commit}, Python {_code(run.python)}.")
    if run.command:
        parts.append(_block(run.command))
    return "\n\n".join(parts) + "\n"


def _claim_cells(claim: Claim) -> list[str]:
    status = claim.status if claim.status == "holds" else f"**{claim.status}**"
    return [
        ", ".join([status, *claim.marks]),
        _cell(claim.claim),
        number(claim.estimate),
        interval(claim.low, claim.high),
        number(claim.p_value),
        _cell(claim.test),
    ]


def _evidence(claim: Claim) -> str:
    return _folded(f"<code>{escape(_line(claim.headline))}</code>", _block(claim.text))


def _table(headings: Sequence[str], rows: Iterable[Sequence[str]], budget: int) -> str:
    lines = [f"| {' | '.join(row)} |" for row in (headings, ["---"] * len(headings), *rows)]
    return "\n".join(_within(budget, lines))


def _within(budget: int, pieces: list[str]) -> list[str]:
    """Keep the first pieces that fit, and say how many did not."""
    for index, piece in enumerate(pieces):
        budget -= len(piece) + 2
        if budget < 0:
            rest = f"\n… and {len(pieces) - index:,} more, in the HTML and JSON reports."
            return [*pieces[:index], rest]
    return pieces


def _folded(title: str, body: str) -> str:
    return f"<details><summary>{title}</summary>\n\n{body}\n\n</details>"


def _block(text: str) -> str:
    if len(text) > LONGEST_BLOCK:
        # The end holds the test and the command that reruns it.
        text = f"{text[: LONGEST_BLOCK // 2]}\n…\n{text[-LONGEST_BLOCK // 2 :]}"
    fence = markdown_fence(text, 3)
    return f"{fence}text\n{text}\n{fence}"


def _cell(text: str | None) -> str:
    return _code(text).replace("|", r"\|") if text else ""


def _code(text: str) -> str:
    return markdown_code(_line(text))


def _line(text: str) -> str:
    line = " ".join(text.split())
    return line if len(line) <= LONGEST_NAME else line[: LONGEST_NAME - 1] + "…"
